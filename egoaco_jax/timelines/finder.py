"""The one way to a timeline, for files, for a dataset's stretches and for frames as they come."""

import functools
from collections.abc import Iterable, Iterator
from typing import Self

import jax
from etils import epath

from egoaco_jax.console import progress, say
from egoaco_jax.data.stretches import Stretch
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.store.models import read_model
from egoaco_jax.timelines.live import LiveTimeline
from egoaco_jax.timelines.segments import OnAttention, Segment
from egoaco_jax.timelines.steps import Steps
from egoaco_jax.timelines.tracking import Track, Tracker
from egoaco_jax.timelines.windows import SlidingWindow
from egoaco_jax.video.frames import TimedFrames
from egoaco_jax.weights import Weights, nest

_NO_HEAD = "This model has no temporal head"


class TimelineFinder:
    def __init__(self, description: Description, weights: Weights) -> None:
        self.description, self._weights = description, jax.device_put(weights)
        self.has_head = description.temporal is not None
        self._has_explained = False

    @classmethod
    def load(cls, model: epath.PathLike, precision: str | None = None) -> Self:
        return cls(*read_model(model, precision))

    def segments(
        self,
        clip: TimedFrames,
        name: str,
        window: float | None = None,
        stride: float | None = None,
        threshold: float = 0.0,
        on_attention: OnAttention | None = None,
    ) -> Iterator[Segment]:
        """By the temporal head, unless there is none or a `window` or `stride` is given."""
        _check_threshold(threshold)
        if self.has_head and window is None and stride is None:
            return self._tracked(clip, name, threshold, on_attention)
        segments = self._window.segments(clip, name, window, stride, threshold, on_attention)
        if not (self.has_head or self._has_explained):
            unfinished = " If its training was stopped, resume it." * self.description.config.timeline.train
            say(f"{_NO_HEAD}, so a sliding window finds its timeline, with no background.{unfinished}")
            self._has_explained = True
        return segments

    def of_stretches(
        self, stretches: Iterable[Stretch], window: float | None = None
    ) -> Iterator[list[Segment]]:
        return (list(self.segments(each.frames, each.frames.video, window)) for each in stretches)

    def live(self, fps: float, threshold: float = 0.0) -> LiveTimeline:
        _check_threshold(threshold)
        if not self.has_head:
            raise UserError(f"{_NO_HEAD}, which a live timeline needs: train `laptop` on untrimmed videos")
        return LiveTimeline(self._tracker, self.description.frames, fps, threshold)

    def _tracked(
        self, clip: TimedFrames, name: str, threshold: float, on_attention: OnAttention | None
    ) -> Iterator[Segment]:
        tracker, describer = self._tracker, self._tracker.describer
        first, indices = Steps.of(clip, tracker.settings.step_seconds)
        track = Track(tracker, first, clip.time(0), threshold, on_attention)
        with progress(name, len(indices), "steps") as bar:
            for features in describer.features(clip, indices):
                yield from track.push(features)
                bar.update(len(features))
        yield from track.push([], stop=min(clip.stop, clip.time(clip.num_frames)))

    @functools.cached_property
    def _tracker(self) -> Tracker:
        return Tracker(self.description, self._weights)

    @functools.cached_property
    def _window(self) -> SlidingWindow:
        module = self.description.build_model().sharing_branches(self._weights)
        return SlidingWindow(self.description, module, nest(self._weights))


def _check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise UserError(f"--threshold {threshold:g} must be a probability, from 0 to 1")
