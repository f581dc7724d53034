"""The classes that a model tells apart, and the tasks that follow from them."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Mapping
from typing import Any

# A clip's class by name: (verb, noun), or (action,) where clips have a single label.
Label = tuple[str, ...]
BACKGROUND: Label = ("background",)  # Not a class: it marks time that was watched.
UNKNOWN = -1
PAIR_TASKS = ("verb", "noun", "action")


def names_in(label: Label) -> dict[str, str]:
    """A label's class for each of its tasks."""
    parts = {"verb": label[0], "noun": label[1]} if len(label) == 2 else {}
    return parts | {"action": " ".join(label)}


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Class names in logit order. Actions are `pairs` of indices into `verbs` and `nouns`, or else `labels`.

    A model imported without class names has `UNKNOWN` pairs.
    """

    verbs: tuple[str, ...] = ()
    nouns: tuple[str, ...] = ()
    pairs: tuple[tuple[int, int], ...] = ()
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, labels: Collection[Label], official: Mapping[str, Any] | None = None) -> Vocabulary:
        """The `official` verbs, nouns and pairs where there are any, or else the labels' own, sorted."""
        if all(len(label) == 1 for label in labels):
            return cls(labels=tuple(sorted({label[0] for label in labels})))
        official = official or {}
        verbs = tuple(official.get("verbs") or sorted({verb for verb, _ in labels}))
        nouns = tuple(official.get("nouns") or sorted({noun for _, noun in labels}))
        unpaired = cls(verbs, nouns)
        pairs = official.get("pairs") or sorted({unpaired.encode(*label)[:2] for label in labels})
        return cls(verbs, nouns, tuple((verb, noun) for verb, noun in pairs))

    @property
    def tasks(self) -> tuple[str, ...]:
        return ("action",) if self.labels else PAIR_TASKS

    @functools.cached_property
    def actions(self) -> tuple[str, ...]:
        return self.labels or tuple(
            f"action {i}" if UNKNOWN in (verb, noun) else f"{self.verbs[verb]} {self.nouns[noun]}"
            for i, (verb, noun) in enumerate(self.pairs)
        )

    @property
    def names_actions(self) -> bool:
        """False for a model imported without its list of actions, whose action head cannot be judged."""
        return not self.pairs or UNKNOWN not in self.pairs[0]

    def names(self, task: str) -> tuple[str, ...]:
        return {"verb": self.verbs, "noun": self.nouns, "action": self.actions}[task]

    def encode(self, *label: str) -> tuple[int, ...]:
        """A label's class for each task, or `UNKNOWN` where there is no such class."""
        verbs, nouns, pairs, labels = self._indices
        if self.labels:
            return (labels.get(" ".join(label).casefold(), UNKNOWN),)
        if len(label) == 1:
            return (UNKNOWN,) * len(self.tasks)
        pair = verbs.get(label[0].casefold(), UNKNOWN), nouns.get(label[1].casefold(), UNKNOWN)
        return *pair, UNKNOWN if UNKNOWN in pair else pairs.get(pair, UNKNOWN)

    @functools.cached_property
    def _indices(self) -> list[dict[Any, int]]:
        verbs, nouns, labels = (map(str.casefold, names) for names in (self.verbs, self.nouns, self.labels))
        return [{key: i for i, key in enumerate(keys)} for keys in (verbs, nouns, self.pairs, labels)]

    def __str__(self) -> str:
        return ", ".join(f"{len(self.names(task)):,} {task}s" for task in self.tasks)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Vocabulary:
        """Raises KeyError, TypeError or ValueError if `stored` is not a whole vocabulary."""
        verbs, nouns = tuple(stored["verbs"]), tuple(stored["nouns"])
        labels, pairs = tuple(stored.get("labels", ())), tuple((verb, noun) for verb, noun in stored["pairs"])
        if bool(labels) == bool(pairs) or not all(isinstance(name, str) for name in verbs + nouns + labels):
            raise ValueError("it does not list the classes")
        if not all(UNKNOWN <= verb < len(verbs) and UNKNOWN <= noun < len(nouns) for verb, noun in pairs):
            raise ValueError("an action has a verb or noun that is not listed")
        return cls(verbs, nouns, pairs, labels)
