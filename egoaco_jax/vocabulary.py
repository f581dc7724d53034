"""The classes that a model tells apart."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

TASKS = ("verb", "noun", "action")
UNKNOWN = -1


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Class names in logit order. An action is a pair of indices into `verbs` and `nouns`.

    A model imported without class names has `UNKNOWN` pairs.
    """

    verbs: tuple[str, ...]
    nouns: tuple[str, ...]
    pairs: tuple[tuple[int, int], ...]

    @functools.cached_property
    def actions(self) -> tuple[str, ...]:
        return tuple(
            f"action {i}" if UNKNOWN in (verb, noun) else f"{self.verbs[verb]} {self.nouns[noun]}"
            for i, (verb, noun) in enumerate(self.pairs)
        )

    def names(self, task: str) -> tuple[str, ...]:
        return {"verb": self.verbs, "noun": self.nouns, "action": self.actions}[task]

    def encode(self, verb: str | None, noun: str | None) -> tuple[int, int, int]:
        """A label's verb, noun and action index, each `UNKNOWN` where there is no such class."""
        verbs, nouns, pairs = self._indices
        pair = verbs.get((verb or "").casefold(), UNKNOWN), nouns.get((noun or "").casefold(), UNKNOWN)
        return *pair, UNKNOWN if UNKNOWN in pair else pairs.get(pair, UNKNOWN)

    @functools.cached_property
    def _indices(self) -> list[dict[Any, int]]:
        folded = map(str.casefold, self.verbs), map(str.casefold, self.nouns), self.pairs
        return [{key: i for i, key in enumerate(keys)} for keys in folded]

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Vocabulary:
        return cls(tuple(stored["verbs"]), tuple(stored["nouns"]), tuple(map(tuple, stored["pairs"])))
