"""A trained model, ready for videos: what `egoaco_jax.load` returns."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from typing import Any, cast

import jax
import numpy as np

from egoaco_jax import devices
from egoaco_jax.data.views import Views, evaluation_views
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.inference.results import Explanation, Ranking
from egoaco_jax.inference.sources import AnyClip, Time, VideoPath, frame_source, is_several, seconds
from egoaco_jax.models import Prediction
from egoaco_jax.models.recognizer import average_views
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.store.models import read_model
from egoaco_jax.timelines.finder import TimelineFinder
from egoaco_jax.timelines.live import LiveTimeline
from egoaco_jax.timelines.segments import OnAttention, Segment
from egoaco_jax.video.frames import FrameSource
from egoaco_jax.video.stored import StoredVideo
from egoaco_jax.weights import Weights, checksum, flatten, nest

_BRANCH_ORDER = ("object", "context", "action", "flow")  # as in Fig. 4


class Model:
    """`module` and `variables` are plain Flax. Each method compiles on its first call."""

    def __init__(self, description: Description, weights: Weights) -> None:
        self.description, self.vocabulary = description, description.vocabulary
        self.module = description.build_model().sharing_branches(weights)
        self.variables = nest(jax.device_put(weights))
        # Not `quick`, so that it rounds as its exported program does under a plain `jax.jit`.
        self._forward = devices.jit(
            functools.partial(average_views, self.module), quick=False, static_argnums=2
        )

    def __repr__(self) -> str:
        return f"Model({self.description})"

    def logits(self, frames: np.ndarray | None = None, flow: np.ndarray | None = None) -> Prediction:
        """For clips that are already sampled and cropped, with any number of steps T.

        `frames` is uint8 RGB [B, T, H, W, 3], and `flow` is uint8 [B, T, H, W, 2·stack].
        """
        given, views = {"rgb": frames, "flow": flow}, {}
        for stream, shape in self.description.views.shapes().items():
            x = np.asarray(given[stream])
            if x.dtype != np.uint8 or x.shape[2:] != shape[1:] or not x.size:
                found = "none" if given[stream] is None else f"{x.dtype} {list(x.shape)}"
                raise UserError(f"the model takes {stream} as uint8 [clips, {str(shape)[1:-1]}], not {found}")
            views[stream] = x[:, None]
        return self.over_views(views)

    def over_views(self, views: Views) -> Prediction:
        """For views [B, V, ...] by stream: the mean logits and embedding, and the first's attention."""
        return jax.device_get(self._forward(self.variables, self._integers(views), self._integers.depth))

    def predict(
        self, video: AnyClip | Sequence[AnyClip], start: Time = None, stop: Time = None, top: int | None = 5
    ) -> Any:
        """The likeliest classes for a clip, or a list of them for a list of clips.

        A clip is a video file from `start` to `stop`, a tuple of those three, a dataset's clip, or
        uint8 RGB frames [N, H, W, 3].
        """
        if is_several(video):
            return [self.explain(clip, start, stop, top).ranking for clip in cast(Sequence, video)]
        return self.explain(cast(AnyClip, video), start, stop, top).ranking

    def explain(
        self, video: AnyClip, start: Time = None, stop: Time = None, top: int | None = 5
    ) -> Explanation:
        """`predict`, with the frames of the first test view and the model's attention over them."""
        source, settings = frame_source(video, self.description.frames, start, stop), self.description.views
        views = evaluation_views(source, settings)
        batch = self.over_views({stream: x[None] for stream, x in views.items()})
        prediction = jax.tree.map(lambda x: x[0], batch)
        ranking = Ranking.of(prediction.logits, self.vocabulary, top, self.description.temperatures)
        branches = sorted(prediction.attention, key=lambda name: (*_BRANCH_ORDER, name).index(name))
        attention = {branch: prediction.attention[branch].astype(np.float32) for branch in branches}
        _, _, rows, columns = settings.test_crops[0].box(*source.size)
        frames = self._shown_frames(source, views)
        return Explanation(ranking, frames, attention, prediction.entries, aspect=columns / rows)

    def timeline(
        self,
        video: VideoPath,
        start: Time = None,
        stop: Time = None,
        window: float | None = None,
        stride: float | None = None,
        threshold: float = 0.0,
        on_attention: OnAttention | None = None,
    ) -> Iterator[Segment]:
        """The actions of an untrimmed video, in order, as they are found.

        The temporal head finds them. If there is none, or a `window` or `stride` is given, a window of
        seconds, by default as long as a typical training clip, moves by `stride`, by default a quarter of it.
        What is less likely than `threshold` is left unnamed.
        """
        clip = StoredVideo(video, self.description.frames, seconds(start), seconds(stop))
        return self._finder.segments(clip, clip.path.name, window, stride, threshold, on_attention)

    def live_timeline(self, fps: float, threshold: float = 0.0) -> LiveTimeline:
        """A timeline to `feed` frames to as they come, at `fps` a second, and then to `finish`."""
        return self._finder.live(fps, threshold)

    @functools.cached_property
    def fingerprint(self) -> str:
        """Changes with anything that would change the model's answers."""
        stored = self.description.to_json()
        meaning = [stored[key] for key in ("frames", "calibration", "clip_seconds", "temporal")]
        meaning.append(self.description.arithmetic)
        text = json.dumps([self.description.identity, *meaning, checksum(flatten(self.variables))])
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @functools.cached_property
    def _integers(self) -> IntegerStages:
        return IntegerStages.of(self.description, self.module, flatten(self.variables))

    @functools.cached_property
    def _finder(self) -> TimelineFinder:
        return TimelineFinder(self.description, flatten(self.variables))

    def _shown_frames(self, source: FrameSource, views: Views) -> np.ndarray:
        """One RGB frame for each step: the middle of its snippet, or what a flow model never saw."""
        settings = self.description.views
        if "rgb" not in views:
            central = dataclasses.replace(settings, streams=("rgb",), test_offsets=settings.test_offsets[:1])
            views = evaluation_views(source, central)
        return views["rgb"][0, settings.snippet // 2 :: settings.snippet]


def load(source: str | os.PathLike[str], precision: str | None = None) -> Model:
    """Opens a run folder, an exported folder, or an export on Hugging Face: "OWNER/NAME[@REVISION]".

    `precision`, such as "fast" or "float32", replaces the one that it was trained in.
    """
    return Model(*read_model(source, precision))


def as_model(model: Model | str | os.PathLike[str], precision: str | None) -> Model:
    if not isinstance(model, Model):
        return load(model, precision)
    if precision in (None, model.description.config.run.dtype):
        return model
    return Model(model.description.with_precision(precision), flatten(model.variables))
