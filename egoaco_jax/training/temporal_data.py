"""What a temporal head learns from: each watched step's label, and random windows over them."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.stretches import Stretch
from egoaco_jax.models.temporal import TemporalSettings
from egoaco_jax.timelines.steps import Steps
from egoaco_jax.vocabulary import Vocabulary

# The seconds between steps, if nine actions in ten last this long. Few choices keep stored features in use.
_STEP_SECONDS = ((8.0, 1.0), (4.0, 0.5), (0.6, 0.25), (0.0, 0.125))
_SPEEDS = 0.6, 1.4
_JUMPS = 0.1  # The share of boundaries at which a window goes on elsewhere, so that no order is certain.


def has_boundaries(stretches: Sequence[Stretch]) -> bool:
    """Trimmed clips have none, so they cannot show where an action ends."""
    return any(each.clips and (each.gaps() or len({c.label for c in each.clips}) > 1) for each in stretches)


def action_lengths(config: ConfigDict, dataset: Dataset) -> np.ndarray:
    """In seconds."""
    return np.array([clip.stop - clip.start for clip in dataset[config.data.train_split] if clip.label])


def step_seconds(config: ConfigDict, lengths: np.ndarray) -> float:
    short = np.quantile(lengths, 0.1)
    return config.timeline.step_seconds or next(step for least, step in _STEP_SECONDS if short >= least)


def watched_steps(config: ConfigDict, dataset: Dataset) -> list[tuple[Stretch, Steps]]:
    seconds = step_seconds(config, action_lengths(config, dataset))
    both = ((each, Steps.of(each.frames, seconds)) for each in dataset.stretches(config.data.train_split))
    return [(stretch, steps) for stretch, steps in both if len(steps.indices)]


def suited_settings(config: ConfigDict, lengths: np.ndarray, inputs: int) -> TemporalSettings:
    """The head sees a typical action to each side, and the decoder lets the shorter ones through."""
    seconds = step_seconds(config, lengths)
    shorter, typical = np.quantile(lengths, [0.25, 0.5]) / seconds
    layers = min(max(math.ceil(math.log2(1 + typical)), 5), 8)
    cost = float(np.clip(0.3 * shorter, 1, 8))
    return TemporalSettings(seconds, inputs, config.timeline.planes, layers, config.timeline.members, cost)


@dataclasses.dataclass(frozen=True)
class StepLabels:
    """All stretches' steps, one after another, in runs of one action or of background."""

    classes: np.ndarray  # [steps, 2]: 0 for background or else 1 + the verb or single label; the noun
    starts: np.ndarray  # [runs + 1]
    opens_stretch: np.ndarray  # [runs + 1], True for the last too

    @classmethod
    def of(cls, stretches: Sequence[tuple[Stretch, Steps]], vocabulary: Vocabulary) -> "StepLabels":
        classes, starts, opens, total = [], [], [], 0
        for stretch, steps in stretches:
            own = np.zeros((len(steps.indices), 2), np.int32)
            for clip in stretch.clips:  # Where two overlap, the later has begun.
                if clip.label:
                    span, encoded = stretch.span(clip), vocabulary.encode(*clip.label)
                    inside = slice(*steps.indices.searchsorted([span.start, span.stop]))
                    own[inside] = 1 + encoded[0], 0 if vocabulary.labels else encoded[1]
            changes = np.flatnonzero(np.diff(own, axis=0, prepend=-1).any(1))
            classes.append(own)
            starts += (total + changes).tolist()
            opens += (changes == 0).tolist()
            total += len(own)
        return cls(np.concatenate(classes), np.array([*starts, total]), np.array([*opens, True]))

    def alike(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random pairs of steps [2, count] with the same verb or single label, or both of background."""
        order, kinds = self._by_kind
        one = rng.integers(len(order), size=count)
        other = rng.integers(kinds.searchsorted(kinds[one]), kinds.searchsorted(kinds[one], "right"))
        return order[np.stack([one, other])]

    @functools.cached_property
    def _by_kind(self) -> tuple[np.ndarray, np.ndarray]:
        order = self.classes[:, 0].argsort(kind="stable")
        return order, self.classes[order, 0]

    def window(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """Steps [length], each run of them played at its own speed. They are -1 beyond a stretch's end."""
        middle = rng.uniform(0, len(self.classes))
        run = int(self.starts.searchsorted(middle, "right")) - 1
        later = self._played(run, middle, length - length // 2, rng, 1)
        return np.array(self._played(run, middle - 1, length // 2, rng, -1)[::-1] + later)

    def _played(self, run: int, at: float, length: int, rng: np.random.Generator, way: int) -> list[int]:
        """Forwards or backwards from `at`."""
        steps: list[int] = []
        while True:
            edge, speed = run + (way > 0), _uniform(rng, *_SPEEDS)
            count = min(length - len(steps), math.ceil(way * (self.starts.item(edge) - at) / speed))
            steps += [int(at + way * speed * i) for i in range(count)]
            if len(steps) == length or self.opens_stretch[edge]:
                return steps + [-1] * (length - len(steps))
            run = int(rng.integers(len(self.starts) - 1)) if rng.random() < _JUMPS else run + way
            at = self.starts.item(run + (way < 0)) + way * _uniform(rng, 0.01, 0.99)


def _uniform(rng: np.random.Generator, least: float, most: float) -> float:
    """Several times as quick as `rng.uniform` for a single number."""
    return least + (most - least) * rng.random()
