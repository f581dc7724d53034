"""A video's compressed pictures, on a clock that starts with the container and never jumps."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import av

from egoaco_jax.video.container import VideoError, open_video
from egoaco_jax.video.splices import Splices, is_misguessed

_BLIND_SEEK_SECONDS = 20  # Without an index of key frames, a shorter gap is read through.
_MATROSKA_HEADER_BYTES = 256  # Ample for those of a block and a cluster.


class Track:
    """An open file. Times are seconds from the container's start."""

    def __init__(self, path: Path, splices: Splices | None = None) -> None:
        self.path, self.splices = path, splices
        self.container, self.stream = open_video(path)
        self.origin = (self.container.start_time or 0) / av.time_base
        self.is_matroska = "matroska" in self.container.format.name
        # AVI only numbers packets in decoding order, so there a frame is timed by when it comes out.
        self.has_presentation_times = self.container.format.name != "avi"
        self._time_base = float(self.stream.time_base or 0)
        self._from_position = 0

    def close(self) -> None:
        self.container.close()

    def seconds(self, stamp: int | None) -> float | None:
        return None if stamp is None else stamp * self._time_base - self.origin

    def time(self, packet: av.Packet) -> float | None:
        return self.seconds(packet.pts if self.has_presentation_times else packet.dts)

    def packets(self) -> Iterator[av.Packet]:
        """Those that hold data, in decoding order."""
        return (packet for packet in self._mended(self.container.demux(self.stream)) if packet.size)

    def decodable_packets(self) -> Iterator[av.Packet]:
        """Those from the next key frame on, since a recording or a seek may start before one."""
        every = (p for p in self._without_holes() if p.size) if self.is_matroska else self.packets()
        return itertools.dropwhile(lambda packet: not packet.is_keyframe, every)

    def seek(self, time: float) -> None:
        """Aims at the last key frame up to `time`. Demuxers may land later."""
        if not (self.splices and self.splices.key_times):
            self.container.seek(self._stamp(time), stream=self.stream)
            return
        key = bisect.bisect_right(self.splices.key_times, self._stamp(time)) - 1
        positions = self.splices.key_positions
        self._from_position = positions[key] if key > 0 else 0
        # The demuxer's first packets after a seek may be fragments, or have their neighbours' times.
        self.container.seek(positions[key - 1] if key > 1 else 0, unsupported_byte_offset=True)

    def has_key_frame(self, after: float, until: float) -> bool:
        """Whether a seek would save reading from one time to the other."""
        if not self._time_base:
            return False
        first, last = self._stamp(after), self._stamp(until)
        if self.splices:
            keys = self.splices.key_times
            return bisect.bisect_right(keys, last) > bisect.bisect_right(keys, first)
        index = self.stream.index_entries
        if len(index) == 0 or index[len(index) - 1].timestamp < first:
            return until - after > _BLIND_SEEK_SECONDS
        key = index.search_timestamp(last)
        return key >= 0 and index[key].timestamp > first

    def require_picture(self, time: float) -> None:
        for hole in self.splices.holes if self.splices else ():
            if hole.start <= self._stamp(time) < hole.stop:
                raise VideoError(f"{self.path} is damaged near {self.seconds(hole.start):.2f} s")

    def _stamp(self, time: float) -> int:
        return math.floor((time + self.origin) / self._time_base)

    def _mended(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        position = 0
        for packet in packets:
            position = packet.pos or position
            if position >= self._from_position:
                if self.splices and self.splices.has_jumps and packet.pts is not None:
                    packet.pts = None if is_misguessed(packet) else self.splices.mended(packet.pts, position)
                yield packet

    def _without_holes(self) -> Iterator[av.Packet]:
        """The Matroska demuxer steps over damage, which would pass for a pause but for the bytes lost."""
        explained, time = math.inf, math.inf
        for packet in self.container.demux():
            if packet.stream is self.stream:
                if packet.pos is not None and packet.pts is not None:
                    is_late = packet.pts - time > 2 * (packet.duration or 0)
                    if is_late and packet.pos > explained and not any(packet.iter_sidedata()):
                        raise VideoError(f"{self.path} is damaged near {time * self._time_base:.2f} s")
                    explained, time = packet.pos, packet.pts
                yield packet
            explained += packet.size + _MATROSKA_HEADER_BYTES
