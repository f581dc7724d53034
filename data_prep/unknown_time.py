"""Keeps the time of an annotation that is left out from being taken for background."""

import collections
from collections.abc import Iterator

from egoaco_jax import console
from egoaco_jax.data.spans import merged, without

from .background import is_background
from .segments import Segment

_END = 10**12  # In milliseconds: past the end of any video.
_BRIEFEST = 50


def around_unknown(named: list[Segment], unknown: list[Segment]) -> list[Segment]:
    """What no label covers of `unknown` is cut from the background rows, and becomes clips without labels."""
    videos = {segment.video for segment in named}
    wheres = {segment.video: segment.where for segment in reversed(unknown)}
    actions = _by_video([segment for segment in named if not is_background(segment.label)])
    holes = {
        video: [hole for hole in without(spans, actions.get(video, [])) if len(hole) >= _BRIEFEST]
        for video, spans in _by_video(unknown).items()
        if video in videos
    }

    def kept(segment: Segment) -> Iterator[Segment]:
        if is_background(segment.label) and holes.get(segment.video):
            yield from (_at(segment, part) for part in without([_span(segment)], holes[segment.video]))
        else:
            yield segment

    blanks = [
        _at(Segment("", video, None, None, None, (), wheres[video]), hole)
        for video, own in holes.items()
        for hole in own
    ]
    if blanks:
        console.say(
            f"That time is not background. It goes to `test`, as clips without labels: {len(blanks):,}."
        )
    return [part for segment in named for part in kept(segment)] + blanks


def _by_video(segments: list[Segment]) -> dict[str, list[range]]:
    spans = collections.defaultdict(list)
    for segment in segments:
        spans[segment.video].append(_span(segment))
    return {video: merged(own) for video, own in spans.items()}


def _span(segment: Segment) -> range:
    stop = _END if segment.stop is None else min(_END, 1000 * segment.stop)
    return range(round(min(_END, 1000 * (segment.start or 0))), round(stop))


def _at(segment: Segment, span: range) -> Segment:
    return segment._replace(start=span.start / 1000, stop=None if span.stop == _END else span.stop / 1000)
