"""Where a video's picture changes its proportions, as when a phone is turned during a call."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import av
import numpy as np

from egoaco_jax.video.bitstream import Bitstream
from egoaco_jax.video.track import Track

_READ_WHOLE_BYTES = 32 << 20
_SAMPLES = 64
_SAME_RATIO = 0.02  # Streams that adapt their resolution round it differently each time.


class Shape(NamedTuple):
    """A picture's size in the file, before any rotation."""

    since: float
    height: int
    width: int
    pixel_aspect: float

    @property
    def ratio(self) -> float:
        return self.width * self.pixel_aspect / self.height

    def looks_like(self, other: Shape) -> bool:
        return math.isclose(self.ratio, other.ratio, rel_tol=_SAME_RATIO)


def find_shapes(track: Track, packets: Iterator[av.Packet], first: Shape, end: float) -> tuple[Shape, ...]:
    """`packets` are the track's from its start. A key frame is decoded only if its header is new."""
    shapes, bitstream = [first], Bitstream(track.stream)
    if track.splices and len(track.splices.headers) < 2:
        return (first,)
    own_aspect = float(track.stream.codec_context.sample_aspect_ratio or 1)
    with contextlib.suppress(av.FFmpegError):  # What can be read ends at the first error.
        keys = (packet for packet in packets if packet.is_keyframe)
        opening = next(keys, None)
        if opening is None or track.time(opening) is None:
            return (first,)
        known: dict[bytes, Shape | None] = {bitstream.header(opening): first}
        if not track.splices and track.path.stat().st_size > _READ_WHOLE_BYTES:
            if all(bitstream.header(key) in known for key in _some_key_frames(track, end)):
                return (first,)
            track.seek(0)
            keys = (packet for packet in track.packets() if packet.is_keyframe)
        for key in keys:
            header, time = bitstream.header(key), track.time(key)
            if header not in known:
                known[header] = _decode_shape(track, key)
            if (shape := known[header]) and time is not None:
                if own_aspect != first.pixel_aspect:  # The container overrules the codec.
                    shape = shape._replace(pixel_aspect=first.pixel_aspect)
                if shape[1:] != shapes[-1][1:]:
                    shapes.append(shape._replace(since=time))
    return tuple(shapes)


def _some_key_frames(track: Track, end: float) -> Iterator[av.Packet]:
    previous = 0.0
    track.seek(0)  # Matroska's index is read at the first seek.
    for time in np.linspace(0, end, _SAMPLES + 1)[1:].tolist():
        if track.has_key_frame(previous, time):
            previous = time
            track.seek(time)
            if key := next((packet for packet in track.packets() if packet.is_keyframe), None):
                yield key


def _decode_shape(track: Track, key: av.Packet) -> Shape | None:
    codec = av.CodecContext.create(track.stream.codec_context.name, "r")
    assert isinstance(codec, av.VideoCodecContext)
    codec.thread_count, codec.extradata = 1, track.stream.codec_context.extradata
    with contextlib.suppress(av.FFmpegError):
        for frame in codec.decode(key) + codec.decode(None):
            return Shape(0, frame.height, frame.width, float(codec.sample_aspect_ratio or 1))
    return None
