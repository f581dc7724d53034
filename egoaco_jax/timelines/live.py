"""A timeline of frames that are fed as they come."""

import math

import cv2
import numpy as np

from egoaco_jax.data.views import Views, snippet_indices
from egoaco_jax.errors import UserError
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.timelines.steps import tick_of
from egoaco_jax.timelines.tracking import Track, Tracker
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.probe import MAX_FPS
from egoaco_jax.video.timing import moment_of


class LiveTimeline:
    """Each segment comes at most `delay` seconds of video after its end. Times count from the first frame."""

    def __init__(self, tracker: Tracker, settings: FrameSettings, fps: float, threshold: float) -> None:
        if not 0 < fps <= MAX_FPS:
            raise UserError(f"fps is {fps!r}: give the frames a second, above 0 and at most {MAX_FPS}")
        self._settings, self._fps, self._views = settings, float(fps), tracker.describer.views
        self._rate, self._seconds = settings.fps or self._fps, tracker.settings.step_seconds
        self._encoding, self._track = tracker.describer.encoding(), Track(tracker, 0, 0.0, threshold, None)
        self._pictures: dict[int, np.ndarray] = {}
        self._fed = self._step = 0
        self._is_finished = False
        self.delay = self._track.delay + (1 + self._views.snippet // 2) / min(self._rate, self._fps)

    def feed(self, frames: np.ndarray) -> list[Segment]:
        """Takes upright uint8 RGB, [H, W, 3] or [N, H, W, 3]. Returns the segments that are now settled."""
        frames = np.asarray(frames)
        if self._is_finished:
            raise UserError("this timeline is finished: start another")
        is_rgb = frames.ndim in (3, 4) and frames.shape[-1] == 3 and all(frames.shape[-3:])
        if frames.dtype != np.uint8 or not is_rgb:
            raise UserError(f"a frame must be uint8 RGB [H, W, 3], not {frames.dtype} {list(frames.shape)}")
        segments = []
        for frame in frames.reshape(-1, *frames.shape[-3:]):
            if self._fed >= self._wanted()[0]:
                self._pictures[self._fed] = self._cropped(frame)
            self._fed += 1
            while self._wanted()[-1] < self._fed:
                segments += self._track.push(self._encoding.push([self._take_step()]))
        return segments

    def finish(self) -> list[Segment]:
        """The remaining segments."""
        steps = []
        while not self._is_finished and self._wanted()[self._views.snippet // 2] < self._fed:
            steps.append(self._take_step())
        self._is_finished = True
        return self._track.push(self._encoding.push(steps, is_last=True), stop=self._fed / self._fps)

    def _wanted(self) -> list[int]:
        """The frames of the next step: those that a file would show at the model's own rate."""
        tick = tick_of(self._step, self._seconds, self._rate)
        ticks = snippet_indices(tick, self._views.snippet, length=int(tick) + self._views.snippet)
        return [math.floor(moment_of(each, self._rate, self._fps) * self._fps) for each in ticks.tolist()]

    def _take_step(self) -> Views:
        step = {"rgb": np.stack([self._pictures[min(i, self._fed - 1)] for i in self._wanted()])}
        self._step += 1
        oldest = min(self._wanted()[0], self._fed - 1)
        self._pictures = {i: picture for i, picture in self._pictures.items() if i >= oldest}
        return step

    def _cropped(self, frame: np.ndarray) -> np.ndarray:
        height, width = self._settings.scaled_size(*frame.shape[:2])
        scaled = cv2.resize(np.ascontiguousarray(frame), (width, height), interpolation=cv2.INTER_AREA)
        picture = np.empty((self._views.size, self._views.size, 3), np.uint8)
        self._views.test_crops[0].write(self._settings.as_stored(scaled), picture, is_flow=False)
        return picture
