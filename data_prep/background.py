"""Background rows, which say that their time was watched: which rows they are, and where they go."""

import collections
import dataclasses
import functools
from collections.abc import Mapping

from egoaco_jax import console
from egoaco_jax.data.index import PUBLISHERS
from egoaco_jax.data.recordings import recordings
from egoaco_jax.data.spans import merged, overlapping
from egoaco_jax.errors import UserError
from egoaco_jax.text import tidy
from egoaco_jax.vocabulary import BACKGROUND, Label

from .own_names import class_key
from .plan import StoredVideo
from .segments import Annotations, Segment


@functools.lru_cache(4096)
def is_background(label: Label | None) -> bool:
    """However it is spelt, and also as both verb and noun."""
    return {class_key(tidy(name)) for name in label or ()} == set(BACKGROUND)


def separated(segments: list[Segment]) -> tuple[list[Segment], list[Segment]]:
    """The clips, and the background rows. Where every label is of a whole file, background is a class."""
    clips = [segment for segment in segments if not is_background(segment.label)]
    width = next((len(clip.label) for clip in clips if clip.label), 0)
    if not width or any(row.label and (row.start or row.stop) for row in segments):
        return clips, [segment for segment in segments if is_background(segment.label)]
    # Among pairs, a background row may have left its noun out.
    return [row._replace(label=row.label and (row.label * 2)[:width]) for row in segments], []


def stores_background(annotations: Annotations, wanted: bool | None) -> bool:
    return annotations.name not in PUBLISHERS if wanted is None else wanted


def clips_and_background(annotations: Annotations, wanted: bool | None) -> tuple[Annotations, list[Segment]]:
    """The annotations with only their clips, and the background rows that are to be stored."""
    is_stored = stores_background(annotations, wanted)
    if annotations.name == "egtea" and is_stored:
        raise UserError(
            "EGTEA Gaze+ comes cut into clips, with no time between them, and its splits divide each "
            "recording's clips: leave out --background. For timelines, give the whole recordings and a "
            "table of their segments to `prepare csv`"
        )
    if annotations.name in PUBLISHERS:
        whole = [Segment("", video, None, None, BACKGROUND, (), video) for video in annotations.media]
        return annotations, whole if is_stored else []
    clips, stated = separated(annotations.segments)
    if not clips:
        raise UserError(
            f"{stated[0].where}: every row is background. Give a table with labelled rows as well"
        )
    if stated and not is_stored:
        console.say(f"--no-background leaves out the rows labelled background, as {stated[0].where} is.")
        stated = []
    used = {row.video for row in clips + stated}
    media = {video: own for video, own in annotations.media.items() if video in used}
    return dataclasses.replace(annotations, segments=clips, media=media), stated


def placed_rows(
    stated: list[Segment], clips: list[Segment], videos: Mapping[str, StoredVideo], footage: Mapping[str, str]
) -> list[Segment]:
    """The background rows that go by a split of their own. The others' time goes by the clips around it."""
    if not stated:
        return []

    def ticks_of(row: Segment) -> range:
        return videos[row.video].footage.span(row)

    labelled = [clip for clip in clips if clip.label]
    spans = collections.defaultdict(list)
    for clip in labelled:
        spans[footage[clip.video]].append(ticks_of(clip))
    runs = {identity: merged(own) for identity, own in spans.items()}
    lone = [row for row in stated if not overlapping(runs.get(footage[row.video], []), ticks_of(row))]
    given = [row for row in lone if row.splits]
    recording_of, sides = recordings(footage), _recordings_splits(labelled + given, footage)
    return given + [
        row._replace(splits=sides.get(recording_of[row.video], ("train",)))
        for row in lone
        if not row.splits and footage[row.video] not in runs
    ]


def _recordings_splits(rows: list[Segment], footage: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """For each recording, the splits that hold all of it. A segment may have a row in each of several."""
    splits: dict[tuple[str, float | None, float | None], set[str]] = collections.defaultdict(set)
    for row in rows:
        splits[row.video, row.start, row.stop].update(row.splits)
    recording_of, common = recordings(footage), dict[str, set[str]]()
    for (video, *_), own in splits.items():
        common[recording_of[video]] = common.get(recording_of[video], own) & own
    return {recording: tuple(sorted(own)) for recording, own in common.items()}
