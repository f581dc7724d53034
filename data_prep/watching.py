"""Works out which of each video's time was watched, from its background rows or else from its gaps."""

from __future__ import annotations

import collections
import dataclasses
import statistics
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from egoaco_jax import console
from egoaco_jax.data.index import PUBLISHERS
from egoaco_jax.data.spans import merged, without
from egoaco_jax.data.watched import Account

from .footage import Footage
from .segments import Annotations, Segment

# People label only part of a recording, so a gap much longer than an action may well hold some.
MEDIANS_IN_A_GAP = 3
ALWAYS_SHORT_SECONDS = 5.0


class _Video(NamedTuple):
    """Its time, as ticks."""

    fps: float
    annotated: list[range]
    background: list[range]
    unused: list[range]
    is_stated: bool


@dataclasses.dataclass(frozen=True)
class Watching:
    videos: dict[str, _Video]
    limit: float  # The longest gap that is assumed to be background, in seconds.

    def runs(self, video: str) -> list[range]:
        """A video's watched ticks."""
        own = self.videos.get(video)
        return merged(own.annotated + own.background) if own else []

    def without(self, videos: Collection[str]) -> Watching:
        return Watching({name: own for name, own in self.videos.items() if name not in videos}, self.limit)

    @property
    def account(self) -> Account:
        def seconds(videos: Iterable[_Video], part: str) -> float:
            return round(sum(sum(map(len, getattr(video, part))) / video.fps for video in videos), 3)

        stating = [video for video in self.videos.values() if video.is_stated]
        silent = [video for video in self.videos.values() if not video.is_stated]
        return Account(
            annotated=seconds(self.videos.values(), "annotated"),
            stated=seconds(stating, "background"),
            assumed=seconds(silent, "background"),
            longest_assumed=self.limit if silent else None,
            unused=seconds(silent, "unused"),
            unused_gaps=sum(len(video.unused) for video in silent),
            unwatched=seconds(stating, "unused"),
        )

    def announce(self) -> None:
        account = self.account
        advice = (
            "\n  To state what was watched of a video, add rows labelled `background`, over any of its "
            "segments; with empty times, one covers it all."
        )
        console.say(f"{account}{advice if account.assumed or account.unused_gaps else ''}")


def find_watched(
    annotations: Annotations, stated: list[Segment] | None, footages: Mapping[str, Footage]
) -> Watching | None:
    """None if no background is to be stored, or if the videos are trimmed clips, which have none."""
    if stated is None:
        return None
    clips = [clip for clip in annotations.segments if clip.video in footages]
    # An official clip without a label is an action whose label is withheld.
    known = [clip for clip in clips if clip.label or annotations.name in PUBLISHERS]
    actions, every, rows = (_spans(segments, footages) for segments in (known, clips, stated))
    if not known or not (stated or any(own != {footages[v].timing.ticks} for v, own in actions.items())):
        return None
    times = {(clip.video, *footages[clip.video].times(clip)) for clip in known}
    median = statistics.median(stop - start for _, start, stop in times)
    limit = round(max(ALWAYS_SHORT_SECONDS, MEDIANS_IN_A_GAP * median), 6)
    videos = {
        name: _divided(footages[name], merged(actions[name]), merged(every[name]), merged(rows[name]), limit)
        for name in sorted(actions.keys() | rows.keys())
    }
    return Watching(videos, limit)


def _spans(segments: Iterable[Segment], footages: Mapping[str, Footage]) -> dict[str, set[range]]:
    spans = collections.defaultdict(set)
    for segment in segments:
        if segment.video in footages:
            spans[segment.video].add(footages[segment.video].span(segment))
    return spans


def _divided(
    footage: Footage, actions: list[range], clips: list[range], stated: list[range], limit: float
) -> _Video:
    """`clips` also has the rows without labels, whose time is unknown."""
    fps, ticks = footage.timing.fps, footage.timing.ticks
    gaps = without([ticks], actions)
    if stated:
        return _Video(fps, actions, without(stated, actions), without(gaps, stated), is_stated=True)

    def is_short(gap: range) -> bool:
        """Rounding can add a tick to a gap. The last one of a file that was cut off has no known length."""
        return len(gap) < limit * fps + 1 and not (footage.is_cut_off and gap.stop == ticks.stop)

    short = [gap for gap in gaps if is_short(gap)]
    return _Video(fps, actions, without(short, clips), without(gaps, short), is_stated=False)
