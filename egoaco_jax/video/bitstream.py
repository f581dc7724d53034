"""What a compressed picture tells without being decoded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import av


class _Nal(NamedTuple):
    """How a codec types its network abstraction layer units, and where MP4 says how they are delimited."""

    shift: int
    mask: int
    slices: range
    sequence_header: int
    length_field: int


_NAL = {"h264": _Nal(0, 31, range(1, 6), 7, 4), "hevc": _Nal(1, 63, range(32), 33, 21)}
_START_CODE = b"\0\0\1"
# The bytes of a key frame that hold its size.
_SIZE_FIELDS = {
    "vp8": rb"\A.{6}(.{4})",
    "vp9": rb"\A.{4}(.{5})",
    "av1": rb"\A(.{12})",
    "mpeg1video": rb"\0\0\x01\xb3(.{4})",
    "mpeg2video": rb"\0\0\x01\xb3(.{4})",
    "mpeg4": rb"\0\0\x01\x20(.{10})",
    "mjpeg": rb"\xff[\xc0\xc2]\0.\x08(.{4})",
}
_HEADER_BYTES = 1 << 16


class Bitstream:
    def __init__(self, stream: av.VideoStream) -> None:
        self._codec = stream.codec_context.codec.canonical_name
        self._nal = _NAL.get(self._codec)
        setup = stream.codec_context.extradata or b""
        self._length_bytes = 0  # Units begin with a start code.
        if self._nal and setup[:1] == b"\1" and len(setup) > self._nal.length_field:
            self._length_bytes = (setup[self._nal.length_field] & 3) + 1

    def picture(self, packet: av.Packet) -> bytes:
        """The packet without the framing and headers that differ from one container to another."""
        if not self._nal:
            return bytes(packet)
        return b"".join(unit for kind, unit in self._units(bytes(packet)) if kind in self._nal.slices)

    def header(self, packet: av.Packet) -> bytes:
        """A part of a key frame that changes when the picture's size does, and seldom otherwise."""
        start = bytes(memoryview(packet)[:_HEADER_BYTES])
        if self._nal:
            return b"".join(unit for kind, unit in self._units(start) if kind == self._nal.sequence_header)
        match = self._codec in _SIZE_FIELDS and re.search(_SIZE_FIELDS[self._codec], start, re.DOTALL)
        return match[1] if match else b""

    def _units(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        assert self._nal
        for unit in self._by_length(data) if self._length_bytes else data.split(_START_CODE):
            if unit := unit.rstrip(b"\0"):
                yield unit[0] >> self._nal.shift & self._nal.mask, unit

    def _by_length(self, data: bytes) -> Iterator[bytes]:
        start = self._length_bytes
        while length := int.from_bytes(data[start - self._length_bytes : start], "big"):
            yield data[start : start + length]
            start += length + self._length_bytes
