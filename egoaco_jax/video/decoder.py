"""Finds the picture that a video shows at a tick, decoding as little as it can."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import av
import numpy as np

from egoaco_jax.cores import fitting_workers
from egoaco_jax.video.container import VideoError, reading
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.picture import Painter
from egoaco_jax.video.probe import VideoInfo
from egoaco_jax.video.skipping import Skipper

MAX_BAD_FRAMES = 3  # In a row. The picture before them stays on screen; more are a hole.
_REORDERED_FRAMES = 4
_MOST_THREADS = 16  # As in FFmpeg, whose own count overlooks a container's limits.
_PIXELS_A_THREAD = 200_000  # For fewer, handing a frame over costs about as much as decoding it.
_THREAD_BYTES = 32 << 20  # Two pictures at 4K.


def decoding_threads(info: VideoInfo) -> int:
    """For a video that has the job's cores to itself."""
    worthwhile = max(1, info.shapes[0].height * info.shapes[0].width // _PIXELS_A_THREAD)
    return min(fitting_workers(_THREAD_BYTES), worthwhile, _MOST_THREADS)


class _Timed(NamedTuple):
    time: float
    frame: av.VideoFrame


class _BadFrameAmongThreads(Exception):
    """Threads report a bad frame late, and what they make of the next ones depends on their number."""


class Decoder:
    """Rising ticks go on decoding, and jump where a key frame saves work. For one thread at a time."""

    def __init__(self, info: VideoInfo, settings: FrameSettings, threads: int = 1) -> None:
        self._info = info
        self._threads = threads
        self._fps = info.timing(settings.fps).fps
        self._painter = Painter(info, settings)
        self._drawn: tuple[av.VideoFrame, np.ndarray] | None = None
        self._frames: Iterator[_Timed]
        self._may_skip = True
        with reading(info.path):
            self._open()

    def close(self) -> None:
        self._frames = iter(())  # The generator refers to this object, and would keep its frames alive.
        self._track.close()

    def image(self, tick: int, coming: Sequence[int] = ()) -> np.ndarray:
        """Upright RGB, uint8 [H, W, 3]. Ticks that show the same picture return the same array.

        Decoding runs ahead, and can skip more if it knows the ticks that are `coming` next.
        """
        self._wanted = [
            self._info.moment(each, self._fps) for each in sorted({tick, *coming}) if each >= tick
        ]
        time = self._wanted[0]
        with reading(self._info.path):
            self._track.require_picture(time)
            try:
                shown = self._frame_at(time)
            except _BadFrameAmongThreads:
                self._threads = 1
                self._reopen()
                shown = self._frame_at(time)
            if self._drawn is None or self._drawn[0] is not shown.frame:
                self._drawn = shown.frame, self._painter.draw(shown.frame, shown.time)
        return self._drawn[1]

    def _reopen(self) -> None:
        self.close()
        self._open()

    def _open(self) -> None:
        self._track = self._info.open()
        self._track.stream.codec_context.thread_count = self._threads
        self._track.stream.codec_context.thread_type = "AUTO"
        self._restart(after_seek=False)

    def _restart(self, after_seek: bool) -> None:
        self._frames = self._decode(after_seek)
        self._shown: _Timed | None = None
        self._next: _Timed | None = None
        self._fed = -math.inf  # When the last packet given to the codec is due.
        self._skipper = Skipper(1 / self._info.rate)

    def _frame_at(self, time: float) -> _Timed:
        if self._should_seek(time):
            self._seek(time)
        if self._shown is None:
            self._shown, self._next = next(self._frames, None), next(self._frames, None)
        while self._next is not None and self._next.time <= time:
            self._shown, self._next = self._next, next(self._frames, None)
        if self._shown is not None and self._skipper.has_lost(self._shown.time, time):
            self._may_skip = False  # The rate varies, and a skipped frame stays on screen until `time`.
            self._seek(time)
            return self._frame_at(time)
        if self._shown is None or (self._next is None and self._ended_early(self._shown, time)):
            raise VideoError(f"{self._info.path} is damaged: it has no picture at {time:.2f} s")
        return self._shown

    def _ended_early(self, last: _Timed, time: float) -> bool:
        return min(time, self._info.last) > last.time + _REORDERED_FRAMES / self._info.rate

    def _should_seek(self, time: float) -> bool:
        if self._shown is not None and time < self._shown.time:
            return self._shown.time > self._info.begin
        position = self._info.begin if self._shown is None else (self._next or self._shown).time
        position = max(position, self._fed)  # A key frame that is being decoded needs no seek.
        # The index may hold decoding times, which run a few frames ahead of display.
        before = time - _REORDERED_FRAMES / self._info.rate
        return before > position and self._track.has_key_frame(position, before)

    def _seek(self, time: float) -> None:
        """Demuxers may land late, so this backs off until the first frame is no later than `time`."""
        margin = 0.0
        while time - margin > self._info.begin:
            try:
                self._track.seek(time - margin)
                self._restart(after_seek=True)
                first = next(self._frames, None)
            except av.FFmpegError:
                first = None
            if first is not None and first.time <= time:
                self._shown, self._next = first, next(self._frames, None)
                return
            margin = max(0.5, 4 * margin)
        self._reopen()

    def _decode(self, after_seek: bool) -> Iterator[_Timed]:
        track, period = self._track, 1 / self._info.rate
        codec, by_pts = track.stream.codec_context, track.has_presentation_times
        time = math.inf if after_seek else -period  # An untimed frame follows the one before it.
        delay = 0 if by_pts else codec.reorder_depth * period
        key_time = None if after_seek else -math.inf
        latest = -math.inf  # Of the frames that should come out.
        bad = blank = 0  # Since the last good frame: the packets that failed, and all from the first of them.
        for packet in itertools.chain(track.decodable_packets(), [None]):
            due = track.seconds(packet.pts) if packet and by_pts else None
            if key_time is None:
                key_time = -math.inf if due is None else due
            if due is not None and due < key_time:
                continue  # In an open group of pictures, it depends on frames before the seek.
            skip = self._may_skip and due is not None and self._skipper.skips(due, self._wanted)
            if not skip and packet and due is not None and not packet.is_discard:
                latest = max(latest, due)
            self._fed = self._fed if due is None else due
            codec.skip_frame = "NONREF" if skip else "DEFAULT"
            try:
                frames = codec.decode(packet)
            except av.FFmpegError:
                if self._threads != 1:
                    raise _BadFrameAmongThreads from None
                frames, bad = [], bad + 1
            bad, blank = (bad, blank + 1) if bad and not frames else (0, 0)
            if bad > MAX_BAD_FRAMES or blank > MAX_BAD_FRAMES + _REORDERED_FRAMES:
                raise VideoError(f"{self._info.path} is damaged near {due or self._wanted[0]:.2f} s")
            for frame in frames:
                stamped = track.seconds(frame.pts if by_pts else frame.dts)
                time = time + period if stamped is None else stamped - delay
                if frame.is_corrupt:
                    raise VideoError(f"{self._info.path} is damaged near {time:.2f} s")
                yield _Timed(time, frame)
        if self._threads != 1 and time < latest:  # An error among the last frames is not even reported.
            raise _BadFrameAmongThreads
