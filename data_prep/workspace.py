"""The output folder. Every step is a rename, so a run that is killed anywhere can be taken up again.

While work goes on, shards lie in the work folder under their keys, each with a receipt. Publishing gives
them their TFDS names and writes the manifest last; a later run with other input takes them back.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from egoaco_jax.data import records
from egoaco_jax.data.index import (
    CLIP_INDEX,
    CONTACT_SHEET,
    MANIFEST,
    STREAMS,
    WORK_FOLDER,
    read_json,
    read_manifest,
)
from egoaco_jax.errors import UserError

_TFDS_FILES = ("dataset_info.json", "features.json")


class Converted(NamedTuple):
    """What became of a piece of a video."""

    video: str
    jpegs: dict[str, list[bytes]]
    error: str | None = None


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._work = folder / WORK_FOLDER
        self._pending = self._work / MANIFEST  # The manifest while shards are moving in or out.
        if folder.exists() and not folder.is_dir():
            raise UserError(f"--out {folder} is a file: give a new or empty folder")
        if self._work.is_dir() or not folder.exists():
            return
        if (folder / MANIFEST).exists():
            read_manifest(folder)  # A copy of a dataset may lack the work folder.
        elif any(not path.name.startswith(".") for path in folder.iterdir()):
            raise UserError(f"--out {folder} holds other files: give a new or empty folder")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps the other parts of a divided conversion out."""
        self._work.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self._work / "lock"):
            yield

    def published(self, recipe: str) -> dict[str, Any] | None:
        """The manifest, if the folder holds the whole dataset that `recipe` describes."""
        if not all((self.folder / name).is_file() for name in (MANIFEST, CLIP_INDEX, *_TFDS_FILES)):
            return None
        manifest = self._manifest()
        is_whole = manifest and all(
            _size(self.folder / s["file"]) == s["bytes"] for _, s in _shards(manifest)
        )
        return manifest if manifest and is_whole and manifest["recipe"] == recipe else None

    def _manifest(self) -> dict[str, Any] | None:
        """None if it is damaged. A newer format is an error, so that it is not overwritten."""
        try:
            read_json(self.folder / MANIFEST)
        except UserError:
            return None
        return read_manifest(self.folder)

    def unpublish(self) -> None:
        if self._manifest():
            (self.folder / MANIFEST).replace(self._pending)
        for name in (MANIFEST, CLIP_INDEX, CONTACT_SHEET, *_TFDS_FILES):
            (self.folder / name).unlink(missing_ok=True)
        if self._pending.exists():
            for stream, shard in _shards(read_json(self._pending)):
                with contextlib.suppress(FileNotFoundError):
                    (self.folder / Path(shard["file"]).name).replace(self._shard_path(shard["key"], stream))
            self._pending.unlink()

    def receipt(self, key: str) -> dict[str, Any] | None:
        """What a finished shard holds: records and bytes by stream, records by video, errors, a hash."""
        try:
            receipt = read_json(self._work / f"{key}.json")
        except UserError:
            return None
        sizes = receipt["bytes"].items()
        return receipt if all(_size(self._shard_path(key, s)) == size for s, size in sizes) else None

    def write_shard(self, key: str, pieces: Iterable[Converted]) -> None:
        for leftover in self._work.glob(f"{key}.*.partial"):
            leftover.unlink(missing_ok=True)
        partial = {stream: self._partial(self._shard_path(key, stream)) for stream in STREAMS}
        writers: dict[str, Any] = {}
        counts: dict[str, dict[str, int]] = {stream: {} for stream in STREAMS}
        hashes = {stream: hashlib.sha256() for stream in STREAMS}
        errors: dict[str, str] = {}
        try:
            for video, jpegs, error in pieces:
                if error:
                    errors.setdefault(video, error)
                for stream in filter(jpegs.get, STREAMS):
                    if stream not in writers:
                        writers[stream] = records.create_shard(partial[stream])
                    for jpeg in jpegs[stream]:
                        writers[stream].write(records.to_record(jpeg))
                        hashes[stream].update(jpeg)
                    counts[stream][video] = counts[stream].get(video, 0) + len(jpegs[stream])
            for stream, writer in writers.items():
                writer.close()
                _commit(partial[stream], self._shard_path(key, stream))
        except RuntimeError as error:  # How ArrayRecord reports a full disk.
            raise UserError(f"cannot write to {self.folder} ({error}). Finished shards are kept") from None
        sizes = {stream: _size(self._shard_path(key, stream)) for stream in writers}
        content = [stream_hash.hexdigest() for stream_hash in hashes.values()]
        receipt = {"counts": counts, "bytes": sizes, "errors": errors, "content": content}
        self._write_json(self._work / f"{key}.json", receipt)

    def publish(self, manifest: dict[str, Any], clip_index: dict[str, Any]) -> None:
        self._write_json(self._pending, manifest)
        for stream, shard in _shards(manifest):
            self._shard_path(shard["key"], stream).replace(self.folder / shard["file"])
        current = {shard["file"] for _, shard in _shards(manifest)}
        for path in self.folder.glob("egoaco_*-*.array_record-*-of-*"):
            if path.name not in current:
                path.unlink()
        kept = {f"{shard['key']}.json" for _, shard in _shards(manifest)} | {MANIFEST, "lock"}
        for path in self._work.iterdir():
            if path.name not in kept:
                path.unlink(missing_ok=True)
        self._write_json(self.folder / CLIP_INDEX, clip_index)
        _write_tfds_metadata(self.folder, manifest)
        self._pending.replace(self.folder / MANIFEST)

    def _shard_path(self, key: str, stream: str) -> Path:
        return self._work / Path(f"{key}.{stream}").name

    def _partial(self, path: Path) -> Path:
        return self._work / f"{path.name}.{uuid.uuid4().hex}.partial"

    def _write_json(self, path: Path, value: Any) -> None:
        partial = self._partial(path)
        partial.write_text(json.dumps(value, separators=(",", ":")))
        _commit(partial, path)


def shard_file_name(name: str, fingerprint: str, stream: str, number: int, total: int) -> str:
    """TFDS's pattern. With the fingerprint in it, a running reader never meets another dataset's shard."""
    return f"egoaco_{name}_{fingerprint[:8]}-{stream}.array_record-{number:05d}-of-{total:05d}"


def _shards(manifest: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    return [(stream, shard) for stream in STREAMS for shard in manifest["shards"][stream]]


def _size(path: Path) -> int | None:
    return path.stat().st_size if path.is_file() else None


def _commit(partial: Path, path: Path) -> None:
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.replace(path)


def _write_tfds_metadata(folder: Path, manifest: dict[str, Any]) -> None:
    import tensorflow_datasets as tfds  # Slow to import, and needed only here.

    splits = [
        tfds.core.SplitInfo(stream, [s["records"] for s in shards], sum(s["bytes"] for s in shards))
        for stream, shards in manifest["shards"].items()
        if shards
    ]
    tfds.folder_dataset.write_metadata(
        data_dir=folder,
        features=tfds.features.FeaturesDict(
            {records.FEATURE: tfds.features.Tensor(shape=(), dtype=np.bytes_)}
        ),
        split_infos=splits,
        version="1.0.0",
        check_data=False,
        description=f"JPEG frames of first-person video. {CLIP_INDEX} gives each clip's label and records.",
    )
