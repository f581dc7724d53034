"""The parts of a split's videos that were watched throughout: its clips, and the background around them."""

from __future__ import annotations

import collections
import dataclasses
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from egoaco_jax.data.clip import Clip
from egoaco_jax.data.folds import is_held_out, is_of_folds
from egoaco_jax.data.index import PUBLISHERS, ClipEntry
from egoaco_jax.data.recordings import recordings
from egoaco_jax.data.spans import merged, overlapping, without
from egoaco_jax.data.watched import Watched

if TYPE_CHECKING:
    from egoaco_jax.data.dataset import Dataset

_ALL_TIME = range(sys.maxsize)


@dataclasses.dataclass(frozen=True)
class Stretch:
    """Consecutive frames. Those that none of `clips` covers are background."""

    frames: Clip
    clips: tuple[Clip, ...]  # By their start.

    def span(self, clip: Clip) -> range:
        """A clip's frames within `frames`. Another split's clip or a turn of the camera may cut it short."""
        first = clip.entry.first_tick - self.frames.entry.first_tick
        return range(max(first, 0), min(first + clip.num_frames, self.frames.num_frames))

    def gaps(self) -> list[range]:
        """The frames that are background."""
        return without([range(self.frames.num_frames)], merged(map(self.span, self.clips)))


def find_stretches(
    dataset: Dataset, watched: Watched, split: str, entries: Sequence[ClipEntry], rows: Iterable[int]
) -> list[Stretch]:
    """`entries` are all of the dataset's clips, and `rows` the split's among them."""
    # An official clip without a label is an action whose label is withheld. A user's says nothing.
    is_official = dataset.name in PUBLISHERS
    clips = [entries[row] for row in rows if is_official or entries[row].label]
    members = set(map(_identity, clips))
    outsiders = [e for e in entries if (is_official or e.label) and _identity(e) not in members]
    spans = [ClipEntry(*row) for row in watched.spans]

    # These go by footage, so that a video's copy under another name is no way round them.
    own, foreign = _ticks_by_footage(clips), _ticks_by_footage(outsiders)
    actions = {footage: merged(ticks) for footage, ticks in own.items()}
    if is_of_folds(split) and split not in list(dataset):
        for footage in _background_only(entries, spans, clips, outsiders, is_held_out(split)):
            own[footage].append(_ALL_TIME)
    else:
        placed_here = {(row.footage, row.ticks) for row in watched.placed if split in row.splits}
        for footage, ticks in ((row.footage, row.ticks) for row in watched.placed if row.splits):
            (own if (footage, ticks) in placed_here else foreign)[footage].append(ticks)
    barred = {footage: _barred(ticks, foreign[footage]) for footage, ticks in own.items()}

    stretches: list[Stretch] = []
    clips_of = _by_video(clips)
    for video, kept in _by_video(span for span in spans if span.footage in barred).items():
        footage = kept[0].footage
        only_in_copies = without(actions.get(footage, []), merged(clip.ticks for clip in clips_of[video]))
        holes = merged(barred[footage] + only_in_copies)
        parts = [span.part(ticks) for span in kept for ticks in without([span.ticks], holes)]
        stretches += _with_clips(dataset, parts, clips_of[video])
    return stretches


def _identity(clip: ClipEntry) -> tuple[Any, ...]:
    """A table can list a segment again in another split, and that is still one clip."""
    return clip.footage, clip.start, clip.stop, clip.verb, clip.noun, clip.action


def _ticks_by_footage(clips: Iterable[ClipEntry]) -> dict[str, list[range]]:
    ticks = collections.defaultdict(list)
    for clip in clips:
        ticks[clip.footage].append(clip.ticks)
    return ticks


def _by_video(entries: Iterable[ClipEntry]) -> dict[str, list[ClipEntry]]:
    videos = collections.defaultdict(list)
    for entry in entries:
        videos[entry.video].append(entry)
    return videos


def _background_only(
    entries: Sequence[ClipEntry],
    spans: list[ClipEntry],
    clips: list[ClipEntry],
    outsiders: list[ClipEntry],
    is_held_out: bool,
) -> set[str]:
    """The footage without clips that a fold has. It follows its recording, and trains if that has none."""
    recording_of = recordings({entry.video: entry.footage for entry in (*entries, *spans)})
    inside, outside = ({recording_of[clip.video] for clip in side} for side in (clips, outsiders))
    allowed = (inside if is_held_out else set(recording_of.values())) - outside
    return {span.footage for span in spans if recording_of[span.video] in allowed} - {
        c.footage for c in clips
    }


def _barred(own: list[range], foreign: list[range]) -> list[range]:
    """What other splits have, and the gaps that touch it."""
    edges = {edge for span in foreign for edge in (span.start, span.stop)}
    gaps = without([_ALL_TIME], merged(own + foreign)) if foreign else []
    return foreign + [gap for gap in gaps if gap.start in edges or gap.stop in edges]


def _with_clips(dataset: Dataset, parts: list[ClipEntry], clips: list[ClipEntry]) -> Iterator[Stretch]:
    ticks = [part.ticks for part in parts]
    inside: list[list[Clip]] = [[] for _ in parts]
    for entry in sorted(clips, key=lambda clip: (clip.start, clip.stop)):
        for place in overlapping(ticks, entry.ticks):
            inside[place].append(Clip(dataset, entry))
    return (Stretch(Clip(dataset, part), tuple(own)) for part, own in zip(parts, inside, strict=True))
