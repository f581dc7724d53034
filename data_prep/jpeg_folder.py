"""Official frames, `frame_0000000001.jpg` onwards, in a tar or unpacked."""

from __future__ import annotations

import collections
import functools
import os
import re
import tarfile
import threading
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from egoaco_jax.video.container import VideoError

_FRAME = re.compile(r"(?:^|/)(?:([uv])/)?frame_(\d{10})\.jpg$")
_BLOCK = tarfile.BLOCKSIZE
_MAX_FRAME_BYTES = 32 << 20
_LOCKS: dict[Path, threading.Lock] = collections.defaultdict(threading.Lock)


class JpegFolder:
    """`part` is "" for RGB, and "u" or "v" for flow. Ticks count from 0, the files from 1."""

    def __init__(self, path: Path, part: str = "") -> None:
        self.path, self._part = path, part

    def last_number(self) -> int:
        if self.path.is_dir():
            folder = self.path / self._part
            matches = map(
                _FRAME.match, (entry.name for entry in os.scandir(folder)) if folder.is_dir() else ()
            )
            last = max((int(match[2]) for match in matches if match), default=0)
        else:
            last = int(self._members[:, 0].max(initial=0))
        if not last:
            raise VideoError(
                f"{self.path} holds no {Path(self._part, 'frame_0000000001.jpg')} or later frame"
            )
        return last

    def read(self, ticks: Sequence[int]) -> Iterator[bytes]:
        if self.path.is_dir():
            for tick in ticks:
                file = self.path / self._name(tick)
                if not file.is_file():
                    raise self._lacks(tick)
                yield file.read_bytes()
            return
        members = self._members
        places = np.searchsorted(members[:, 0], np.add(ticks, 1))
        with self.path.open("rb", buffering=0) as tar:
            for tick, place in zip(ticks, places, strict=True):
                if place == len(members) or members[place, 0] != tick + 1:
                    raise self._lacks(tick)
                _, offset, size = members[place].tolist()
                yield os.pread(tar.fileno(), min(size, _MAX_FRAME_BYTES), offset)

    def describe(self, tick: int) -> str:
        return f"{self._name(tick)} of {self.path}"

    def _name(self, tick: int) -> Path:
        return Path(self._part, f"frame_{tick + 1:010d}.jpg")

    def _lacks(self, tick: int) -> VideoError:
        return VideoError(f"{self.path} lacks {self._name(tick)}: it is an incomplete download")

    @functools.cached_property
    def _members(self) -> np.ndarray:
        status = self.path.stat()
        with _LOCKS[self.path]:  # Threads that share a tar wait for one scan of it.
            return _scan_tar(self.path, status.st_size, status.st_mtime_ns).get(self._part, np.empty((0, 3)))


@functools.lru_cache(16)
def _scan_tar(path: Path, size: int, modified: int) -> dict[str, np.ndarray]:
    """For each part, rows of frame number, offset and size, sorted. A tar lists its files in any order."""
    rows: dict[str, array[int]] = collections.defaultdict(lambda: array("q"))
    offset = 0
    with path.open("rb", buffering=0) as tar:
        # `tarfile` keeps an object for every member, and takes ten times as long over 200,000 of them.
        while any(header := os.pread(tar.fileno(), _BLOCK, offset)) and len(header) == _BLOCK:
            try:
                length = int(header[124:136].strip(b"\0 ") or b"0", 8)
            except ValueError:
                length = -1
            if length < 0:
                raise VideoError(f"{path} is damaged or is not an uncompressed tar")
            match = _FRAME.search(header[:100].split(b"\0")[0].decode("latin-1"))
            if match and header[156] in b"0\0":
                rows[match[1] or ""].extend((int(match[2]), offset + _BLOCK, length))
            offset += _BLOCK + -(-length // _BLOCK) * _BLOCK
    if len(header) < _BLOCK:
        raise VideoError(f"{path} is cut off after {size:,} bytes: it is an incomplete download")
    tables = {part: np.array(flat).reshape(-1, 3) for part, flat in rows.items()}
    return {part: table[np.argsort(table[:, 0])] for part, table in tables.items()}
