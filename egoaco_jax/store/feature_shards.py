"""A folder of ArrayRecord shards that gives bytes for a key, to any number of threads and processes.

A record begins with its key, and a shard's last record lists all of its keys. A shard appears whole, under a
name of its own, and never changes. So the folder has no other state, and any part of it may be deleted.
"""

import contextlib
import itertools
import shutil
import threading
import time
import uuid
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np

from egoaco_jax.console import say
from egoaco_jax.data.records import READ_ERRORS, close_shards, create_shard, read_record
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location, cache_folder, check_writable, is_remote, located, nearest_existing

KEY = np.dtype("S16")
SHARD_SUFFIX = ".array_record"
REMEDY = (
    "Make room there, move the store with --config.run.feature_store=FOLDER, "
    "or lower --config.cached_views (0 stores nothing)"
)
_SHARD_BYTES, _SHARD_SECONDS = 256 << 20, 60  # the most that a kill loses
_SPARE_BYTES = 200 << 20  # for checkpoints, and the shards' own headers
_SECONDS_BETWEEN_TRIES, _QUIET_TRIES = 0.02, 100
_ENTRY = np.dtype([("shard", np.int32), ("record", np.int32)])


def store_folder(setting: str) -> Location:
    """Where `run.feature_store` puts all stored features."""
    return located(setting or cache_folder() / "features").absolute()


def free_bytes(folder: Location) -> int:
    """A bucket's features are copied to the cache."""
    on_disk = cache_folder() if is_remote(folder) else Path(folder)
    return max(0, shutil.disk_usage(nearest_existing(on_disk)).free - _SPARE_BYTES)


class _Index(NamedTuple):
    """In arrays, since a store may hold millions of records."""

    shards: list[tuple[str, int]]  # each one's path, and how many records it has
    keys: np.ndarray  # sorted
    entries: np.ndarray

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each key's row, and whether it is there."""
        rows = self.keys.searchsorted(keys)
        return rows, rows < self.keys.searchsorted(keys, "right")


class FeatureShards:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._keys_by_shard: dict[str, np.ndarray] = {}
        self._damaged: set[str] = set()
        self._refreshing = threading.Lock()
        self.refresh()

    def refresh(self) -> None:
        """Learns of the shards that have come and gone."""
        with self._refreshing:
            close_shards()  # or a deleted one would seem whole, and keep its room on the disk
            paths = sorted({str(path) for path in self.folder.glob(f"*{SHARD_SUFFIX}")} - self._damaged)
            known = self._keys_by_shard
            self._keys_by_shard = {path: known[path] if path in known else self._keys(path) for path in paths}
            lists = self._keys_by_shard.values()
            keys = np.concatenate([np.empty(0, KEY), *lists])
            entries = np.empty(len(keys), _ENTRY)
            entries["shard"] = np.repeat(np.arange(len(lists)), [len(each) for each in lists])
            entries["record"] = np.concatenate([np.arange(0), *(np.arange(len(each)) for each in lists)])
            order = keys.argsort()
            shards = [(path, len(each) + 1) for path, each in self._keys_by_shard.items()]
            self._index = _Index(shards, keys[order], entries[order])

    def _keys(self, path: str) -> np.ndarray:
        try:
            return np.frombuffer(read_record(path, None, -1), KEY)
        except READ_ERRORS:
            self._discard(path)
            return np.empty(0, KEY)

    def _discard(self, path: str) -> None:
        self._damaged.add(path)
        with contextlib.suppress(OSError):  # It is gone already, or another user's.
            self._delete(Path(path))
            say(f"Removed {path}, which was damaged. Its features will be computed again.")

    def _delete(self, path: Path) -> None:
        path.unlink()

    def has(self, keys: np.ndarray) -> np.ndarray:
        return self._index.find(keys)[1]

    def read(self, keys: np.ndarray) -> Iterator[memoryview]:
        """Raises KeyError for one that is not there. ArrayRecord checks each record against its hash."""
        index = self._index
        rows, found = index.find(keys)
        if not found.all():
            raise KeyError
        for key, (shard, number) in zip(keys.view("V16").tolist(), index.entries[rows].tolist(), strict=True):
            path, length = index.shards[shard]
            try:
                record = read_record(path, length, number)
                if not record.startswith(key):
                    raise ValueError("another record is in its place")
            except READ_ERRORS:
                self._discard(path)
                raise KeyError from None
            yield memoryview(record)[KEY.itemsize :]

    def discard_damaged(self, keys: np.ndarray) -> None:
        """Finds all of the bad shards that these keys lie in, so that one repair is enough."""
        self.refresh()
        for key in keys[:, None]:
            with contextlib.suppress(KeyError):
                next(self.read(key))
        self.refresh()

    def check_room(self, size: int) -> None:
        if size > (free := free_bytes(self.folder)):
            raise UserError(
                f"stored features need {size / 1e9:,.1f} GB more in {self.folder.parent}, "
                f"which has {free / 1e9:,.1f} GB to spare. {REMEDY}"
            )

    def take_turn(self, exits: contextlib.ExitStack) -> Iterator[None]:
        """Yields until this is the one writer, so that nothing is computed twice. `exits` ends the turn."""
        try:
            check_writable(self.folder)
        except UserError as error:
            raise UserError(f"{error} for stored features, with --config.run.feature_store=FOLDER") from None
        self._make_folder()
        lock = filelock.FileLock(self.folder / ".lock", thread_local=False)
        for tries in itertools.count():
            with contextlib.suppress(filelock.Timeout):
                exits.enter_context(lock.acquire(blocking=False))
                break
            if tries == _QUIET_TRIES:
                say(f"Waiting for other work that is storing features in {self.folder}.")
            time.sleep(_SECONDS_BETWEEN_TRIES)
            yield
        for left_by_a_kill in self.folder.glob("*.partial"):
            left_by_a_kill.unlink(missing_ok=True)
        self.refresh()

    def _make_folder(self) -> None:
        # Features show what the videos show, so a store that is made here is its owner's alone.
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(exist_ok=True)

    def write(self, records: Iterable[tuple[bytes, bytes]]) -> Generator[None]:
        """Yields after each key and value. If it is closed early or fails, it keeps what it has written."""
        records = iter(records)
        try:
            for first in records:
                yield from self._write_shard(itertools.chain([first], records))
        finally:
            self.refresh()

    def _write_shard(self, records: Iterator[tuple[bytes, bytes]]) -> Iterator[None]:
        self._make_folder()
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        writer, keys, size = create_shard(partial), bytearray(), 0
        deadline = time.monotonic() + _SHARD_SECONDS
        try:
            for key, value in records:
                with self._naming_a_full_disk(partial):
                    writer.write(key + value)
                keys += key
                size += len(value)
                yield
                if size >= _SHARD_BYTES or time.monotonic() > deadline:
                    break
        finally:
            with self._naming_a_full_disk(partial):
                writer.write(bytes(keys))
                writer.close()
            with contextlib.suppress(FileNotFoundError):  # The store was cleared. Reading will notice.
                partial.rename(partial.with_suffix(SHARD_SUFFIX))

    @contextlib.contextmanager
    def _naming_a_full_disk(self, partial: Path) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            partial.unlink(missing_ok=True)
            raise UserError(f"features cannot be written in {self.folder} ({error}). {REMEDY}") from None
