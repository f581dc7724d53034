"""What a video file holds, measured from its packets because headers are often wrong."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from egoaco_jax.errors import UserError
from egoaco_jax.video.timing import Timing, nearest_tick

MAX_FPS = 480
MAX_HOURS = 100
MAX_ASPECT_RATIO = 16
_RATE_WHEN_UNKNOWN = 30.0
_HEADER_SLACK_SECONDS = 0.5
_MATROSKA_HEADER_BYTES = 256  # Ample for those of a block and a cluster.
# A title that is not UTF-8 must not stop a video from opening. From version 19, PyAV sees to that itself.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class VideoError(UserError):
    """A video that is damaged, incomplete or has no picture."""


@dataclasses.dataclass(frozen=True)
class VideoInfo:
    """Times are seconds from the container's start."""

    path: Path
    rate: float
    begin: float  # When the first picture appears.
    last: float  # When the last one does.
    end: float  # When that has been shown.
    promised_end: float | None  # The header's length, if the file stops well short of it.
    height: float  # As displayed: after rotation, with square pixels.
    width: float
    transposed: bool
    flipped_axes: tuple[int, ...]  # Of the image after it is transposed.

    def timing(self, fps: float | None) -> Timing:
        fps = fps or self.rate
        first = nearest_tick(self.begin, fps)
        return Timing(fps, range(first, max(first + 1, nearest_tick(self.end, fps))))

    def clamp_times(self, start: float | None, stop: float | None) -> tuple[float, float]:
        return start or 0.0, self.end if stop is None else min(stop, self.end)

    def require_until(self, stop: float | None) -> None:
        """Refuses a file that was cut off before `stop`, where None is the end."""
        if self.promised_end and (stop is None or stop > self.end):
            raise VideoError(
                f"{self.path} stops after {self.end:.1f} s of {self.promised_end:.1f} s: "
                "it is an incomplete download or copy"
            )


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reports FFmpeg's errors as faults of the video."""
    try:
        yield
    except av.FFmpegError as error:
        raise VideoError(f"{path} is damaged or is not a video ({error.strerror})") from None


def open_video(path: Path) -> tuple[InputContainer, av.VideoStream]:
    if not path.is_file():
        raise VideoError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    # The whitelist keeps a playlist that poses as a video from reaching the network.
    container = av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}, **_ANY_METADATA)
    streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not streams or streams[0].codec_context is None:
        container.close()
        reason = "its video codec is unknown" if streams else "there is no video stream"
        raise VideoError(f"{path} has no picture: {reason}")
    best = container.streams.best("video")
    stream = next((s for s in streams if s is best), streams[0])
    stream.codec_context.thread_count = 1
    return container, stream


def packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """A stream's packets from its next key frame on, since a recording or a seek may start before one."""
    every = _without_holes(container, stream) if _is_matroska(container) else container.demux(stream)
    return itertools.dropwhile(lambda packet: not packet.is_keyframe, every)


def _without_holes(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """The Matroska demuxer steps over damage, which would pass for a pause but for the bytes lost."""
    explained, time = math.inf, math.inf
    for packet in container.demux():
        if packet.stream is stream:
            if packet.pos is not None and packet.pts is not None:
                is_late = packet.pts - time > 2 * (packet.duration or 0)
                if is_late and packet.pos > explained and not any(packet.iter_sidedata()):
                    name = container.name.removeprefix("file:")
                    raise VideoError(f"{name} is damaged near {float(time * packet.time_base):.2f} s")
                explained, time = packet.pos, packet.pts
            yield packet
        explained += packet.size + _MATROSKA_HEADER_BYTES


def _is_matroska(container: InputContainer) -> bool:
    return "matroska" in container.format.name


def origin(container: InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


def has_presentation_times(container: InputContainer) -> bool:
    """AVI only numbers packets in decoding order, so there a frame is timed by when it comes out."""
    return container.format.name != "avi"


def probe(path: Path) -> VideoInfo:
    with reading(path):
        container, stream = open_video(path)
        with container:
            rates = (stream.guessed_rate, stream.average_rate)
            rate = next((float(r) for r in rates if r and r <= MAX_FPS), _RATE_WHEN_UNKNOWN)
            frame = next((frame for packet in packets(container, stream) for frame in packet.decode()), None)
            if frame is None:
                raise VideoError(f"{path} has no picture: no frame can be decoded")
            begin = 0.0 if frame.pts is None else max(0.0, frame.time - origin(container))
            if not has_presentation_times(container):
                begin = 0.0
            height, width = float(frame.height), frame.width * float(stream.sample_aspect_ratio or 1)
            promised = (container.duration or 0) / av.time_base
            # Matroska counts its duration from zero, the others from the container's start.
            promised -= origin(container) if _is_matroska(container) else 0
        last, end, any_end = _find_end(path, rate, near=promised) or _find_end(path, rate) or (0, 0, 0)
    if end > MAX_HOURS * 3600 or max(height / width, width / height) > MAX_ASPECT_RATIO:
        raise VideoError(
            f"{path} lasts {end / 3600:.1f} hours at {width:.0f}×{height:.0f}; the limits are "
            f"{MAX_HOURS} hours and an aspect ratio of {MAX_ASPECT_RATIO}"
        )
    transposed, flipped_axes = _orientation(frame)
    if transposed:
        height, width = width, height
    promised_end = promised if promised > any_end + _HEADER_SLACK_SECONDS else None
    return VideoInfo(path, rate, begin, last, end, promised_end, height, width, transposed, flipped_axes)


def _find_end(path: Path, rate: float, near: float = 0.0) -> tuple[float, float, float] | None:
    """When the last picture starts and ends, and when all streams end. None if it finds no picture."""
    container, stream = open_video(path)
    last = picture_end = any_end = 0.0
    with container, contextlib.suppress(av.FFmpegError):  # What can be read ends at the first error.
        zero = origin(container)
        if near > 0:
            container.seek(int((zero + near - 1) * av.time_base))
        for packet in container.demux():
            if not packet.size or packet.is_discard or packet.is_corrupt or not packet.time_base:
                continue
            is_picture = packet.stream is stream
            stamp = packet.pts if has_presentation_times(container) else packet.dts
            length = float((packet.duration or 0) * packet.time_base) or 1 / rate
            if stamp is not None:
                packet_end = float(stamp * packet.time_base) - zero + length
            elif near > 0 and is_picture:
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
    a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5].tolist()
    transposed = abs(b) > abs(a)
    signs = (b, c) if transposed else (d, a)
    return transposed, tuple(axis for axis, sign in enumerate(signs) if sign < 0)
