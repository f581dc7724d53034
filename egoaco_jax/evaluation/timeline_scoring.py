"""Finds the timelines of a split's watched time, and pairs them with the truth."""

import math
from collections.abc import Callable

from etils import epath

from egoaco_jax import devices
from egoaco_jax.data.clip import Clip
from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.stretches import Stretch
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.provenance import provenance
from egoaco_jax.evaluation.timeline_scores import (
    HEAD,
    WINDOW,
    ScoredStretch,
    TimelineScores,
    check_timelines_destination,
)
from egoaco_jax.timelines.finder import TimelineFinder
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.vocabulary import UNKNOWN, Label, Vocabulary, names_in


def check_window(window: float | None, timeline: bool) -> None:
    if window is not None and not timeline:
        raise UserError("--window is for a timeline: add --timeline")
    if window is not None and not 0 < window < math.inf:
        raise UserError(f"--window {window:g} must be a number of seconds above 0")


def check_background(dataset: Dataset, split: str) -> None:
    """Trimmed clips are refused too: they would hand the model its boundaries."""
    if not dataset.has_background:
        raise UserError(
            f"{dataset.path} holds only its clips and no background, so it cannot judge a timeline. "
            "Run `egoaco prepare` on the untrimmed videos again, with --background"
        )
    if all(_is_one_clip(stretch) for stretch in dataset.stretches(split)):
        raise UserError(
            f"split {split} of {dataset.path} has no labelled clip with watched time beside it, so it cannot "
            "judge a timeline. Add rows labelled `background` for what was watched, and prepare it again. "
            "For videos without labels, use `egoaco predict --timeline`"
        )


def _is_one_clip(stretch: Stretch) -> bool:
    return [len(stretch.span(clip)) for clip in stretch.clips] == [stretch.frames.num_frames]


def score_timelines(
    finder: TimelineFinder, dataset: Dataset, split: str, window: float | None = None
) -> TimelineScores:
    description, stretches = finder.description.informed_by(dataset), dataset.stretches(split)
    return TimelineScores(
        tuple(
            _scored(stretch, found, description, dataset)
            for stretch, found in zip(stretches, finder.of_stretches(stretches, window), strict=True)
        ),
        description.vocabulary,
        split,
        clips=len({clip.id for stretch in stretches for clip in stretch.clips}),
        is_labelled=any(clip.label for clip in dataset[split]),
        method=HEAD if finder.has_head and window is None else WINDOW,
        window=window,
        dataset=dataset.name,
        fingerprint=dataset.fingerprint,
        skipped_videos=dataset.skipped_videos,
        **provenance(description, dataset, split),
    )


def _scored(
    stretch: Stretch, found: list[Segment], description: Description, dataset: Dataset
) -> ScoredStretch:
    frames, seen, vocabulary = stretch.frames, description.seen, description.vocabulary
    start, stop = frames.start, frames.stop
    truth = (
        Segment(max(clip.start, start), min(clip.stop, stop), *_names(clip.label, vocabulary), 1.0)
        for clip in stretch.clips
        if clip.label
    )
    # The times of a training clip beside it may reach into its first or last frame.
    inner = Clip(dataset, frames.entry._replace(start=start + 1 / frames.fps, stop=stop - 1 / frames.fps))
    is_seen, is_from_seen_video = seen.overlaps(inner), frames.footage in seen.spans
    return ScoredStretch(frames.video, start, stop, tuple(truth), tuple(found), is_seen, is_from_seen_video)


def _names(label: Label, vocabulary: Vocabulary) -> tuple[str | None, str | None, str]:
    """In the model's spelling, since letter case does not count. A class that it lacks keeps its own name."""
    names = names_in(label)
    for task, index in zip(vocabulary.tasks, vocabulary.encode(*label), strict=True):
        if index != UNKNOWN:
            names[task] = vocabulary.names(task)[index]
    if vocabulary.labels:
        return None, None, names["action"]
    return names["verb"], names["noun"], names["action"]


def saved(file: epath.Path, find: Callable[[], TimelineScores]) -> TimelineScores:
    """The leader finds and saves them. Other hosts wait for them, since a job ends with its first host."""
    text = ""
    if devices.is_leader():
        check_timelines_destination(file)
        (scores := find()).save(file)
        text = scores.to_text()
    size = int(devices.text_from_leader(str(len(text))))
    return TimelineScores.from_text(devices.text_from_leader(text, size))
