"""The footage that a model has learned from, known by its content and so under any name."""

from __future__ import annotations

import bisect
import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from egoaco_jax.data.dataset import Clip, Dataset

Span = tuple[float, float]  # seconds
_ROUNDING = 1e-3  # Segments that only touch share no footage.


@dataclasses.dataclass(frozen=True)
class SeenFootage:
    spans: Mapping[str, Sequence[Span]] = dataclasses.field(default_factory=dict)  # by `Clip.footage`, sorted
    is_complete: bool = False  # False if the model may also have seen other footage

    @classmethod
    def of(cls, dataset: Dataset, split: str, with_background: bool) -> SeenFootage:
        """What training on this split sees."""
        spans = [(clip.footage, (clip.start, clip.stop)) for clip in dataset[split] if clip.label]
        for frames in (stretch.frames for stretch in dataset.stretches(split)) if with_background else ():
            margin = 0.5 / frames.fps  # By so much can a neighbour's times reach past its frames.
            spans.append((frames.footage, (frames.start + margin, frames.stop - margin)))
        return cls(_merged(spans), dataset.knows_footage)

    def __or__(self, other: SeenFootage) -> SeenFootage:
        both = ((key, span) for each in (self, other) for key, spans in each.spans.items() for span in spans)
        return SeenFootage(_merged(both), self.is_complete and other.is_complete)

    def renamed(self, names: Mapping[str, str]) -> SeenFootage:
        """Also under the keys that a dataset gave its footage on leaving format 1."""
        again = {names[key]: spans for key, spans in self.spans.items() if key in names}
        return self | SeenFootage(again, is_complete=True) if again else self

    def overlaps(self, clip: Clip) -> bool:
        spans = self.spans.get(clip.footage, ())
        earlier = bisect.bisect_left(spans, clip.stop - _ROUNDING, key=lambda span: span[0])
        return earlier > 0 and spans[earlier - 1][1] > clip.start + _ROUNDING

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> SeenFootage:
        spans = {key: [(float(a), float(b)) for a, b in each] for key, each in stored["spans"].items()}
        return cls(spans, bool(stored["is_complete"]))


def _merged(spans: Iterable[tuple[str, Span]]) -> dict[str, list[Span]]:
    merged: dict[str, list[Span]] = collections.defaultdict(list)
    for key, (start, stop) in sorted(spans):
        own = merged[key]
        if own and start <= own[-1][1]:
            own[-1] = own[-1][0], max(own[-1][1], stop)
        else:
            own.append((start, stop))
    return dict(merged)
