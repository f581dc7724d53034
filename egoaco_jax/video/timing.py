"""A video on a steady clock. Tick k is what a player shows k / fps seconds after the container starts.

Counting ticks, never decoded frames, keeps times right at variable rates and after dropped frames.
"""

import dataclasses
import math

import numpy as np

from egoaco_jax.video.frames import FrameSettings


def nearest_tick(seconds: float, fps: float) -> int:
    return math.floor(seconds * fps + 0.5)


def moment_of(tick: int, fps: float, own_rate: float) -> float:
    """When a tick looks at the screen. Just under half a frame of slack absorbs rounded timestamps."""
    return tick / fps + 0.49 / max(fps, own_rate)


@dataclasses.dataclass(frozen=True)
class Timing:
    """The ticks at which a video has a picture."""

    fps: float
    ticks: range

    def clamp(self, first: int, end: int) -> range:
        """The part of ticks `first` to `end - 1` that exists, or else the nearest single tick."""
        first = min(max(first, self.ticks.start), self.ticks.stop - 1)
        return range(first, max(first + 1, min(end, self.ticks.stop)))

    def span(self, start: float | None, stop: float | None) -> range:
        return self.clamp(
            self.ticks.start if start is None else nearest_tick(start, self.fps),
            self.ticks.stop if stop is None else nearest_tick(stop, self.fps),
        )

    def last_field(self, settings: FrameSettings) -> int:
        """Flow field j belongs to tick j * stride. The last is the last with a later image to compare."""
        reach = settings.flow_gap - settings.flow_lead
        return max(self.ticks.start, self.ticks.stop - 1 - reach) // settings.flow_stride

    def field_ticks(self, field: int, settings: FrameSettings) -> tuple[int, int]:
        """The two ticks that a flow field compares."""
        first = max(field * settings.flow_stride, self.ticks.start) - settings.flow_lead
        return max(first, self.ticks.start), min(first + settings.flow_gap, self.ticks.stop - 1)


def fields_of(span: range, stride: int, last_field: int) -> range:
    """The flow fields of a clip."""
    return range(min(span[0] // stride, last_field), min(span[-1] // stride, last_field) + 1)


def stacked_fields(ticks: np.ndarray, stack: int, stride: int, fields: range) -> np.ndarray:
    """For each of n ticks, the consecutive fields centred on it and clamped to the clip's: [n, stack]."""
    return np.clip(ticks[:, None] // stride + np.arange(stack) - stack // 2, fields[0], fields[-1])
