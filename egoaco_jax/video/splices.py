"""Mends the clock of an MPEG transport or program stream, which may jump where recordings were joined.

These formats have no index, and nothing but a pass over all their packets shows a jump.
"""

from __future__ import annotations

import bisect
import collections
import contextlib
import dataclasses
import math
import os
from array import array
from pathlib import Path
from typing import NamedTuple

import av

from egoaco_jax.video.bitstream import Bitstream
from egoaco_jax.video.container import open_video

SPLICED_FORMATS = ("mpegts", "mpeg")
_TICKS = 90_000  # A second, in both formats.
# As in the ffmpeg command: a shorter step forward is a pause, and a shorter one back is jitter.
_JUMP_FORWARD, _JUMP_BACK = 10 * _TICKS, _TICKS // 10
_HOLE = _TICKS // 2
_BLANK = bytes(512)
_VIDEO_PACKET = b"\0\0\1\xe0"


@dataclasses.dataclass
class _Run:
    """Packets on one clock."""

    position: int
    floor: float = -math.inf  # Pictures are stored out of order, and one below this is the previous run's.
    step: int | None = None  # How far the decoding times jumped, if in the middle of a group of pictures.
    first: float = math.inf
    last: float = -math.inf
    end: float = -math.inf
    untimed: int = 0  # The length of closing pictures whose times are unknown.
    offset: int = 0

    def add(self, pts: int, length: int) -> None:
        self.first, self.last = min(self.first, pts), max(self.last, pts)
        self.end = max(self.end, pts + length)


class Hole(NamedTuple):
    """Presentation times between which the file's bytes are lost."""

    start: int
    stop: int


class Splices:
    """Where the clock jumps, and where key frames and holes are on the mended one."""

    def __init__(self, path: Path, rate: float) -> None:
        self._runs = [_Run(0)]
        self.key_times, self.key_positions = array("q"), array("q")
        self.headers: set[bytes] = set()
        self.has_other_ending = False  # A recording follows that FFmpeg takes for another channel.
        gaps = self._scan(path, round(_TICKS / rate))
        for before, run in zip(self._runs, self._runs[1:], strict=False):
            jump = int(run.first - before.end) - before.untimed if run.step is None else run.step
            run.offset = before.offset - jump
        self.key_times = array("q", map(self.mended, self.key_times, self.key_positions))
        self.holes = [Hole(*(self.mended(time, position) for time in gap)) for gap, position in gaps]

    @property
    def has_jumps(self) -> bool:
        return len(self._runs) > 1

    @property
    def ending(self) -> tuple[int, int]:
        """When the last picture starts and ends."""
        run = max(self._runs, key=lambda run: run.end + run.offset)
        return int(run.last) + run.offset, int(run.end) + run.offset

    def mended(self, pts: int, position: int) -> int:
        return pts + self._run(pts, position).offset

    def _run(self, pts: int, position: int) -> _Run:
        index = bisect.bisect_right(self._runs, position, key=lambda run: run.position) - 1
        return self._runs[index - (pts < self._runs[index].floor)]

    def _scan(self, path: Path, period: int) -> list[tuple[Hole, int]]:
        container, stream = open_video(path)
        bitstream, gaps = Bitstream(stream), []
        position, due, sound = 0, None, 0
        is_transport = container.format.name == "mpegts"
        # The demuxer flags lost packets a little before the place.
        flags: collections.deque[bool] = collections.deque(maxlen=3)
        with container, contextlib.suppress(av.FFmpegError):
            for packet in container.demux(stream, *container.streams.audio[:1]):
                pts, dts, length = packet.pts, packet.dts, packet.duration or 0
                if packet.stream is not stream:
                    sound += length
                    continue
                length = length if 4 * length > period else period  # Some give their clock's resolution.
                flags.append(packet.is_corrupt)
                previous, position = position, packet.pos or position
                if pts is None:
                    continue
                if due is not None and dts is not None and position > previous:
                    is_broken = any(flags) and not packet.is_keyframe
                    if dts - due > _HOLE and (is_broken or _is_blank(path, (previous + position) // 2)):
                        gaps.append((Hole(int(self._runs[-1].end), pts), position))
                    else:
                        self._note_jump(position, pts, dts - due, packet.is_keyframe, sound)
                due, sound = due if dts is None else dts + length, 0
                if is_misguessed(packet):
                    self._runs[-1].untimed += length
                    continue
                self._run(pts, position).add(pts, length)
                if packet.is_keyframe:
                    self.headers.add(bitstream.header(packet))
                    if position > previous:
                        self.key_times.append(pts)
                        self.key_positions.append(position)
        self.has_other_ending = is_transport and _has_video_after(path, position)
        return gaps

    def _note_jump(self, position: int, pts: int, step: int, is_keyframe: bool, sound: int) -> None:
        """`step` is how late the packet's decoding time is, and `sound` how much was heard meanwhile."""
        end = self._runs[-1].end
        abrupt = None if is_keyframe or -_JUMP_BACK <= step <= _JUMP_FORWARD else step
        if step < -_JUMP_BACK:
            self._runs.append(_Run(position, step=abrupt))
        elif pts - end > max(_JUMP_FORWARD, 2 * sound):  # If the sound goes on, it is a pause.
            self._runs.append(_Run(position, (end + pts) / 2, abrupt))


def is_misguessed(packet: av.Packet) -> bool:
    """FFmpeg times an unstamped picture by the ones after it, which may be on the far side of a jump."""
    if packet.pos is not None or packet.pts is None or packet.dts is None:
        return False
    return not 0 <= packet.pts - packet.dts <= _JUMP_FORWARD


def _is_blank(path: Path, position: int) -> bool:
    return _read(path, position, len(_BLANK)) == _BLANK


def _has_video_after(path: Path, position: int) -> bool:
    size = path.stat().st_size
    return position < 0.95 * size and _VIDEO_PACKET in _read(path, (position + size) // 2, 1 << 20)


def _read(path: Path, position: int, count: int) -> bytes:
    with path.open("rb") as file:
        return os.pread(file.fileno(), count, position)
