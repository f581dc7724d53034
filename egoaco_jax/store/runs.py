"""Reads a run's folder: its description, and the model in its newest checkpoint."""

import contextlib
import dataclasses
import json
import shlex

from etils import epath

from egoaco_jax.console import logging_left_alone
from egoaco_jax.data.dataset import open_dataset
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute, is_remote
from egoaco_jax.store.bucket_checkpoints import open_checkpoints, saved_steps
from egoaco_jax.store.checkpoints import DESCRIPTION_COPY, Checkpoint
from egoaco_jax.store.descriptions import RUN_FILE, Damaged, check_shapes, checked_description, naming_damage
from egoaco_jax.store.temporal_heads import read_head
from egoaco_jax.weights import Weights


@logging_left_alone()
def read_run(path: epath.PathLike) -> tuple[Description, Weights]:
    """RUN/best is a run folder too."""
    path = absolute(path)
    folder = path / "checkpoints"
    checkpoint = open_checkpoints(folder).newest(with_optimizer=False) if folder.exists() else None
    if checkpoint is None:
        raise UserError(f"{path} has no checkpoint yet: let its training go on")
    try:
        description = read_description(path, checkpoint)
    except Damaged as error:
        raise UserError(f"{error}. {_remedy(path)}") from None
    step, is_best = checkpoint.step, checkpoint.score is not None
    description = dataclasses.replace(
        description, step=step, is_best=is_best, calibration=description.calibration_at(step)
    )
    try:
        temporal, head = read_head(path.parent if is_best else path, description, checkpoint.weights)
    except Damaged as error:
        raise UserError(f"{error}. Repeat the command that trained the run, which trains it anew") from None
    return dataclasses.replace(description, temporal=temporal), checkpoint.weights | head


def read_description(path: epath.Path, checkpoint: Checkpoint | None = None) -> Description:
    """Raises `Damaged` unless it is whole and belongs to the run's checkpoints."""
    file = path / RUN_FILE
    description = _read(file)
    if copy := newest_copy(path):
        if copy[1].identity != description.identity:
            raise Damaged(f"{file} was edited, or is from another run than its checkpoints")
    elif checkpoint:
        check_shapes(checkpoint.weights, description, f"{file} does not fit its checkpoints")
    if not description.training_clips:  # format version 1
        with contextlib.suppress(UserError, OSError):
            dataset = open_dataset(description.config.data.dir, fingerprint=description.dataset_fingerprint)
            return description.informed_by(dataset)
    return description


def own_description(path: epath.Path) -> Description | None:
    """What the run in this folder was started with, or None if it holds no run."""
    try:
        return read_description(path)
    except Damaged:
        copy = newest_copy(path)
        return copy[1] if copy else None


def newest_copy(path: epath.Path) -> tuple[epath.Path, Description] | None:
    """Every checkpoint holds the description too, from format version 2 on."""
    for step in reversed(saved_steps(path / "checkpoints")):
        file = path / "checkpoints" / str(step) / DESCRIPTION_COPY
        with contextlib.suppress(Damaged):
            return file, _read(file)
    return None


def newest_step(path: epath.Path) -> int:
    return max(saved_steps(path / "checkpoints"), default=0)


def _read(file: epath.Path) -> Description:
    with naming_damage(file):
        return checked_description(json.loads(file.read_bytes()))


def _remedy(path: epath.Path) -> str:
    if copy := newest_copy(path):
        cp = "gcloud storage cp" if is_remote(path) else "cp"
        return f"Restore it with: {cp} {shlex.join([str(copy[0]), str(path / RUN_FILE)])}"
    return "Restore a copy, or repeat the command that trained the run, which writes it anew"
