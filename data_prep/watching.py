"""Works out which of each video's time was watched, from its background rows or else from its gaps."""

from __future__ import annotations

import collections
import dataclasses
import math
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


class _Span(NamedTuple):
    start: float
    stop: float
    ticks: range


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

    def assumes(self, video: str) -> bool:
        own = self.videos.get(video)
        return bool(own and own.background and not own.is_stated)

    def unassumed(self, videos: Iterable[str]) -> Watching:
        """With no background in these videos."""
        bare = {name: self.videos[name]._replace(background=[]) for name in videos}
        return Watching(self.videos | bare, self.limit)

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
            longest_assumed=self.limit,
            unused=seconds(silent, "unused"),
            unused_gaps=sum(len(video.unused) for video in silent),
            unwatched=seconds(stating, "unused"),
        )

    def announce(self) -> None:
        account = self.account
        advice = (
            "\nTo state what was watched of a video instead, add rows labelled `background`. They may "
            "overlap its segments, and one with empty times covers it all."
        )
        console.say(f"{account}{advice if account.assumed or account.unused_gaps else ''}")


def find_watched(
    annotations: Annotations, stated: list[Segment], footages: Mapping[str, Footage]
) -> Watching | None:
    """None if the videos are trimmed clips, which have no time between segments."""
    clips = [clip for clip in annotations.segments if clip.video in footages]
    # An official clip without a label is an action whose label is withheld. A user's is unknown time.
    is_official = annotations.name in PUBLISHERS
    actions = _by_video((clip for clip in clips if clip.label or is_official), footages)
    unknown = _by_video((clip for clip in clips if not (clip.label or is_official)), footages)
    rows = _by_video((row for row in stated if row.video in footages), footages)
    is_trimmed = all(span.ticks == footages[v].timing.ticks for v, own in actions.items() for span in own)
    if not actions or (is_trimmed and not stated):
        return None
    median = statistics.median(span.stop - span.start for own in actions.values() for span in own)
    limit = round(max(ALWAYS_SHORT_SECONDS, MEDIANS_IN_A_GAP * median), 6)
    videos = {
        name: _as_stated(footages[name], actions[name], rows[name])
        if name in rows
        else _as_assumed(footages[name], actions[name], unknown[name], limit)
        for name in sorted(actions.keys() | rows.keys())
    }
    return Watching(videos, limit)


def _by_video(segments: Iterable[Segment], footages: Mapping[str, Footage]) -> dict[str, set[_Span]]:
    spans = collections.defaultdict(set)
    for segment in segments:
        footage = footages[segment.video]
        spans[segment.video].add(_Span(*footage.times(segment), footage.span(segment)))
    return spans


def _runs(spans: Iterable[_Span]) -> list[range]:
    return merged(span.ticks for span in spans)


def _as_stated(footage: Footage, actions: set[_Span], rows: set[_Span]) -> _Video:
    annotated, stated = _runs(actions), _runs(rows)
    unused = without([footage.timing.ticks], merged(annotated + stated))
    return _Video(footage.timing.fps, annotated, without(stated, annotated), unused, is_stated=True)


def _as_assumed(footage: Footage, actions: set[_Span], unknown: set[_Span], limit: float) -> _Video:
    fps, ticks, annotated = footage.timing.fps, footage.timing.ticks, _runs(actions)
    # A gap is measured by the rows' own times, so that the rate of the stored frames does not decide.
    stops = {span.ticks.stop: span.stop for span in sorted(actions, key=lambda span: span.stop)}
    starts = {span.ticks.start: span.start for span in sorted(actions, key=lambda span: -span.start)}
    end = math.inf if footage.is_cut_off else ticks.stop / fps

    def is_short(gap: range) -> bool:
        return round(starts.get(gap.stop, end) - stops.get(gap.start, gap.start / fps), 6) <= limit

    gaps = without([ticks], annotated)
    short = [gap for gap in gaps if is_short(gap)]
    return _Video(fps, annotated, without(short, _runs(unknown)), without(gaps, short), is_stated=False)
