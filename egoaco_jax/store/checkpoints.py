"""Orbax checkpoints. One process writes them, from host memory, so they fit any number of devices."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
from etils import epath

from egoaco_jax.console import logging_left_alone, say
from egoaco_jax.errors import NewerFormat, UserError
from egoaco_jax.files import move_aside
from egoaco_jax.weights import Weights, checksum, flatten, nest

with logging_left_alone():  # It logs as it is imported.
    import orbax.checkpoint as ocp

FORMAT_VERSION = 2  # added the copy of the run's description
DESCRIPTION_COPY = "description/run.json"
# TensorStore's statuses for bytes that were read and are wrong, or that are not there.
_BAD_CONTENT = re.compile(r"\b(DATA_LOSS|OUT_OF_RANGE|NOT_FOUND|FAILED_PRECONDITION|INVALID_ARGUMENT):")


class Checkpoint(NamedTuple):
    step: int  # the number of steps taken
    weights: Weights
    optimizer: Weights  # empty at the end of a stage, because the next starts afresh
    score: float | None = None  # by which a best checkpoint was chosen


class AllDamaged(UserError):
    """No checkpoint in a folder is whole."""


class Checkpoints:
    """The checkpoints in a folder, whose path is absolute. Saving goes on in the background."""

    def __init__(self, folder: epath.Path, keep: int | None = None) -> None:
        """Without `keep`, it only reads, so it is safe beside a live run."""
        self._folder, self._read_only = folder, keep is None
        if keep:
            folder.mkdir(parents=True, exist_ok=True)
        alone = ocp.options.MultiprocessingOptions(
            jax.process_index(), {jax.process_index()}, folder.parent.name
        )
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep,
            create=False,
            cleanup_tmp_directories=not self._read_only,
            multiprocessing_options=alone,
        )
        arrays = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
        handlers = {
            "weights": arrays,
            "optimizer": arrays,
            "facts": ocp.JsonCheckpointHandler(multiprocessing_options=alone),
            "description": ocp.JsonCheckpointHandler("run.json", multiprocessing_options=alone),
        }
        self._manager = ocp.CheckpointManager(folder, options=options, item_handlers=handlers)

    @property
    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def save(self, checkpoint: Checkpoint, description: Mapping[str, Any]) -> None:
        trees = {"weights": checkpoint.weights, "optimizer": checkpoint.optimizer}
        checksums = {item: checksum(tree) for item, tree in trees.items() if tree}
        facts = {"format_version": FORMAT_VERSION, "score": checkpoint.score, "checksums": checksums}
        items = {item: ocp.args.PyTreeSave(nest(trees[item])) for item in checksums}
        items |= {"facts": ocp.args.JsonSave(facts), "description": ocp.args.JsonSave(description)}
        self.wait()
        with self._naming_failures():
            # A resumed run can reach the best checkpoint's step again.
            if checkpoint.step in self.steps:
                self._manager.delete(checkpoint.step)
            self._manager.save(checkpoint.step, args=ocp.args.Composite(**items), force=True)

    def check(self) -> None:
        """Raises if a save in the background has failed."""
        with self._naming_failures():
            self._manager.check_for_errors()

    def wait(self) -> None:
        with self._naming_failures():
            self._manager.wait_until_finished()

    def close(self) -> None:
        with self._naming_failures():
            self._manager.close()

    def newest(self, with_optimizer: bool = True) -> Checkpoint | None:
        """The newest checkpoint that is whole, or None if none was ever saved."""
        damaged: list[int] = []
        while steps := [step for step in self.steps if step not in damaged]:
            step = steps[-1]
            try:
                checkpoint = self._restore_twice(step, with_optimizer)
            except UserError:
                raise
            except Exception as error:  # Orbax and TensorStore raise many kinds
                if self._is_there(step):
                    self._require_damage(step, error)
                    damaged.append(step)
                else:  # a live run has replaced it
                    self._reload()
                continue
            if damaged:
                say(f"Falling back to the checkpoint of step {step}.")
                self._set_aside(damaged)
            return checkpoint
        if damaged:
            raise AllDamaged(
                f"every checkpoint in {self._folder} is damaged: restore a copy, or use a new --workdir"
            )
        return None

    def _restore_twice(self, step: int, with_optimizer: bool) -> Checkpoint:
        """One failure proves nothing: a network file system can fail a read, or return wrong bytes."""
        with contextlib.suppress(Exception):
            return self._restore(step, with_optimizer)
        return self._restore(step, with_optimizer)

    def _restore(self, step: int, with_optimizer: bool) -> Checkpoint:
        facts = self._manager.restore(step, args=ocp.args.Composite(facts=ocp.args.JsonRestore()))["facts"]
        NewerFormat.check(self._folder, facts["format_version"], FORMAT_VERSION)
        wanted = {
            item: ocp.args.PyTreeRestore()
            for item in facts["checksums"]
            if with_optimizer or item == "weights"
        }
        restored = self._manager.restore(step, args=ocp.args.Composite(**wanted))
        trees = {item: flatten(restored[item]) for item in wanted}
        if any(checksum(tree) != facts["checksums"][item] for item, tree in trees.items()):
            raise ValueError("DATA_LOSS: wrong checksum")
        return Checkpoint(step, trees["weights"], trees.get("optimizer", {}), facts["score"])

    def _require_damage(self, step: int, error: Exception) -> None:
        path = self._folder / str(step)
        if not _proves_damage(error):
            raise UserError(
                f"cannot read the checkpoint {path} ({_first_line(error)}). Nothing was changed: try again. "
                "If it stays unreadable, move it out of that folder, and the one before it is used"
            ) from None
        say(f"The checkpoint {path} is damaged ({_first_line(error)}).")

    def _set_aside(self, steps: list[int]) -> None:
        """Frees the steps' names for the resumed run, and keeps the files in case they can be repaired."""
        if self._read_only:
            return
        for step in steps:
            move_aside(self._folder / str(step), self._folder.parent / f"damaged-checkpoint-{step}")
        self._reload()

    def _is_there(self, step: int) -> bool:
        return (self._folder / str(step)).exists()

    def _reload(self) -> None:
        self._manager.reload()

    @contextlib.contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            cause = "the disk is full" if "No space left" in str(error) else _first_line(error)
            raise UserError(
                f"could not save a checkpoint in {self._folder}: {cause}. "
                "Earlier checkpoints are whole: put that right and run the command again"
            ) from None


def _proves_damage(error: BaseException) -> bool:
    """Whether files are missing or hold the wrong bytes, as opposed to the system failing to read them."""
    while error.__cause__:
        error = error.__cause__
    if re.search(r"OS error (?!2\b)", str(error)):  # TensorStore's words; 2 is a missing file
        return False
    is_malformed = isinstance(error, FileNotFoundError | KeyError | json.JSONDecodeError | UnicodeDecodeError)
    return is_malformed or bool(_BAD_CONTENT.search(str(error)))


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__
