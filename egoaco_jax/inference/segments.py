"""Named stretches of a video."""

import dataclasses
import operator
from collections.abc import Iterable, Iterator


@dataclasses.dataclass(frozen=True)
class Segment:
    start: float  # seconds
    stop: float
    verb: str | None  # None, like the noun, from a model of single labels
    noun: str | None
    action: str
    confidence: float  # The action's probability, averaged over the segment's time.


def merge_neighbours(segments: Iterable[Segment]) -> Iterator[Segment]:
    """Joins segments that touch and name the same action. It holds one segment at a time."""
    names = operator.attrgetter("verb", "noun", "action")
    held = None
    for new in segments:
        if held and held.stop == new.start and names(held) == names(new):
            share = (new.stop - new.start) / (new.stop - held.start)
            confidence = held.confidence + share * (new.confidence - held.confidence)
            held = dataclasses.replace(held, stop=new.stop, confidence=confidence)
        else:
            if held:
                yield held
            held = new
    if held:
        yield held
