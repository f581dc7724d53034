"""Trains a recipe once for each fold of a dataset's recordings, and judges it on what each held out."""

import contextlib
import dataclasses

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from egoaco_jax import devices
from egoaco_jax.config import config_from_json, config_to_json
from egoaco_jax.config_checks import check_config
from egoaco_jax.console import say
from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.folds import ALL_FOLDS, fold_splits
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.pooling import CrossValidation, Fold, pooled, pooled_timelines
from egoaco_jax.evaluation.scores import Scores, is_replaceable
from egoaco_jax.evaluation.timeline_scores import (
    TimelineScores,
    check_timelines_destination,
    holds_timelines,
    timelines_name,
)
from egoaco_jax.evaluation.timeline_scoring import check_background, check_window, saved, score_timelines
from egoaco_jax.evaluation.timeline_summary import TimelineEvaluation
from egoaco_jax.failures import named_failures
from egoaco_jax.files import absolute
from egoaco_jax.store.exports import is_run
from egoaco_jax.store.runs import own_description
from egoaco_jax.timelines.finder import TimelineFinder
from egoaco_jax.training.resuming import changed_settings
from egoaco_jax.training.run import opened_for_training, train_on

_MOST_IN_TURN, _USUAL_FOLDS = 10, 5
_POOLED_FILE, _HELD_OUT = "scores.npz", "held-out"


def crossval(
    config: ConfigDict,
    workdir: epath.PathLike,
    folds: int | None = None,
    *,
    timeline: bool = False,
    window: float | None = None,
) -> CrossValidation:
    """Cross-validates on every labelled clip, in runs under `workdir`, or resumes there.

    By default up to ten recordings are each held out in turn, and more are divided into five folds.
    `timeline` also scores the held-out timelines, and `window` makes them with a sliding window.
    """
    check_config(config)
    check_window(window, timeline)
    folder = absolute(workdir)
    if is_run(folder) or not is_replaceable(folder / _POOLED_FILE):
        raise UserError(
            f"{folder} holds a run, or another program's {_POOLED_FILE}: choose another --workdir"
        )
    with named_failures(is_training=True):
        dataset = opened_for_training(config, folder)
        divided = dataset.folds.divided(_fold_count(dataset, folds))
        labelled = np.sort(np.concatenate(divided))
        parts = tuple(
            Fold(folder / f"fold-{i + 1}", np.searchsorted(labelled, rows).tolist())
            for i, rows in enumerate(divided)
        )
        needs_head = timeline and window is None
        configs = {fold.run: _fold_config(config, i, len(parts), needs_head) for i, fold in enumerate(parts)}
        for run, own in configs.items():
            _check_same(run, own, dataset)
        timelines_file = folder / timelines_name("scores", window)
        if timeline:
            check_background(dataset, ALL_FOLDS)
            if devices.is_leader():
                check_timelines_destination(timelines_file)
        scores = pooled(dataset, parts, [_held_out(run, own, dataset) for run, own in configs.items()])
        if devices.is_leader():
            scores.save(folder / _POOLED_FILE)
        result = CrossValidation(
            scores, folder / _POOLED_FILE, folds=parts, recordings=len(dataset.folds.recordings)
        )
        if not timeline:
            return result
        each_fold = (_held_out_timelines(run, own, dataset, window) for run, own in configs.items())
        timelines = saved(timelines_file, lambda: pooled_timelines(dataset, list(each_fold)))
    return dataclasses.replace(result, timeline=TimelineEvaluation(timelines, timelines_file))


def _fold_count(dataset: Dataset, asked: int | None) -> int:
    recordings = len(dataset.folds.recordings)
    if recordings < 2:
        raise UserError(
            f"cross-validation needs labelled clips from two recordings or more, and {dataset.path} has "
            f"{recordings}. Copies and chapters of a video count as one: label another recording"
        )
    if asked is None:
        return recordings if recordings <= _MOST_IN_TURN else _USUAL_FOLDS
    if not 2 <= asked <= recordings:
        raise UserError(
            f"--folds {asked} must be from 2 to {recordings}, the labelled recordings of {dataset.path}"
        )
    return asked


def _fold_config(config: ConfigDict, index: int, count: int, needs_head: bool) -> ConfigDict:
    own = config_from_json(config_to_json(config))
    own.data.train_split, own.data.validation_split = fold_splits(index, count)
    own.run.validate_every_epochs = 0.0
    own.timeline.train &= needs_head
    return own


def _check_same(run: epath.Path, config: ConfigDict, dataset: Dataset) -> None:
    """Before any training, since folds of two recipes or two datasets must never be pooled."""
    if earlier := own_description(run):
        earlier.config.timeline.train = config.timeline.train  # A head can be added to a finished fold.
        now = dataclasses.replace(earlier, config=config, dataset_fingerprint=dataset.fingerprint)
        if differences := changed_settings(earlier, now):
            raise UserError(
                f"{run.parent} holds a cross-validation with other settings, folds or data:\n{differences}\n"
                "For these, choose another --workdir"
            )


def _held_out(run: epath.Path, config: ConfigDict, dataset: Dataset) -> Scores:
    """The last validation of a fold's run, which is kept so that a finished fold costs nothing."""
    file = run / f"{_HELD_OUT}.npz"
    earlier = own_description(run) if jax.process_count() == 1 else None  # Hosts might not all see the file.
    if earlier and (earlier.config.timeline.train or not config.timeline.train):
        with contextlib.suppress(UserError):
            return Scores.load(file)
    if devices.is_leader():
        file.unlink(missing_ok=True)  # It is damaged, or it has outlived its run.
        for outdated in filter(holds_timelines, run.glob(f"{_HELD_OUT}-timeline*.json")):
            outdated.unlink()
        clips = dataset[config.data.validation_split]
        videos = sorted({clip.video for clip in clips})
        named = ", ".join(videos) if len(videos) <= 3 else f"{len(videos):,} videos"
        say(f"{clips.name.replace('-', ' ').capitalize()} holds out {len(clips):,} clips, of {named}.")
    validation = train_on(dataset, config, run).validation
    assert validation
    if devices.is_leader():
        validation.scores.save(file)
    return validation.scores


def _held_out_timelines(
    run: epath.Path, config: ConfigDict, dataset: Dataset, window: float | None
) -> TimelineScores:
    """They are kept too, until the fold trains again."""
    file = run / timelines_name(_HELD_OUT, window)
    with contextlib.suppress(UserError):
        return TimelineScores.load(file)
    check_timelines_destination(file)
    say(f"Finding the timelines of {run.name.replace('-', ' ')}.")
    scores = score_timelines(TimelineFinder.load(run), dataset, config.data.validation_split, window)
    scores.save(file)
    return scores
