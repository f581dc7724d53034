"""A clip read straight from a video file, with the frames that `prepare csv` would store for it."""

from __future__ import annotations

import functools
import math
import os
import threading
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.files import on_disk
from egoaco_jax.video.decoder import Decoder, decoding_threads
from egoaco_jax.video.flow import compute_flow, stack_flow
from egoaco_jax.video.frames import COMPUTED_FLOW, FrameSettings, Indices, checked_indices, fitted
from egoaco_jax.video.probe import probe_once
from egoaco_jax.video.timing import fields_of, stacked_fields

_FORESEEN = 32  # Frames. The decoder runs no further ahead.
_REMEMBERED = 64  # Images and flow fields, so that overlapping windows need not go back in the file.


class VideoClip:
    """A `FrameSource` for seconds `start` to `stop` of a video. Calls with rising indices go on decoding."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: FrameSettings,
        start: float | None = None,
        stop: float | None = None,
    ) -> None:
        self.path, self.settings = on_disk(path, "a video"), settings
        self._info = info = probe_once(self.path)
        if not all(0 <= time < math.inf for time in (start, stop) if time is not None):
            raise UserError(f"{path}: start and stop must be seconds from 0 up, not {start} and {stop}")
        if stop is not None and stop <= (start or 0):
            raise UserError(f"{path}: the stop, {stop:g} s, must come after the start, {start or 0:g} s")
        info.require_until(stop)
        if start is not None and start >= info.end:
            raise UserError(f"{path}: the start, {start:g} s, is past the video's end, {info.end:g} s")
        self._timing = info.timing(settings.fps)
        self._span = self._timing.span(start, stop)
        self.fps = self._timing.fps
        self.num_frames = len(self._span)
        self.size = info.clip_size(self._span, settings)
        self.start, self.stop = info.clamp_times(start, stop)
        self._lock = threading.Lock()
        # Flow has a decoder of its own, so that taking turns with `frames` rewinds neither.
        self._decoders: dict[str, Decoder] = {}
        self._images: dict[tuple[str, int], np.ndarray] = {}
        self._fields: dict[int, np.ndarray] = {}

    def time(self, index: int) -> float:
        """When a frame is shown, in seconds from the container's start."""
        return (self._span.start + index) / self.fps

    def frames(self, indices: Indices | None = None) -> np.ndarray:
        wanted = checked_indices(indices, self.num_frames)
        frames = np.empty((len(wanted), *self.size, 3), np.uint8)
        order = np.argsort(wanted)
        for place, image in zip(order, self.iter_frames(wanted[order]), strict=True):
            frames[place] = fitted(image, self.size)
        return frames

    def iter_frames(self, indices: Indices) -> Iterator[np.ndarray]:
        """Read-only uint8 [H, W, 3] images, each of its own size. Rising indices take a single pass."""
        ticks = (self._span.start + checked_indices(indices, self.num_frames)).tolist()
        for place, tick in enumerate(ticks):
            with self._lock:
                image = self._image("rgb", tick, ticks[place : place + _FORESEEN])
            yield image

    def flow(self, indices: Indices, stack: int) -> np.ndarray:
        if self.settings.flow_method != COMPUTED_FLOW:
            _announce_other_flow(self.settings.flow_method)
        stride = self.settings.flow_stride
        own_fields = fields_of(self._span, stride, self._timing.last_field(self.settings))
        ticks = self._span.start + checked_indices(indices, self.num_frames)
        with self._lock:
            return stack_flow(stacked_fields(ticks, stack, stride, own_fields), self.size, self._field)

    def close(self) -> None:
        """Releases the file. A later read opens it again."""
        with self._lock:
            while self._decoders:
                self._decoders.popitem()[1].close()

    def __del__(self) -> None:
        if hasattr(self, "_decoders"):
            self.close()

    def _field(self, field: int) -> np.ndarray:
        if field not in self._fields:
            first, last = self._timing.field_ticks(field, self.settings)
            # The images between are the next fields' first images, and the decoder is about to pass them.
            images = [self._image("flow", tick) for tick in range(first, last + 1)]
            planes = self._flow_between(images[0], images[-1])
            _remember(self._fields, field, np.stack([fitted(plane, self.size) for plane in planes]))
        return self._fields[field]

    def _flow_between(self, earlier: np.ndarray, later: np.ndarray) -> Iterable[np.ndarray]:
        return compute_flow(earlier, later, self.settings)

    def _image(self, purpose: str, tick: int, coming: Sequence[int] = ()) -> np.ndarray:
        if (purpose, tick) not in self._images:
            if purpose not in self._decoders:
                self._decoders[purpose] = Decoder(self._info, self.settings, decoding_threads(self._info))
            _remember(self._images, (purpose, tick), self._decoders[purpose].image(tick, coming))
        return self._images[purpose, tick]


def _remember(recent: dict, key: object, array: np.ndarray) -> None:
    array.setflags(write=False)
    recent[key] = array
    if len(recent) > _REMEMBERED:
        del recent[next(iter(recent))]


@functools.cache
def _announce_other_flow(method: str) -> None:
    console.say(
        f"warning: the model learnt from {method} flow, which OpenCV cannot compute. It gets "
        f"{COMPUTED_FLOW} flow at the same scale; `prepare --compute-flow` makes datasets that match."
    )
