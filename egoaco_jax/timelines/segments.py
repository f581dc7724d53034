"""Named stretches of a video."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from egoaco_jax.vocabulary import Vocabulary

_ALTERNATIVES = 5
# Told where a model looked, [h, w], at a time in seconds.
OnAttention = Callable[[float, np.ndarray], None]


class Alternative(NamedTuple):
    verb: str | None
    noun: str | None
    action: str
    probability: float


@dataclasses.dataclass(frozen=True)
class Segment:
    start: float  # seconds
    stop: float
    verb: str | None  # None, like the noun, from a model of single labels
    noun: str | None
    action: str
    confidence: float  # The action's probability, averaged over the segment's time.
    alternatives: tuple[Alternative, ...] = dataclasses.field(default=(), repr=False, compare=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Moment:
    """A short time for which a model chose one action."""

    start: float
    stop: float
    action: int  # an index into the vocabulary's actions
    names: tuple[str | None, str | None]  # its verb and noun
    probabilities: np.ndarray  # [actions]

    def followed_by(self, later: "Moment") -> "Moment":
        share = (later.stop - later.start) / (later.stop - self.start)
        mean = self.probabilities + share * (later.probabilities - self.probabilities)
        return dataclasses.replace(self, stop=later.stop, probabilities=mean)

    def segment(self, vocabulary: Vocabulary) -> Segment:
        best = np.argsort(-self.probabilities, kind="stable")[: _ALTERNATIVES + 1].tolist()
        alternatives = [
            Alternative(*verb_and_noun(vocabulary, i), vocabulary.actions[i], float(self.probabilities[i]))
            for i in best
            if i != self.action
        ]
        action, confidence = vocabulary.actions[self.action], float(self.probabilities[self.action])
        return Segment(
            self.start, self.stop, *self.names, action, confidence, tuple(alternatives[:_ALTERNATIVES])
        )


def verb_and_noun(vocabulary: Vocabulary, action: int) -> tuple[str | None, str | None]:
    if vocabulary.labels or not vocabulary.names_actions:
        return None, None
    verb, noun = vocabulary.pairs[action]
    return vocabulary.verbs[verb], vocabulary.nouns[noun]


class Joiner:
    """Joins moments that touch and name the same action. It holds one segment at a time."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._held: Moment | None = None

    def add(self, new: Moment | None) -> list[Segment]:
        """The segment that this ends, if any. None is background, or the video's end."""
        held, self._held = self._held, new
        if held and new and (held.stop, held.action, held.names) == (new.start, new.action, new.names):
            self._held = held.followed_by(new)
            return []
        return [held.segment(self._vocabulary)] if held else []
