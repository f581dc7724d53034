"""The versions of a dataset that one folder holds, and how a reader keeps the one that it opened.

The latest lies in the folder itself. The work folder has the manifest and index of each, and the shards that
only earlier ones need. A shard's name depends on its place in a version, so it is found by its content.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import weakref
from pathlib import Path
from typing import Any, Generic, TypeVar

from egoaco_jax.buckets import BucketPath
from egoaco_jax.data.index import (
    CLIP_INDEX,
    TFDS_FEATURES,
    WORK_FOLDER,
    Damaged,
    Manifest,
    latest_manifest,
    parse_index,
    parse_manifest,
    read_manifest,
    shards_of,
)
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location, is_remote, read_or_empty

Folder = TypeVar("Folder", Path, BucketPath)


def archive_path(folder: Folder, fingerprint: str) -> Folder:
    """A version's manifest on the first line, and then its clip index."""
    return folder / WORK_FOLDER / f"version-{fingerprint}.jsonl"


def lease_path(folder: Folder, fingerprint: str | None) -> Folder:
    """What a version's readers lock. Those that find no such file lock one that every dataset has."""
    return folder / WORK_FOLDER / f"version-{fingerprint}.lock" if fingerprint else folder / TFDS_FEATURES


def staged_path(folder: Folder, name: str) -> Folder:
    """Where a file waits from just before the switch of versions until just after it."""
    return folder / WORK_FOLDER / f"next-{name}"


def spare_path(folder: Folder, content: str) -> Folder:
    """Where a shard lies while the latest version does not have it."""
    return folder / WORK_FOLDER / f"{content}.shard"


def latest_index(folder: Location, manifest: Manifest) -> dict[str, Any]:
    path = folder / CLIP_INDEX
    if manifest["format_version"] > 1:
        with contextlib.suppress(Damaged):
            return parse_index(read_or_empty(staged_path(folder, CLIP_INDEX)), manifest, path)
    return parse_index(read_or_empty(path), manifest, path)


def read_archive(folder: Location, fingerprint: str) -> tuple[Manifest, dict[str, Any]]:
    path = archive_path(folder, fingerprint)
    line, _, index = read_or_empty(path).partition(b"\n")
    manifest = parse_manifest(line, path)
    return manifest, parse_index(index, manifest, path)


def known_manifests(folder: Location) -> list[Manifest]:
    """All that can be read and that say what their shards hold, from the latest back."""
    manifests = []
    for path in (folder / WORK_FOLDER).glob(archive_path(folder, "*").name):
        with contextlib.suppress(Damaged, FileNotFoundError), path.open("rb") as file:
            manifests.append(parse_manifest(file.readline(), path))
    manifests.sort(key=lambda manifest: -manifest.get("serial", 0))
    if (latest := latest_manifest(folder)) and latest["format_version"] > 1:
        manifests.insert(0, latest)
    return manifests


class Places(Generic[Folder]):
    """Every path at which a shard may lie. A path is only ever used for one content."""

    def __init__(self, folder: Folder) -> None:
        self._folder: Folder = folder
        # One request tells all of a bucket's sizes.
        self._listed: dict[Any, int] | None = folder.sizes() if isinstance(folder, BucketPath) else None
        self.manifests = known_manifests(folder)
        self.names: dict[str, dict[str, None]] = {}  # Ordered sets, by content.
        for manifest in self.manifests:
            for shard in shards_of(manifest):
                self.names.setdefault(shard["content"], {})[shard["file"]] = None

    def find(self, content: str, size: int) -> Folder | None:
        paths: list[Any] = [spare_path(self._folder, content)]
        paths += [self._folder / name for name in self.names.get(content, ())]
        return next((path for path in paths if self._has(path, size)), None)

    def _has(self, path: Any, size: int) -> bool:
        return has_size(path, size) if self._listed is None else self._listed.get(path) == size


def has_size(path: Path, size: int) -> bool:
    try:
        return path.stat().st_size == size
    except FileNotFoundError:
        return False


class Version:
    """A manifest and its index. No `prepare` deletes their shards while this object lives."""

    def __init__(self, folder: Location, fingerprint: str | None = None) -> None:
        self._folder = folder
        try:
            if self._open_latest(fingerprint):
                return
        except Damaged:
            if not (fingerprint and archive_path(folder, fingerprint).is_file()):
                raise
        assert fingerprint
        self._hold(fingerprint)
        with contextlib.suppress(Damaged):
            self.manifest, self.index = read_archive(folder, fingerprint)
            if self._is_whole() or self._is_whole():  # A shard that is being moved can be missed once.
                return
        raise UserError(
            f"{folder} was prepared again, and no longer holds version {fingerprint}: "
            "prepare that version's table again, or start afresh on the new one"
        )

    def _open_latest(self, fingerprint: str | None) -> bool:
        manifest = read_manifest(self._folder)
        while fingerprint in (None, manifest["fingerprint"]):
            self.manifest = manifest
            self._hold(manifest["fingerprint"])
            try:
                self.index = latest_index(self._folder, manifest)
            except Damaged:
                if read_manifest(self._folder) == manifest:
                    raise
            # Only if it is still the latest were the lock in time and the index its own.
            if (manifest := read_manifest(self._folder)) == self.manifest:
                return True
        return False

    def _hold(self, fingerprint: str) -> None:
        """A shared lock, which needs no right to write, and which ends with the process however that ends."""
        if is_remote(self._folder):  # There, `prepare` keeps the version before the latest.
            return
        for path in (lease_path(self._folder, fingerprint), lease_path(self._folder, None)):
            with contextlib.suppress(OSError):  # Reading also works where there are no locks.
                descriptor = os.open(path, os.O_RDONLY)
                weakref.finalize(self, os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH)
                return

    def _is_whole(self) -> bool:
        places = Places(self._folder)
        return all(places.find(shard["content"], shard["bytes"]) for shard in shards_of(self.manifest))

    def locate(self, stream: str) -> list[Location]:
        """Where a stream's shards are now."""
        places, fingerprint = Places(self._folder), self.manifest["fingerprint"]
        # Format 1 did not say what its shards hold. `prepare` adds that before it moves any.
        manifest = next((m for m in places.manifests if m["fingerprint"] == fingerprint), self.manifest)
        return [
            places.find(shard.get("content", ""), shard["bytes"]) or self._folder / shard["file"]
            for shard in manifest["shards"][stream]
        ]
