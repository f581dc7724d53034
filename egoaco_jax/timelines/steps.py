"""The moments at which a timeline looks at a video, and their pictures.

Step k stands for the time from k to k + 1 steps, and shows the frame in its middle. Steps count from the
video's start, so a part of it has the same ones as the whole, and their stored features serve any labels.
"""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from egoaco_jax.data.views import Views, ViewSettings, write_views
from egoaco_jax.video.frames import FrameSource, TimedFrames
from egoaco_jax.video.timing import nearest_tick


class Steps(NamedTuple):
    first: int
    indices: np.ndarray  # each one's frame in the clip

    @classmethod
    def of(cls, clip: TimedFrames, seconds: float) -> "Steps":
        begin, end = clip.time(0), clip.time(clip.num_frames)
        near = np.arange(max(0, math.floor(begin / seconds) - 1), math.ceil(end / seconds) + 1)
        indices = tick_of(near, seconds, clip.fps) - nearest_tick(begin, clip.fps)
        inside = (indices >= 0) & (indices < clip.num_frames)
        return cls(int(near[inside.argmax()]), indices[inside])


def tick_of(step: int | np.ndarray, seconds: float, fps: float) -> np.ndarray:
    return np.floor((step + 0.5) * seconds * fps + 1e-6).astype(np.int64)


def read_ahead(clip: FrameSource, indices: np.ndarray, settings: ViewSettings) -> Iterator[Views]:
    """These frames as central views [1, T, ...], decoded one view ahead. The last one is padded."""

    def read(first: int) -> Views:
        some, view = indices.take(range(first, first + settings.frames), mode="clip"), settings.empty(1)
        write_views(clip, some[None], settings.test_crops[:1], settings, view)
        return view

    with ThreadPoolExecutor(1) as decoder:
        ahead = None
        for first in range(0, len(indices), settings.frames):
            ready, ahead = ahead, decoder.submit(read, first)
            if ready:
                yield ready.result()
        if ahead:
            yield ahead.result()
