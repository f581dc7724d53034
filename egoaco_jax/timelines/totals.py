"""How often and how long each action of a timeline was done."""

from collections.abc import Iterable
from typing import NamedTuple

from egoaco_jax.timelines.segments import Segment, verb_and_noun
from egoaco_jax.vocabulary import Vocabulary


class Total(NamedTuple):
    verb: str | None
    noun: str | None
    action: str
    segments: int = 0
    seconds: float = 0.0

    @property
    def mean_seconds(self) -> float | None:
        return self.seconds / self.segments if self.segments else None


class Tally:
    """Holds a line for each action, and no segment."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str | None, str | None, str], Total] = {}

    def add(self, segment: Segment) -> None:
        names = segment.verb, segment.noun, segment.action
        before = self._totals.get(names, Total(*names))
        seconds = before.seconds + (segment.stop - segment.start)
        self._totals[names] = Total(*names, before.segments + 1, seconds)

    def totals(self) -> list[Total]:
        return sorted(self._totals.values(), key=lambda total: (-total.seconds, total.action))


def summarise(segments: Iterable[Segment]) -> list[Total]:
    """Each action's number of segments, total time and mean length, with the longest total first."""
    tally = Tally()
    for segment in segments:
        tally.add(segment)
    return tally.totals()


def with_absent(totals: list[Total], vocabulary: Vocabulary) -> list[Total]:
    """Adds zeros for the actions that did not occur, if the model has names for its actions."""
    found = {(total.verb, total.noun, total.action) for total in totals}
    actions = vocabulary.actions if vocabulary.names_actions else ()
    every = ((*verb_and_noun(vocabulary, i), action) for i, action in enumerate(actions))
    return totals + [Total(*names) for names in every if names not in found]
