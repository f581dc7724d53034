"""What a video file holds, measured from its packets because headers are often wrong."""

from __future__ import annotations

import bisect
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from egoaco_jax.video.container import VideoError, reading
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.shapes import Shape, find_shapes
from egoaco_jax.video.splices import SPLICED_FORMATS, Splices
from egoaco_jax.video.timing import Timing, moment_of, nearest_tick
from egoaco_jax.video.track import Track

MAX_FPS = 480
MAX_HOURS = 100
MAX_ASPECT_RATIO = 16
_RATE_WHEN_UNKNOWN = 30.0
_HEADER_SLACK_SECONDS = 0.5
_BAD_OPENING_PACKETS = 1000  # After so many, no picture is expected.
_ROUNDING_SECONDS = 1e-6

_Ends = tuple[float, float, float]  # When the last picture starts and ends, and when all streams end.


@dataclasses.dataclass(frozen=True)
class VideoInfo:
    """Times are seconds from the container's start."""

    path: Path
    rate: float
    begin: float  # When the first picture appears.
    last: float  # When the last one does.
    end: float  # When that has been shown.
    promised_end: float | None  # The header's length, if the file stops well short of it.
    shapes: tuple[Shape, ...]
    transposed: bool
    flipped_axes: tuple[int, ...]  # Of the image after it is transposed.
    splices: Splices | None

    @property
    def is_irregular(self) -> bool:
        """Whether its clock jumps or skips lost bytes, or its picture changes its proportions."""
        is_broken = bool(self.splices and (self.splices.has_jumps or self.splices.holes))
        return is_broken or not all(shape.looks_like(self.shapes[0]) for shape in self.shapes)

    def open(self) -> Track:
        return Track(self.path, self.splices)

    def moment(self, tick: int, fps: float) -> float:
        return moment_of(tick, fps, self.rate)

    def shape_at(self, time: float) -> Shape:
        later = bisect.bisect_right(self.shapes, time + _ROUNDING_SECONDS, key=lambda shape: shape.since)
        return self.shapes[later - 1]

    def stored_size(self, shape: Shape, settings: FrameSettings) -> tuple[int, int]:
        """The height and width of such a picture when it is upright, with square pixels."""
        shape = self.shapes[0] if shape.looks_like(self.shapes[0]) else shape
        height, width = shape.height, shape.width * shape.pixel_aspect
        if max(shape.ratio, 1 / shape.ratio) > MAX_ASPECT_RATIO:
            raise VideoError(
                f"{self.path} is {width:.0f}×{height}; the limit is an aspect ratio of {MAX_ASPECT_RATIO}"
            )
        return settings.scaled_size(*((width, height) if self.transposed else (height, width)))

    def clip_size(self, span: range, settings: FrameSettings) -> tuple[int, int]:
        """That of the picture in the middle of these ticks."""
        middle = self.moment(span[len(span) // 2], settings.fps or self.rate)
        return self.stored_size(self.shape_at(middle), settings)

    def timing(self, fps: float | None) -> Timing:
        fps = fps or self.rate
        first = nearest_tick(self.begin, fps)
        return Timing(fps, range(first, max(first + 1, nearest_tick(self.end, fps))))

    def clamp_times(self, start: float | None, stop: float | None) -> tuple[float, float]:
        return start or 0.0, self.end if stop is None else min(stop, self.end)

    def require_until(self, stop: float | None) -> None:
        """Refuses a file that was cut off before `stop`, where None is the end."""
        if stop is not None and stop <= self.end:
            return
        if self.splices and self.splices.has_other_ending:
            raise VideoError(
                f"{self.path} goes on after {self.end:.1f} s with another kind of recording: "
                "use the files that were joined to make it"
            )
        if self.promised_end:
            raise VideoError(
                f"{self.path} stops after {self.end:.1f} s of {self.promised_end:.1f} s: "
                "it is an incomplete download or copy"
            )


def probe(path: Path) -> VideoInfo:
    with reading(path), contextlib.closing(Track(path)) as track:
        container, stream = track.container, track.stream
        rates = (stream.guessed_rate, stream.average_rate)
        rate = next((float(r) for r in rates if r and r <= MAX_FPS), _RATE_WHEN_UNKNOWN)
        if container.format.name in SPLICED_FORMATS:
            track.splices = Splices(path, rate)
        promised = (container.duration or 0) / av.time_base
        # Matroska counts its duration from zero, the others from the container's start.
        promised -= track.origin if track.is_matroska else 0
        opening, packets = itertools.tee(track.packets())
        frame, begin = _first_picture(track, opening)
        del opening  # Or it would keep every later packet.
        first = Shape(-math.inf, frame.height, frame.width, float(stream.sample_aspect_ratio or 1))
        shapes = find_shapes(track, packets, first, promised)
        if track.splices and track.splices.has_jumps:
            promised = 0.0
            last, end = (track.seconds(stamp) or 0.0 for stamp in track.splices.ending)
            any_end = end
        else:
            last, end, any_end = _find_end_near(track, rate, promised) or _read_to_end(path, rate)
    if end > MAX_HOURS * 3600:
        raise VideoError(f"{path} lasts {end / 3600:.1f} hours; the limit is {MAX_HOURS}")
    promised_end = promised if promised > any_end + _HEADER_SLACK_SECONDS else None
    info = VideoInfo(path, rate, begin, last, end, promised_end, shapes, *_orientation(frame), track.splices)
    for shape in shapes:
        info.stored_size(shape, FrameSettings())  # Refuses a sliver before any work.
    return info


def probe_once(path: Path) -> VideoInfo:
    """Remembers the last few files while they stay unchanged, since one file often gives many clips."""
    if not path.is_file():
        return probe(path)  # which says what is wrong
    state = path.stat()
    return _probe_version(path, (state.st_dev, state.st_ino, state.st_size, state.st_ctime_ns))


@functools.lru_cache(8)
def _probe_version(path: Path, version: tuple[int, ...]) -> VideoInfo:
    return probe(path)


def _first_picture(track: Track, packets: Iterator[av.Packet]) -> tuple[av.VideoFrame, float]:
    """A frame, and when the picture begins. That is at a bad first frame, so that its loss is not hidden."""
    bad_times = []
    keyed = itertools.dropwhile(lambda packet: not packet.is_keyframe, packets)
    for packet in itertools.chain(keyed, [None]):
        try:
            frames = track.stream.codec_context.decode(packet)
        except av.FFmpegError:
            frames = []
            bad_times.append(packet and packet.pts)
        if frames:
            begin = track.seconds(bad_times[0] if bad_times else frames[0].pts)
            return frames[0], max(0.0, begin or 0.0) if track.has_presentation_times else 0.0
        if len(bad_times) > _BAD_OPENING_PACKETS:
            break
    raise VideoError(f"{track.path} is damaged or has no picture: no frame can be decoded")


def _find_end_near(track: Track, rate: float, near: float) -> _Ends | None:
    with contextlib.suppress(av.FFmpegError):
        if near > 0:
            track.container.seek(int((track.origin + near - 1) * av.time_base))
            return _find_end(track, rate, is_from_start=False)
    return None


def _read_to_end(path: Path, rate: float) -> _Ends:
    with contextlib.closing(Track(path)) as track:
        return _find_end(track, rate, is_from_start=True) or (0, 0, 0)


def _find_end(track: Track, rate: float, is_from_start: bool) -> _Ends | None:
    """None if it finds no picture."""
    last = picture_end = any_end = 0.0
    with contextlib.suppress(av.FFmpegError):  # What can be read ends at the first error.
        for packet in track.container.demux():
            if not packet.size or packet.is_discard or packet.is_corrupt or not packet.time_base:
                continue
            is_picture = packet.stream is track.stream
            stamp = packet.pts if track.has_presentation_times else packet.dts
            length = float((packet.duration or 0) * packet.time_base) or 1 / rate
            if stamp is not None:
                packet_end = float(stamp * packet.time_base) - track.origin + length
            elif is_picture and not is_from_start:
                return None  # Packets without times have to be counted from the first.
            else:
                packet_end = picture_end + length
            any_end = max(any_end, packet_end)
            if is_picture:
                last, picture_end = max(last, packet_end - length), max(picture_end, packet_end)
    return (last, picture_end, any_end) if picture_end else None


def _orientation(frame: av.VideoFrame) -> tuple[bool, tuple[int, ...]]:
    """The display matrix moves pixel (x, y) to (ax + cy, bx + dy), which covers turns and mirrors."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    signs = (b, c) if transposed else (d, a)
    return transposed, tuple(axis for axis, sign in enumerate(signs) if sign < 0)
