"""Follows one video with a temporal head: features go in, and segments come out a fixed time later."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from egoaco_jax import devices
from egoaco_jax.description import Description
from egoaco_jax.models.temporal import TEMPORAL, TemporalHead
from egoaco_jax.timelines.blocks import BLOCK, Blockwise
from egoaco_jax.timelines.decoder import best_path
from egoaco_jax.timelines.descriptors import Describer
from egoaco_jax.timelines.segments import Joiner, Moment, OnAttention, Segment, verb_and_noun
from egoaco_jax.weights import Weights, nest, part_of

_HINDSIGHT = 16  # steps that the decoder sees past a block before it settles that


class Tracker:
    """A model's compiled programs, for any number of videos."""

    def __init__(self, description: Description, weights: Weights) -> None:
        assert description.temporal
        self.settings, self.vocabulary = description.temporal, description.vocabulary
        self.describer = Describer(description, weights)
        head, reach = TemporalHead(self.settings, self.vocabulary), self.settings.reach
        self._variables = nest(part_of(weights, TEMPORAL))

        def score(variables: Any, descriptors: np.ndarray, is_real: np.ndarray) -> Any:
            both: Any = head.apply(variables, descriptors[None], is_real[None])
            return tuple(each[0, reach : reach + BLOCK] for each in both)

        self._score = devices.jit(score)

    def scoring(self) -> Blockwise:
        reach = self.settings.reach
        return Blockwise(lambda *window: self._score(self._variables, *window), reach, reach)


class Track:
    def __init__(
        self,
        tracker: Tracker,
        first_step: int,
        start: float,
        threshold: float,
        on_attention: OnAttention | None,
    ) -> None:
        """The video, or its part, begins at `start` seconds."""
        self._settings, self._vocabulary = tracker.settings, tracker.vocabulary
        self._threshold, self._on_attention = threshold, on_attention
        self._describing, self._scoring = tracker.describer.describing(), tracker.scoring()
        self._decoding, self._joiner = Blockwise(self._decode, after=_HINDSIGHT), Joiner(tracker.vocabulary)
        self._described = self._decided = first_step
        self._time = start
        self._label: int | None = None

    @property
    def delay(self) -> float:
        """The most seconds of video that pass between an action's end and its segment."""
        stages = self._describing, self._scoring, self._decoding
        blocks = 1 + sum(math.ceil(stage.after / BLOCK) for stage in stages)
        return blocks * BLOCK * self._settings.step_seconds

    def push(self, features: Iterable[Any], stop: float | None = None) -> list[Segment]:
        """The segments that these steps complete. With the last steps, give the time when they `stop`."""
        is_last, seconds = stop is not None, self._settings.step_seconds
        described = self._describing.push(features, is_last)
        for step, (_, attention) in enumerate(described, self._described):
            if self._on_attention and attention is not None:
                self._on_attention((step + 0.5) * seconds, attention.astype(np.float32))
        self._described += len(described)
        scored = self._scoring.push((descriptor for descriptor, _ in described), is_last)
        segments = []
        for label, probabilities in self._decoding.push(scored, is_last):
            self._decided += 1
            start, self._time = self._time, self._decided * seconds
            if stop is not None and self._decided == self._described:
                self._time = stop
            action = int(label) - 1
            names = verb_and_noun(self._vocabulary, action)
            moment = Moment(start, self._time, action, names, probabilities[1:].astype(float))
            segments += self._joiner.add(moment if label and self._time > start else None)
        segments += self._joiner.add(None) if is_last else []
        return [segment for segment in segments if segment.confidence >= self._threshold]

    def _decode(self, window: tuple[np.ndarray, np.ndarray], is_real: np.ndarray) -> Any:
        scores, probabilities = window
        labels = best_path(scores[is_real], self._settings.switch_cost, self._label)[:BLOCK]
        self._label = int(labels[-1])
        return labels, probabilities[: len(labels)]
