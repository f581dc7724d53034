"""Shards in a bucket. Each is copied to this machine when it is first read, since a clip takes many reads."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import filelock
from tqdm import tqdm

from egoaco_jax.buckets import BucketPath
from egoaco_jax.console import say
from egoaco_jax.data.records import READ_ERRORS, Records, close_shards, read_record
from egoaco_jax.data.versions import has_size
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location, fetch, local_copy


class BucketRecords(Records):
    def __init__(
        self, folder: BucketPath, shards: Sequence[dict[str, Any]], locate: Callable[[], list[Location]]
    ) -> None:
        super().__init__([folder / s["file"] for s in shards], [s["records"] for s in shards], locate)
        self.folder = local_copy(folder)
        # By content, so that a copy serves every version that has it. Format 1 has only keys and names.
        self._copies = [self.folder / f"{s.get('content') or s['key'] + s['file']}.shard" for s in shards]
        self._sizes: list[int] = [s["bytes"] for s in shards]
        self._at_hand: set[int] = set()

    def bytes_to_copy(self) -> int:
        return sum(
            size for copy, size in zip(self._copies, self._sizes, strict=True) if not has_size(copy, size)
        )

    def forget(self, shard: int) -> None:
        self._at_hand.discard(shard)
        self._copies[shard].unlink(missing_ok=True)
        close_shards()

    def _read(self, shard: int, number: int) -> bytes:
        if shard not in self._at_hand:
            self._fetch(shard)
        try:
            return read_record(str(self._copies[shard]), self._lengths[shard], number)
        except READ_ERRORS:
            self.forget(shard)  # It may be only the copy that is damaged or gone.
            raise

    def _fetch(self, shard: int) -> None:
        copy, size = self._copies[shard], self._sizes[shard]
        copy.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(copy.with_suffix(".lock")):  # so that threads and workers copy it once
            if not has_size(copy, size):
                _check_room(copy.parent, size)
                try:
                    fetch(BucketPath(self._paths[shard]), copy)
                except FileNotFoundError:
                    raise ValueError("it is missing") from None
        self._at_hand.add(shard)


def announce_copies(records: Records) -> None:
    """For work that will read every shard. It is refused now if those cannot fit."""
    if isinstance(records, BucketRecords) and (size := records.bytes_to_copy()):
        _check_room(records.folder, size)
        say(f"Up to {tqdm.format_sizeof(size, 'B')} of frames will be copied to {records.folder}.")


def _check_room(folder: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        needed, left = (tqdm.format_sizeof(each, "B") for each in (size, free))
        raise UserError(
            f"copies of the dataset's shards need {needed} more in {folder}, which has {left}: point "
            "XDG_CACHE_HOME at a larger disk, or mount the bucket and give the dataset's path there"
        )
