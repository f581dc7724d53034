"""Checkpoints in a bucket. Orbax writes and reads each on the local disk, and its files are copied."""

import contextlib
import functools
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from etils import epath

from egoaco_jax.buckets import BucketPath
from egoaco_jax.store.checkpoints import Checkpoint, Checkpoints
from egoaco_jax.uploads import Uploads

_LAST_FILE = "facts/metadata"  # It comes last and goes first, so a checkpoint that has it is complete.


def open_checkpoints(
    folder: epath.Path, keep: int | None = None, uploads: Uploads | None = None
) -> Checkpoints:
    if isinstance(folder, BucketPath):
        return BucketCheckpoints(folder, keep, uploads or Uploads())
    return Checkpoints(folder, keep)


def saved_steps(folder: epath.Path) -> list[int]:
    if isinstance(folder, BucketPath):
        saved = [file.parent.parent for file in folder.glob(f"*/{_LAST_FILE}")]
    else:
        saved = list(folder.iterdir()) if folder.exists() else []
    return sorted(int(each.name) for each in saved if each.name.isdecimal())


class BucketCheckpoints(Checkpoints):
    """Only `close` waits for the bucket. A checkpoint whose turn has not come gives way to a newer one."""

    _folder: BucketPath

    def __init__(self, folder: BucketPath, keep: int | None, uploads: Uploads) -> None:
        self._folder, self._read_only = folder, keep is None
        self._keep, self._uploads = keep or 0, uploads

    @property
    def steps(self) -> list[int]:
        return saved_steps(self._folder)

    def save(self, checkpoint: Checkpoint, description: Mapping[str, Any]) -> None:
        self._uploads.submit(self._folder, functools.partial(self._upload, checkpoint, description))

    def _upload(self, checkpoint: Checkpoint, description: Mapping[str, Any]) -> None:
        step = checkpoint.step
        others = [other for other in self.steps if other != step]
        with _scratch() as scratch:
            with contextlib.closing(Checkpoints(epath.Path(scratch), keep=1)) as local:
                local.save(checkpoint, description)
            self._delete(step)  # A resumed run may reach a step again.
            files = [file for file in scratch.rglob("*") if file.is_file()]
            for file in sorted(files, key=lambda file: file == scratch / str(step) / _LAST_FILE):
                (self._folder / str(file.relative_to(scratch))).upload(file)
        kept = [*others, step][-self._keep :]
        for each in self._folder.iterdir():  # with those that a kill left incomplete
            if each.name.isdecimal() and int(each.name) not in kept:
                self._delete(int(each.name))

    def _delete(self, step: int) -> None:
        (self._folder / str(step) / _LAST_FILE).unlink()
        (self._folder / str(step)).rmtree()

    def check(self) -> None:
        with self._naming_failures():
            self._uploads.check()

    wait = check

    def close(self) -> None:
        with self._naming_failures():
            self._uploads.wait()

    def _restore(self, step: int, with_optimizer: bool) -> Checkpoint:
        saved = self._folder / str(step)
        with _scratch() as scratch:
            for file in saved.sizes():
                if with_optimizer or not file.is_relative_to(saved / "optimizer"):
                    file.download(scratch / str(file.relative_to(self._folder)))
            with contextlib.closing(Checkpoints(epath.Path(scratch))) as local:
                return local._restore(step, with_optimizer)

    def _is_there(self, step: int) -> bool:
        return step in self.steps

    def _reload(self) -> None:
        """The steps are listed anew each time."""


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="egoaco-") as folder:
        (checkpoints := Path(folder, "checkpoints").absolute()).mkdir()
        yield checkpoints
