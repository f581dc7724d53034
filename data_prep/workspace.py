"""The output folder while work goes on. Nothing here touches the dataset that it may already hold.

A finished shard lies in the work folder under the hash of its content. A receipt, named by the shard's key,
says so. Every step is a rename, so a run that is killed anywhere can be taken up again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from egoaco_jax.data import records
from egoaco_jax.data.index import SHARD_NAME, STREAMS, WORK_FOLDER, latest_manifest, sealed, unsealed
from egoaco_jax.data.versions import Places, has_size, spare_path
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location, nearest_existing, read_or_empty

# Of a finished shard: records by stream and video, bytes by stream, errors, and a hash of each stream.
Receipt = dict[str, Any]


class Converted(NamedTuple):
    """What became of a piece of a video."""

    video: str
    jpegs: dict[str, list[bytes]]
    error: str | None = None


def content_of(receipt: Receipt, stream: str) -> str:
    return receipt["content"][STREAMS.index(stream)][:24]


def refuse_other_files(folder: Location) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--out {folder} is a file: give a new or empty folder")
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    # A copy of a dataset may lack the work folder.
    is_ours = WORK_FOLDER in names or any(map(SHARD_NAME.fullmatch, names)) or latest_manifest(folder)
    if not is_ours and any(not name.startswith(".") for name in names):
        raise UserError(f"--out {folder} holds other files: give a new or empty folder")


class Workspace:
    def __init__(self, folder: Path) -> None:
        refuse_other_files(folder)
        self.folder, self.work = folder, folder / WORK_FOLDER

    def write_fault(self) -> str | None:
        """Why nothing can be written here, if that is so."""
        try:
            for folder in (self.folder, self.work):
                tempfile.TemporaryFile(dir=nearest_existing(folder)).close()
        except OSError as error:
            return error.strerror
        return None

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(
                f"cannot write to {self.folder} ({error.strerror or error}). Finished work is kept: "
                "see that the disk has room, and run this command again"
            ) from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps the other parts of a divided conversion out."""
        with self.writing():
            self.work.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(self.work / "lock"):
                yield

    def receipt_path(self, key: str) -> Path:
        return self.work / f"{key}.json"

    def receipt(self, key: str) -> Receipt | None:
        try:
            receipt = unsealed(read_or_empty(self.receipt_path(key)))
        except ValueError:
            return None
        return receipt if receipt.keys() == {"counts", "bytes", "errors", "content"} else None

    def finished(self, keys: Iterable[str]) -> dict[str, Receipt]:
        """The receipts of those shards whose files are there."""
        places = Places(self.folder)

        def is_there(key: str, receipt: Receipt, stream: str) -> bool:
            content, size = content_of(receipt, stream), receipt["bytes"][stream]
            if has_size(by_key := self.work / f"{key}.{stream}", size):  # Format 1's unfinished work.
                by_key.replace(spare_path(self.folder, content))
            return places.find(content, size) is not None

        return {
            key: receipt
            for key in keys
            if (receipt := self.receipt(key)) and all(is_there(key, receipt, s) for s in receipt["bytes"])
        }

    def write_shard(self, key: str, pieces: Iterable[Converted]) -> None:
        for leftover in self.work.glob(f"{key}.*.partial"):
            leftover.unlink(missing_ok=True)
        with self.writing(), self.partial(key) as rgb, self.partial(key) as flow:
            partial = {"rgb": rgb, "flow": flow}
            try:
                receipt = _write_records(partial, pieces)
            except RuntimeError as error:  # How ArrayRecord reports a full disk.
                raise OSError(str(error)) from None
            for stream in receipt["bytes"]:
                commit(partial[stream], spare_path(self.folder, content_of(receipt, stream)))
            self.write(self.receipt_path(key), sealed(receipt))

    @contextlib.contextmanager
    def partial(self, name: str) -> Iterator[Path]:
        path = self.work / f"{name}.{uuid.uuid4().hex}.partial"
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    def write(self, path: Path, content: bytes) -> None:
        with self.partial(path.name) as partial:
            partial.write_bytes(content)
            commit(partial, path)


def _write_records(paths: dict[str, Path], pieces: Iterable[Converted]) -> Receipt:
    writers: dict[str, Any] = {}
    counts: dict[str, dict[str, int]] = {stream: {} for stream in STREAMS}
    hashes = {stream: hashlib.sha256() for stream in STREAMS}
    errors: dict[str, str] = {}
    with contextlib.ExitStack() as open_files:
        for video, jpegs, error in pieces:
            if error:
                errors.setdefault(video, error)
            for stream in filter(jpegs.get, STREAMS):
                if stream not in writers:
                    writers[stream] = records.create_shard(paths[stream])
                    open_files.callback(writers[stream].close)
                for jpeg in jpegs[stream]:
                    writers[stream].write(records.to_record(jpeg))
                    hashes[stream].update(jpeg)
                counts[stream][video] = counts[stream].get(video, 0) + len(jpegs[stream])
    sizes = {stream: paths[stream].stat().st_size for stream in writers}
    content = [stream_hash.hexdigest() for stream_hash in hashes.values()]
    return {"counts": counts, "bytes": sizes, "errors": errors, "content": content}


def commit(partial: Path, path: Path) -> None:
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.replace(path)
