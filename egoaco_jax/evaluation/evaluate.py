"""Scores a stored model on one split of a dataset."""

from collections.abc import Mapping
from typing import Literal, overload

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from egoaco_jax import devices
from egoaco_jax.cluster import join_cluster
from egoaco_jax.console import say
from egoaco_jax.data.dataset import Clip, Dataset, Split, open_dataset
from egoaco_jax.description import Calibration, Description
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.calibration import Evidence
from egoaco_jax.evaluation.provenance import has_official_classes, provenance
from egoaco_jax.evaluation.scores import Scores, check_destination
from egoaco_jax.evaluation.scoring import Scorer
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.evaluation.timeline_scores import timelines_name
from egoaco_jax.evaluation.timeline_scoring import check_background, check_window, saved, score_timelines
from egoaco_jax.evaluation.timeline_summary import TimelineEvaluation
from egoaco_jax.failures import named_failures
from egoaco_jax.files import absolute
from egoaco_jax.store.exports import is_run
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.store.models import read_model
from egoaco_jax.timelines.finder import TimelineFinder
from egoaco_jax.vocabulary import UNKNOWN
from egoaco_jax.weights import Weights


def held_out_split(config: ConfigDict, dataset: Dataset) -> str | None:
    return next(
        (name for name in (config.data.validation_split, config.data.test_split) if name in dataset), None
    )


def dataset_for(description: Description, data: epath.PathLike | None) -> Dataset:
    """`data`, or by default the model's own dataset."""
    config = description.config
    if not data and not config.data.dir:
        raise UserError("an exported model names no dataset: give one with --data")
    try:
        dataset = open_dataset(data or config.data.dir)
    except UserError as error:
        raise (
            error if data else UserError(f"{error}\nIf the model's dataset has moved, give --data")
        ) from None
    if not data and dataset.fingerprint != description.dataset_fingerprint:
        say(f"warning: {dataset.path} has changed since the model was trained on it.")
    return dataset


def choose_split(
    description: Description, data: epath.PathLike | None, split: str | None
) -> tuple[Dataset, Split]:
    """By default the model's validation split, or else its test split."""
    dataset = dataset_for(description, data)
    split = split or held_out_split(description.config, dataset)
    if split is None:
        raise UserError(
            f"{dataset.path} has no validation or test split. Hold some videos out with the table's split "
            f"column, let `egoaco crossval` hold out each in turn, or choose a --split: {', '.join(dataset)}"
        )
    _check_classes(description, dataset[split])
    check_inputs(description, dataset, dataset[split])
    return dataset, dataset[split]


def _check_classes(description: Description, clips: Split) -> None:
    vocabulary = description.vocabulary
    labels = {clip.label for clip in clips if clip.label}
    if labels and all(set(vocabulary.encode(*label)) == {UNKNOWN} for label in labels):
        raise UserError(
            f"the model knows none of the classes of split {clips.name}: its own are like "
            f"{vocabulary.actions[0]!r}, in {vocabulary}. Check --data, or import it with names"
        )


def check_inputs(description: Description, dataset: Dataset, clips: Split) -> None:
    if not clips:
        raise UserError(f"split {clips.name} of {dataset.path} has no clips")
    if "flow" not in description.views.streams:
        return
    if not dataset.has_flow:
        raise UserError(f"this model reads optical flow, and {dataset.path} has none: prepare it with --flow")
    ours, theirs = vars(description.frames), vars(dataset.settings)
    for key in ours:
        if key.startswith("flow") and ours[key] != theirs[key]:
            say(f"warning: the model learnt from {key} {ours[key]}, and {dataset.path} has {theirs[key]}.")


def scores_of(
    description: Description, dataset: Dataset, split: str, logits: Mapping[str, np.ndarray]
) -> Scores:
    """A model's logits for a split, with what it has seen of that split."""
    description, clips = description.informed_by(dataset), list(dataset[split])
    seen = description.seen
    return Scores.of_split(
        dataset,
        split,
        description.vocabulary,
        logits,
        seen=frozenset(row for row, clip in enumerate(clips) if seen.overlaps(clip)),
        from_seen_video=frozenset(row for row, clip in enumerate(clips) if clip.footage in seen.spans),
        temperatures={task: (each,) * len(clips) for task, each in description.temperatures.items()},
        set_the_temperatures=_may_have_calibrated(description, dataset, clips),
        **provenance(description, dataset, split),
    )


def calibrated_on(scores: Scores, dataset: Dataset, step: int) -> Calibration:
    """From the held-out clips among the `scores` of this step's weights."""
    clips = dataset[scores.split]
    footage = {clips[row].footage for row in scores.judged_rows}
    return Calibration(Evidence(scores).temperatures(), step, tuple(sorted(footage)))


def _may_have_calibrated(description: Description, dataset: Dataset, clips: list[Clip]) -> bool:
    """Whether any of these clips' videos set the temperatures, under any name and in any dataset."""
    if not description.calibration:
        return False
    is_own, footage = dataset.fingerprint == description.dataset_fingerprint, description.calibration.footage
    if footage is None or not (is_own or description.knows_what_it_saw_of(dataset)):
        return True
    videos = {dataset.former_footage.get(each, each) for each in footage} | set(footage)
    return any(clip.footage in videos for clip in clips if clip.label)


def score_split(description: Description, weights: Weights, dataset: Dataset, clips: Split) -> Scores:
    if dataset.official and not has_official_classes(description, dataset):
        say(f"The model's classes are not {dataset.name}'s, so the challenge's figures are left out.")
    description = description.informed_by(dataset)
    model = description.build_model().sharing_branches(weights)
    integers = IntegerStages.of(description, model, weights)
    logits = Scorer(description, model, integers.depth)(weights, clips, integers=integers)
    return scores_of(description, dataset, clips.name, logits)


@overload
def evaluate(
    model: epath.PathLike,
    data: epath.PathLike | None = None,
    split: str | None = None,
    out: epath.PathLike | None = None,
    *,
    timeline: Literal[False] = False,
    precision: str | None = None,
) -> Evaluation: ...
@overload
def evaluate(
    model: epath.PathLike,
    data: epath.PathLike | None = None,
    split: str | None = None,
    out: epath.PathLike | None = None,
    *,
    timeline: Literal[True],
    window: float | None = None,
    precision: str | None = None,
) -> TimelineEvaluation: ...
def evaluate(
    model: epath.PathLike,
    data: epath.PathLike | None = None,
    split: str | None = None,
    out: epath.PathLike | None = None,
    *,
    timeline: bool = False,
    window: float | None = None,
    precision: str | None = None,
) -> Evaluation | TimelineEvaluation:
    """Scores a run or an export on a split, and saves the scores as `out` or beside the model.

    With `timeline` it scores the split's watched time and not its clips. A `window`, in seconds, makes
    the timelines with a sliding window, also if the model has a temporal head.
    """
    check_window(window, timeline)
    with named_failures():
        join_cluster()
        if timeline:
            return _evaluate_timelines(model, data, split, out, window, precision)
        description, weights = read_model(model, precision)
        dataset, clips = choose_split(description, data, split)
        file = absolute(out or _scores_folder(model) / f"{_stem(description, dataset, clips)}.npz")
        if devices.is_leader():
            check_destination(file)
        scores = score_split(description, weights, dataset, clips)
        if devices.is_leader():
            scores.save(file)
    return Evaluation(scores, file)


def _evaluate_timelines(
    model: epath.PathLike,
    data: epath.PathLike | None,
    split: str | None,
    out: epath.PathLike | None,
    window: float | None,
    precision: str | None,
) -> TimelineEvaluation:
    finder = TimelineFinder.load(model, precision)
    dataset, clips = choose_split(finder.description, data, split)
    check_background(dataset, clips.name)
    name = timelines_name(_stem(finder.description, dataset, clips), window)
    file = absolute(out or _scores_folder(model) / name)
    return TimelineEvaluation(saved(file, lambda: score_timelines(finder, dataset, clips.name, window)), file)


def _stem(description: Description, dataset: Dataset, clips: Split) -> str:
    """Another dataset's split of the same name must not replace the scores on the model's own."""
    is_own = dataset.fingerprint == description.dataset_fingerprint
    return clips.name if is_own else f"{clips.name}-{dataset.fingerprint[:8]}"


def _scores_folder(model: epath.PathLike) -> epath.Path:
    """Scores hold clip ids and labels, so they stay out of an export, which is for sharing."""
    path = absolute(model)
    if is_run(path):
        return path / "scores"
    return (path.parent if path.exists() else absolute(".")) / f"{path.name}-scores"
