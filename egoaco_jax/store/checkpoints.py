"""Orbax checkpoints. One process writes them, from host memory, so they fit any number of devices."""

import contextlib
import functools
import logging
import sys
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath

from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.weights import Weights, flatten, nest

FORMAT_VERSION = 1


class Checkpoint(NamedTuple):
    step: int  # the number of steps taken
    weights: Weights
    optimizer: Weights  # empty at the end of a stage, because the next starts afresh
    score: float | None = None  # by which a best checkpoint was chosen


class Checkpoints:
    """The checkpoints in a folder, whose path is absolute. Saving goes on in the background."""

    def __init__(self, folder: epath.Path, keep: int | None = None) -> None:
        """Without `keep`, it only reads, so it is safe beside a live run."""
        self._folder, self._read_only = folder, keep is None
        if keep:
            folder.mkdir(parents=True, exist_ok=True)
            _hide_late_writes()
        logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs a traceback for what it also raises
        alone = ocp.options.MultiprocessingOptions(
            jax.process_index(), {jax.process_index()}, folder.parent.name
        )
        options = ocp.CheckpointManagerOptions(
            max_to_keep=keep,
            create=False,
            read_only=self._read_only,
            cleanup_tmp_directories=not self._read_only,
            multiprocessing_options=alone,
        )
        arrays = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
        facts = ocp.JsonCheckpointHandler(multiprocessing_options=alone)
        handlers = {"weights": arrays, "optimizer": arrays, "facts": facts}
        self._manager = ocp.CheckpointManager(folder, options=options, item_handlers=handlers)

    @property
    def steps(self) -> list[int]:
        return sorted(self._manager.all_steps())

    def save(self, checkpoint: Checkpoint) -> None:
        trees = {"weights": checkpoint.weights, "optimizer": checkpoint.optimizer}
        checksums = {item: _checksum(tree) for item, tree in trees.items() if tree}
        facts = {"format_version": FORMAT_VERSION, "score": checkpoint.score, "checksums": checksums}
        items = {item: ocp.args.PyTreeSave(nest(trees[item])) for item in checksums}
        with self._naming_failures():
            contents = ocp.args.Composite(facts=ocp.args.JsonSave(facts), **items)
            self._manager.wait_until_finished()
            # A resumed run can reach the best checkpoint's step again.
            if checkpoint.step in self.steps:
                self._manager.delete(checkpoint.step)
            self._manager.save(checkpoint.step, args=contents, force=True)

    def check(self) -> None:
        """Raises if a save in the background has failed."""
        with self._naming_failures():
            self._manager.check_for_errors()

    def close(self) -> None:
        with self._naming_failures():
            self._manager.close()

    def newest(self, with_optimizer: bool = True) -> Checkpoint | None:
        """The newest checkpoint that is whole, or None if none was ever saved."""
        damaged: list[int] = []
        for step in reversed(self.steps):
            try:
                checkpoint = self._restore(step, with_optimizer)
            except UserError:
                raise
            except Exception as error:  # Orbax and TensorStore raise many kinds for a damaged file
                say(f"The checkpoint {self._folder / str(step)} is damaged ({_first_line(error)}).")
                damaged.append(step)
                continue
            if damaged:
                say(f"Falling back to the checkpoint of step {step}.")
                self._set_aside(damaged)
            return checkpoint
        if damaged:
            raise UserError(
                f"every checkpoint in {self._folder} is damaged: restore a copy, or use a new --workdir"
            )
        return None

    def _restore(self, step: int, with_optimizer: bool) -> Checkpoint:
        facts = self._manager.restore(step, args=ocp.args.Composite(facts=ocp.args.JsonRestore()))["facts"]
        if facts["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{self._folder} has format version {facts['format_version']}: upgrade egoaco-jax"
            )
        wanted = {
            item: ocp.args.PyTreeRestore()
            for item in facts["checksums"]
            if with_optimizer or item == "weights"
        }
        restored = self._manager.restore(step, args=ocp.args.Composite(**wanted))
        trees = {item: flatten(restored[item]) for item in wanted}
        if any(_checksum(tree) != facts["checksums"][item] for item, tree in trees.items()):
            raise ValueError("wrong checksum")
        return Checkpoint(step, trees["weights"], trees.get("optimizer", {}), facts["score"])

    def _set_aside(self, steps: list[int]) -> None:
        """Frees the steps' names for the resumed run, and keeps the files in case they can be repaired."""
        if self._read_only:
            return
        for step in steps:
            aside = self._folder.parent / f"damaged-checkpoint-{step}"
            aside.rmtree(missing_ok=True)
            (self._folder / str(step)).rename(aside)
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


@functools.cache
def _hide_late_writes() -> None:
    """When a save fails, its other writes report to an event loop that has closed, each with a traceback."""
    uncaught, unraisable = sys.excepthook, sys.unraisablehook

    def is_late(error: BaseException | None) -> bool:
        return isinstance(error, RuntimeError) and str(error) == "Event loop is closed"

    sys.excepthook = lambda kind, error, trace: None if is_late(error) else uncaught(kind, error, trace)
    sys.unraisablehook = lambda report: None if is_late(report.exc_value) else unraisable(report)


def _checksum(tree: Weights) -> int:
    """TensorStore does not check the arrays' own bytes."""
    checksum = 0
    for name in sorted(tree):
        checksum = zlib.crc32(np.ascontiguousarray(tree[name]).data, checksum)
    return checksum


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200] or type(error).__name__
