"""Names footage by its compressed pictures, so that a copy is known under any name and in any container.

Datasets and exported models store these digests. Changing anything that goes into one makes them forget
their footage.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import av

from egoaco_jax.video.bitstream import Bitstream
from egoaco_jax.video.container import reading
from egoaco_jax.video.probe import VideoInfo
from egoaco_jax.video.track import Track

_OPENING = 2 << 20, 3000  # Bytes and packets. A short video is hashed whole.
_WINDOW = 1 << 20, 300  # Enough packets to reach a key frame of a still picture.
_SAMPLES = 16  # Or up to twice as many.
_SHORTEST_STEP = 0.50685  # Seconds. No multiple of it is a usual length, or the time of a usual key frame.
_REORDERING_SECONDS = 0.25


def identity(info: VideoInfo) -> str:
    digest = hashlib.sha256()
    with reading(info.path), contextlib.closing(info.open()) as track:
        for content in _contents(track, info.last):
            digest.update(content)
    return digest.hexdigest()[:16]


def _contents(track: Track, last: float) -> Iterator[bytes]:
    """The opening pictures, and one from each of some evenly spaced places."""
    bitstream, packets = Bitstream(track.stream), _readable(track)
    opening = list(_take(packets, bitstream, *_OPENING))
    yield from (picture for _, picture in opening)
    times = [time for packet, _ in opening if (time := track.time(packet)) is not None]
    if not times:
        yield from _some_bytes(track.path)  # A bare stream has no container to differ by.
        return
    zero, position = min(times), max(times)
    step = _SHORTEST_STEP * 2 ** math.floor(math.log2(max(1, (last - zero) / _SAMPLES / _SHORTEST_STEP)))
    for count in range(math.ceil((position - zero) / step), math.ceil((last - zero) / step)):
        start = zero + count * step
        if track.has_key_frame(position, start - _REORDERING_SECONDS):
            with contextlib.suppress(av.FFmpegError):
                track.seek(start - _REORDERING_SECONDS)
            packets = _readable(track)
        packets, ahead = itertools.tee(_from(track, packets, start))  # Reading on must equal seeking.
        window = _until(track, ahead, start + step / 2)
        # Containers round times differently, which may move a window by a frame but seldom its largest one.
        yield max((picture for _, picture in _take(window, bitstream, *_WINDOW)), key=len, default=b"")
        position = start + step / 2


def _readable(track: Track) -> Iterator[av.Packet]:
    with contextlib.suppress(av.FFmpegError):  # Damage matters only to the clips that show it.
        yield from track.packets()


def _from(track: Track, packets: Iterable[av.Packet], time: float) -> Iterator[av.Packet]:
    return itertools.dropwhile(lambda packet: (track.time(packet) or 0) < time, packets)


def _until(track: Track, packets: Iterable[av.Packet], time: float) -> Iterator[av.Packet]:
    return itertools.takewhile(lambda packet: (track.time(packet) or 0) < time, packets)


def _take(
    packets: Iterable[av.Packet], bitstream: Bitstream, size: int, count: int
) -> Iterator[tuple[av.Packet, bytes]]:
    for packet in itertools.islice(packets, count):
        picture = bitstream.picture(packet)
        yield packet, picture
        if (size := size - len(picture)) <= 0:
            return


def _some_bytes(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:
        yield from (os.pread(file.fileno(), 1 << 16, size * i // _SAMPLES) for i in range(_SAMPLES))
