"""Finds held-out clips whose footage is also in `train`."""

import bisect
import collections
import itertools
from collections.abc import Mapping, Sequence

from egoaco_jax import console

from .segments import Segment, listing

_ROUNDING = 1e-3


def report_leaks(
    segments: Sequence[Segment], times: Sequence[tuple[float, float]], footage: Mapping[str, str]
) -> None:
    names: dict[str, set[str]] = collections.defaultdict(set)
    spans = collections.defaultdict(list)
    for segment, span in sorted(zip(segments, times, strict=True), key=lambda pair: pair[1]):
        if "train" in segment.splits:
            names[footage[segment.video]].add(segment.video)
            spans[segment.video].append(span)
    ends = {video: list(itertools.accumulate((s[1] for s in own), max)) for video, own in spans.items()}
    leaks = []
    for segment, (start, stop) in zip(segments, times, strict=True):
        if "train" in segment.splits or not segment.label:
            continue
        begun = bisect.bisect_left(spans[segment.video], (stop - _ROUNDING,))
        if copy := next((name for name in names[footage[segment.video]] if name != segment.video), None):
            leaks.append(f"{segment.where}: {segment.video} is a copy of {copy}")
        elif begun and ends[segment.video][begun - 1] > start + _ROUNDING:
            leaks.append(f"{segment.where}: its times overlap a training clip of {segment.video}")
    if leaks:
        console.say(
            f"warning: {len(leaks):,} held-out clips show footage that is also in train, and `evaluate` will "
            f"count them as seen in training. Give them the same split:{listing(leaks, limit=10)}"
        )
