"""What a model says about a clip."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from egoaco_jax.errors import UserError
from egoaco_jax.probabilities import softmax
from egoaco_jax.vocabulary import PAIR_TASKS, Vocabulary


class Guess(NamedTuple):
    name: str
    probability: float

    def __str__(self) -> str:
        return f"{self.name} {self.probability:.0%}"


@dataclasses.dataclass(frozen=True)
class Ranking:
    """The likeliest classes, best first. A model of single labels has no verbs or nouns."""

    verbs: tuple[Guess, ...]
    nouns: tuple[Guess, ...]
    actions: tuple[Guess, ...]

    @classmethod
    def of(
        cls,
        logits: Mapping[str, np.ndarray],
        vocabulary: Vocabulary,
        top: int | None,
        temperatures: Mapping[str, float] | None = None,
    ) -> Ranking:
        """`logits` maps each task to [classes]. A `top` of None keeps every class."""

        if top is not None and top < 1:
            raise UserError(f"top is {top}: use a number from 1 up, or None for every class")

        def ranked(task: str) -> tuple[Guess, ...]:
            if task not in vocabulary.tasks:
                return ()
            probabilities = softmax(logits[task], (temperatures or {}).get(task, 1.0))
            # Not by the calibrated probabilities, of which a low temperature can round several to 0.
            best, names = np.argsort(-softmax(logits[task]), kind="stable")[:top], vocabulary.names(task)
            return tuple(Guess(names[i], float(probabilities[i])) for i in best)

        return cls(*map(ranked, PAIR_TASKS))

    def to_json(self) -> dict[str, list[dict[str, str | float]]]:
        return {key: [guess._asdict() for guess in guesses] for key, guesses in vars(self).items() if guesses}

    def __str__(self) -> str:
        rows = zip(PAIR_TASKS, (self.verbs, self.nouns, self.actions), strict=True)
        return "\n".join(f"{task:<8}{', '.join(map(str, guesses))}" for task, guesses in rows if guesses)


@dataclasses.dataclass(frozen=True, eq=False)
class Explanation:
    """Where a model looked in one view of a clip. A model without attention leaves the maps empty."""

    ranking: Ranking
    frames: np.ndarray  # uint8 [T, H, W, 3], as the model saw them
    attention: Mapping[str, np.ndarray]  # branch -> [T, h, w]
    entries: Mapping[str, np.ndarray]  # branch -> [T], the dictionary entry chosen for each frame
    aspect: float = 1.0  # width over height of what the square frames show
