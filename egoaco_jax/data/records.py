"""ArrayRecord shards of JPEGs. Each record is a `tf.train.Example` with one feature, as TFDS expects."""

from __future__ import annotations

import bisect
import contextlib
import functools
import itertools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import simplejpeg
from array_record.python.array_record_module import ArrayRecordReader, ArrayRecordWriter

from egoaco_jax.files import Location

FEATURE = "jpeg"
MAX_OPEN_SHARDS = 64
READ_ERRORS = (RuntimeError, ValueError, IndexError)
_SEARCHES = 3  # A shard may move again while it is being looked for.
_JPEG_START = b"\xff\xd8\xff"


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header, length = bytearray([number << 3 | 2]), len(payload)
    while length > 0x7F:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + payload


def to_record(jpeg: bytes) -> bytes:
    """Example.features.feature[FEATURE].bytes_list.value, without the second that TFDS takes to import."""
    return _field(1, _field(1, _field(1, FEATURE.encode()) + _field(2, _field(1, _field(1, jpeg)))))


def from_record(record: bytes) -> memoryview:
    # The JPEG ends the record. No header before it holds its first bytes: they would be a length of 4 MB.
    return memoryview(record)[record.index(_JPEG_START) :]


def create_shard(path: Path) -> ArrayRecordWriter:
    return ArrayRecordWriter(str(path), "group_size:1,uncompressed,max_parallelism:1")


@functools.lru_cache(MAX_OPEN_SHARDS)
def _open_shard(path: str, length: int | None) -> tuple[ArrayRecordReader, threading.Lock]:
    """Shared by all datasets of a process. An evicted reader closes when its last user is done."""
    reader = ArrayRecordReader(
        path, "readahead_buffer_size:0,max_parallelism:0", file_reader_buffer_size=4096
    )
    if length is not None and reader.num_records() != length:  # A truncated file reads as an empty one.
        raise ValueError(f"it holds {reader.num_records()} of its {length} records")
    return reader, threading.Lock()


def close_shards() -> None:
    _open_shard.cache_clear()


def read_record(path: str, length: int | None, number: int) -> bytes:
    """Counts from the end if `number` is negative. Raises one of `READ_ERRORS` for a bad shard."""
    reader, lock = _open_shard(path, length)
    try:
        with lock:
            reader.seek(range(reader.num_records())[number])
            return reader.read()
    except READ_ERRORS:
        close_shards()  # A reader that has failed once fails for its good records too.
        raise


class Records:
    """The records of one stream, numbered across its shards. Safe to read from many threads."""

    def __init__(
        self,
        paths: Sequence[Location],
        lengths: Sequence[int],
        locate: Callable[[], list[Location]] | None = None,
    ) -> None:
        """`locate` gives the paths anew, when a shard is no longer where it was."""
        self._paths = [str(path) for path in paths]
        self._locate = locate or (lambda: list(paths))
        self._lengths = lengths
        self._starts = [0, *itertools.accumulate(lengths)]

    def __len__(self) -> int:
        return self._starts[-1]

    def path_of(self, number: int) -> str:
        return self._paths[bisect.bisect_right(self._starts, number) - 1]

    def shard_ranges(self) -> list[range]:
        return list(itertools.starmap(range, itertools.pairwise(self._starts)))

    def decode(self, number: int, colours: str, buffer: np.ndarray | None = None) -> np.ndarray:
        """uint8 [H, W, 4] for "RGBX" and [H, W, 1] for "GRAY", in the memory of `buffer` if it fits."""
        with contextlib.suppress(ValueError):  # It is larger than the buffer, or else fails again below.
            return simplejpeg.decode_jpeg(self.jpeg(number), colours, buffer=buffer)
        return simplejpeg.decode_jpeg(self.jpeg(number), colours)

    def jpeg(self, number: int) -> memoryview:
        """Raises one of `READ_ERRORS` if the shard is missing or damaged."""
        shard = bisect.bisect_right(self._starts, number) - 1
        place = shard, number - self._starts[shard]
        for _ in range(_SEARCHES):
            try:
                return from_record(self._read(*place))
            except READ_ERRORS:
                self._paths = [str(path) for path in self._locate()]
        return from_record(self._read(*place))

    def _read(self, shard: int, number: int) -> bytes:
        return read_record(self._paths[shard], self._lengths[shard], number)

    def forget(self, shard: int) -> None:
        """Makes the next read go to the shard itself, if reads go to a copy."""
