"""Writes a run's folder: its description, its checkpoints and its best weights. Only the leader does."""

import contextlib
import dataclasses
import functools
import json
import re

from etils import epath

from egoaco_jax.console import say
from egoaco_jax.data.folds import is_fold
from egoaco_jax.description import Calibration, Description
from egoaco_jax.errors import UserError
from egoaco_jax.files import is_remote, move_aside, write_atomically
from egoaco_jax.store.bucket_checkpoints import open_checkpoints
from egoaco_jax.store.checkpoints import AllDamaged, Checkpoint, Checkpoints
from egoaco_jax.store.descriptions import RUN_FILE, Damaged, check_shapes
from egoaco_jax.store.lock import exclusive
from egoaco_jax.store.runs import newest_copy, own_description, read_description
from egoaco_jax.uploads import Uploads


class RunFolder:
    """Takes the folder's lock. `exits` waits for the saves that are under way, and then frees it."""

    def __init__(self, path: epath.Path, exits: contextlib.ExitStack) -> None:
        path.mkdir(parents=True, exist_ok=True)
        confirm_lock = exits.enter_context(exclusive(path))
        self.uploads = Uploads(confirm_lock) if is_remote(path) else None
        if self.uploads:
            exits.callback(self.uploads.wait)
        _check_ours(path)
        self._path, self._exits = path, exits
        self._best: Checkpoints | None = None
        self._best_score = float("-inf")
        self._checkpoints: Checkpoints | None = None

    def earlier_run(self) -> tuple[Description | None, Checkpoint | None]:
        """The run that has been here, where that can be told, and the checkpoint to go on from."""
        checkpoint = self.checkpoints.newest() if (self._path / "checkpoints").exists() else None
        if checkpoint and checkpoint.score is not None:
            raise UserError(
                f"{self._path} holds another run's best weights: choose another --workdir "
                f"(--config.init_from={self._path} starts from them)"
            )
        if not checkpoint and not (self._path / "best").exists():
            return None, None
        try:
            return read_description(self._path, checkpoint), checkpoint
        except Damaged as error:
            say(f"{error}.")
            copy = newest_copy(self._path)
            return copy and copy[1], checkpoint

    def describe(self, description: Description, checkpoint: Checkpoint | None = None) -> None:
        """Says which run goes on here, from `checkpoint`. Call it before saving."""
        if checkpoint:
            check_shapes(checkpoint.weights, description, f"{self._path} holds a run with other settings")
            self._keep_foreign_description(self._path, checkpoint)
            if earlier := own_description(self._path):  # A finished run that is resumed stays calibrated.
                description = dataclasses.replace(
                    description, calibration=earlier.calibration_at(checkpoint.step)
                )
        self._description, self._stored = description, description.to_json()
        self._write_description(self._path)
        if (self._path / "best").exists():
            self._adopt_best()

    def calibrate(self, calibration: Calibration) -> None:
        """Also for RUN/best, which may hold the same weights. Checkpoints keep the copy that they have."""
        self._description = dataclasses.replace(self._description, calibration=calibration)
        self._stored = self._description.to_json()
        self._write_description(self._path)
        if self._best_score > float("-inf"):
            self._write_description(self._path / "best")

    @property
    def checkpoints(self) -> Checkpoints:
        if self._checkpoints is None:
            self._checkpoints = self._open(self._path, keep=2)
        return self._checkpoints

    def save(self, checkpoint: Checkpoint) -> None:
        self.checkpoints.save(checkpoint, self._stored)

    def offer_best(self, checkpoint: Checkpoint, score: float) -> None:
        """Keeps the weights in RUN/best if no earlier ones scored as well. A fold never chooses weights."""
        if score <= self._best_score or is_fold(self._description.config.data.validation_split):
            return
        if self._best is None:
            self._write_description(self._path / "best")
            self._best = self._open(self._path / "best", keep=1)
        self._best_score = score
        self._best.save(checkpoint._replace(optimizer={}, score=score), self._stored)

    def _adopt_best(self) -> None:
        """Only scores on the same split can be compared. Other best weights are kept under another name."""
        path, split = self._path / "best", self._description.config.data.validation_split
        theirs = own_description(path)
        their_split = theirs.config.data.validation_split if theirs else split
        if not split or not (path / "checkpoints").exists():
            return
        if their_split != split:
            aside = move_aside(path, path.with_name("best-" + re.sub(r"\W", "_", their_split)))
            say(f"The best weights on split {their_split} are now in {aside}.")
            return
        try:
            best = open_checkpoints(path / "checkpoints").newest()
        except AllDamaged:
            say(f"The damaged best weights are now in {move_aside(path, path.with_name('damaged-best'))}.")
            return
        if best and best.score is not None:
            self._best_score = best.score
            self._keep_foreign_description(path, best)
            self._write_description(path)

    def _keep_foreign_description(self, path: epath.Path, checkpoint: Checkpoint) -> None:
        try:
            read_description(path, checkpoint)
        except Damaged:
            if (path / RUN_FILE).exists():
                move_aside(path / RUN_FILE, path / f"damaged-{RUN_FILE}")

    def _write_description(self, path: epath.Path) -> None:
        write = functools.partial(
            write_atomically, path / RUN_FILE, json.dumps(self._stored, sort_keys=True).encode()
        )
        self.uploads.submit(path / RUN_FILE, write) if self.uploads else write()

    def _open(self, path: epath.Path, keep: int) -> Checkpoints:
        checkpoints = open_checkpoints(path / "checkpoints", keep, self.uploads)
        return self._exits.enter_context(contextlib.closing(checkpoints))


def _check_ours(path: epath.Path) -> None:
    """A run deletes old checkpoints and rewrites its files, so it never adopts another program's."""
    if any(path.glob("checkpoints/*/facts")) or own_description(path):
        return
    for name in (RUN_FILE, "checkpoints", "best", "metrics.jsonl"):
        if (path / name).exists():
            raise UserError(f"{path} holds a {name} that is damaged or not ours: choose another --workdir")
