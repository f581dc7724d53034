"""Stored features in a bucket. A folder on this machine serves the reads, and shards are copied both ways."""

import contextlib
import functools
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from egoaco_jax import devices
from egoaco_jax.buckets import BucketPath
from egoaco_jax.console import progress, say
from egoaco_jax.files import Location, fetch, local_copy
from egoaco_jax.store.feature_shards import SHARD_SUFFIX, FeatureShards
from egoaco_jax.uploads import Uploads

_SECONDS_BETWEEN_YIELDS = 0.01  # The caller may look at signals only after a batch of them.


def open_shards(folder: Location) -> FeatureShards:
    return BucketShards(folder) if isinstance(folder, BucketPath) else FeatureShards(Path(folder))


class BucketShards(FeatureShards):
    """It asks the bucket only when features are missing here."""

    def __init__(self, bucket: BucketPath) -> None:
        self._bucket, self._uploads = bucket, Uploads()
        super().__init__(local_copy(bucket))
        self._settled = self._names()  # What was here before may have been deleted there on purpose.

    def _names(self) -> set[str]:
        return {path.name for path in self.folder.glob(f"*{SHARD_SUFFIX}")}

    def take_turn(self, exits: contextlib.ExitStack) -> Iterator[None]:
        yield from super().take_turn(exits)
        here = self._names() | {Path(path).name for path in self._damaged}
        there = {
            path: size
            for path, size in self._bucket.sizes().items()
            if path.parent == self._bucket and path.suffix == SHARD_SUFFIX
        }
        self._settled |= {path.name for path in there}
        wanted = {path: size for path, size in there.items() if path.name not in here}
        self.check_room(sum(wanted.values()))
        with progress("copying features", sum(wanted.values()), "B", unit_scale=True) as bar:
            for path, size in wanted.items():
                with contextlib.suppress(FileNotFoundError):  # The store is being cleared.
                    fetch(path, self.folder / path.name)
                bar.update(size)
                yield
        self.refresh()
        yield from self._finishing_uploads()  # of what another process on this machine has computed

    def write(self, records: Iterable[tuple[bytes, bytes]]) -> Generator[None]:
        yield from super().write(records)
        yield from self._finishing_uploads()

    def _write_shard(self, records: Iterator[tuple[bytes, bytes]]) -> Iterator[None]:
        yield from super()._write_shard(records)
        self._upload_new()

    def _upload_new(self) -> None:
        """Every host computes the same features, so one of them is enough."""
        for name in self._names() - self._settled if devices.is_leader() else ():
            self._settled.add(name)
            self._uploads.submit(name, functools.partial(self._upload, name))

    def _upload(self, name: str) -> None:
        try:
            (self._bucket / name).upload(self.folder / name)
        except OSError as error:
            say(f"warning: some features stay on this machine alone: {error}")

    def _finishing_uploads(self) -> Iterator[None]:
        self._upload_new()
        while not self._uploads.wait(_SECONDS_BETWEEN_YIELDS):
            yield

    def _delete(self, path: Path) -> None:
        super()._delete(path)
        (self._bucket / path.name).unlink()
