"""The one way to a timeline, for files, for a dataset's stretches and for frames as they come."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, Self

import jax
from etils import epath

from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.store.models import read_model
from egoaco_jax.timelines.segments import OnAttention, Segment
from egoaco_jax.timelines.windows import SlidingWindow
from egoaco_jax.video.frames import TimedFrames
from egoaco_jax.weights import Weights, nest


class TimelineFinder:
    def __init__(self, description: Description, weights: Weights) -> None:
        self.description, self._weights = description, jax.device_put(weights)
        self._module = description.build_model().sharing_branches(weights)
        self.has_head = False

    @classmethod
    def load(cls, model: epath.PathLike) -> Self:
        return cls(*read_model(model))

    def segments(
        self,
        clip: TimedFrames,
        name: str,
        window: float | None = None,
        stride: float | None = None,
        threshold: float = 0.0,
        on_attention: OnAttention | None = None,
    ) -> Iterator[Segment]:
        if not 0 <= threshold <= 1:
            raise UserError(f"--threshold {threshold:g} must be a probability, from 0 to 1")
        return self._window.segments(clip, name, window, stride, threshold, on_attention)

    def of_stretches(self, stretches: Iterable[Any], window: float | None = None) -> Iterator[list[Segment]]:
        return (list(self.segments(each.frames, each.frames.video, window)) for each in stretches)

    @functools.cached_property
    def _window(self) -> SlidingWindow:
        return SlidingWindow(self.description, self._module, nest(self._weights))
