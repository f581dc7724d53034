"""Slides a model over an untrimmed video.

The windows take their T steps from one even grid over the video, so overlapping windows have steps in
common. Steps pass through the backbone once, T at a time, and two such chunks hold any window.
The windows that start in one chunk go through the head together.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from egoaco_jax import devices
from egoaco_jax.console import progress
from egoaco_jax.data.views import sample_indices
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.models import Prediction, Recognizer
from egoaco_jax.models.recognizer import Inputs
from egoaco_jax.probabilities import softmax
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.timelines.segments import Joiner, Moment, OnAttention, Segment, verb_and_noun
from egoaco_jax.timelines.steps import read_ahead
from egoaco_jax.video.frames import TimedFrames
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import flatten

_MOST_WINDOWS_AT_ONCE = 5


class Windows(NamedTuple):
    """`total` windows of `steps` grid points, each `hop` points after the last."""

    total: int
    steps: int
    hop: int

    @classmethod
    def over(cls, seconds: float, steps: int, window: float, stride: float) -> "Windows":
        """The grid is stretched a little, so that the last window ends where the video does."""
        hop = max(1, round(steps * stride / window))
        return cls(1 + max(0, round((seconds / window - 1) * steps / hop)), steps, hop)

    @property
    def points(self) -> int:
        return self.steps + self.hop * (self.total - 1)

    def border(self, index: int) -> float:
        """The share of the video before the part that window `index` names: the part nearest its centre."""
        if index in (0, self.total):
            return index / self.total
        return (index * self.hop + (self.steps - self.hop) / 2) / self.points


class SlidingWindow:
    def __init__(self, description: Description, module: Recognizer, variables: Mapping[str, Any]) -> None:
        self._description, self._views, self._variables = description, description.views, variables
        # Where frames meet inside the backbone, windows share only the decoding.
        depth = len(description.backbone.stages) if module.encodes_steps_alone else 0

        def classify(
            variables: Mapping[str, Any], chunk: Inputs, following: Inputs, offsets: Array
        ) -> Prediction:
            def windows(*pair: Array) -> Array:
                return jnp.concatenate(pair, 1)[0, offsets[:, None] + jnp.arange(pair[0].shape[1])]

            return module.bind(variables)(jax.tree.map(windows, chunk, following), start=depth)

        integers = IntegerStages.of(description, module, flatten(variables))
        encode = devices.jit(functools.partial(module.apply, stop=depth, method="encode"))
        self._encode = integers if integers.depth else functools.partial(encode, variables)
        self._classify = devices.jit(classify)

    def segments(
        self,
        clip: TimedFrames,
        name: str,
        window: float | None,
        stride: float | None,
        threshold: float,
        on_attention: OnAttention | None = None,
    ) -> Iterator[Segment]:
        window = max(self._description.clip_seconds, 1 / clip.fps) if window is None else window
        stride = window / 4 if stride is None else stride
        if not 1 / clip.fps <= window < math.inf:
            raise UserError(f"--window {window:g} must be at least a frame of {name}, {1 / clip.fps:.3g} s")
        if not 0 < stride <= window:
            raise UserError(f"--stride {stride:g} must be above 0 and at most the window, {window:g} s")
        windows = Windows.over(clip.num_frames / clip.fps, self._views.frames, window, stride)
        return self._joined(clip, name, windows, threshold, on_attention)

    def _joined(
        self,
        clip: TimedFrames,
        name: str,
        windows: Windows,
        threshold: float,
        on_attention: OnAttention | None,
    ) -> Iterator[Segment]:
        vocabulary, begin = self._description.vocabulary, clip.time(0)
        length = min(clip.stop, clip.time(clip.num_frames)) - begin
        temperature, joiner = self._description.temperatures.get("action", 1.0), Joiner(vocabulary)
        with progress(name, windows.total, "windows") as bar:
            for index, prediction in enumerate(self.predictions(clip, windows)):
                probabilities = softmax(np.asarray(prediction.action)[0], temperature)
                action = int(probabilities.argmax())
                start, stop = (begin + length * windows.border(i) for i in (index, index + 1))
                if on_attention and (maps := prediction.main_attention) is not None:
                    on_attention((start + stop) / 2, np.asarray(maps[0, windows.steps // 2], np.float32))
                moment = Moment(start, stop, action, _names(vocabulary, action, prediction), probabilities)
                yield from joiner.add(moment if probabilities[action] >= threshold else None)
                bar.update()
        yield from joiner.add(None)

    def predictions(self, clip: TimedFrames, windows: Windows) -> Iterator[Prediction]:
        """Each window's prediction from its central view, as a batch of one."""
        chunks = read_ahead(clip, sample_indices(clip.num_frames, windows.points, 0.5), self._views)
        encoded = map(self._encode, chunks)
        chunk = following = next(encoded)
        at_once = min(math.ceil(windows.steps / windows.hop), windows.total, _MOST_WINDOWS_AT_ONCE)
        starts = range(0, windows.total * windows.hop, windows.hop)
        for _, in_chunk in itertools.groupby(starts, lambda start: start // windows.steps):
            chunk, following = following, next(encoded, following)
            offsets = np.array(list(in_chunk)) % windows.steps
            for some in np.split(offsets, range(at_once, len(offsets), at_once)):
                padded = np.resize(some, at_once)  # so that one program serves every batch
                batch = jax.device_get(self._classify(self._variables, chunk, following, padded))
                yield from (jax.tree.map(operator.itemgetter([i]), batch) for i in range(len(some)))


def _names(vocabulary: Vocabulary, action: int, prediction: Prediction) -> tuple[str | None, str | None]:
    if vocabulary.names_actions:
        return verb_and_noun(vocabulary, action)
    return vocabulary.verbs[np.argmax(prediction.verb)], vocabulary.nouns[np.argmax(prediction.noun)]
