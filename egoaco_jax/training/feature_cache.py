"""The frozen stages' output for a few augmented views of each clip, computed once and kept in memory."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from egoaco_jax import devices
from egoaco_jax.console import progress
from egoaco_jax.data.pipeline import Augmenter, prefetched
from egoaco_jax.description import Description
from egoaco_jax.models import Recognizer
from egoaco_jax.training.stages import StagePlan
from egoaco_jax.weights import Weights, nest

_CLIPS_AT_ONCE = 4


@dataclasses.dataclass(frozen=True)
class CachedFeatures:
    """An `Augmenter` whose views have been through `stages` stages, and repeat after `views` epochs."""

    features: Any  # arrays [clips · views, T, ...]
    views: int
    stages: int

    def __call__(self, clips: Sequence[int], draws: Sequence[int]) -> Any:
        rows = np.array(clips) * self.views + np.array(draws) % self.views
        return jax.tree.map(lambda x: x[rows], self.features)


def cache_features(
    source: Augmenter,
    clips: int,
    views: int,
    model: Recognizer,
    weights: Weights,
    stages: int,
    on_batch: Callable[[], None],
) -> CachedFeatures:
    """Takes `source`, which may itself be a shallower cache, through the first `stages` stages."""
    start, total = source.stages if isinstance(source, CachedFeatures) else 0, clips * views
    encode = devices.jit(lambda weights, x: model.apply(nest(weights), x, start, stages, method="encode"))

    def load(first: int) -> Any:
        rows = np.arange(first, first + _CLIPS_AT_ONCE) % total
        return source((rows // views).tolist(), (rows % views).tolist())

    features = _allocate(jax.eval_shape(encode, weights, load(0)), total)
    weights, firsts = jax.device_put(weights), range(0, total, _CLIPS_AT_ONCE)
    with prefetched(load, firsts) as loaded, progress("caching features", total, "views") as bar:
        for first, inputs in zip(firsts, loaded, strict=True):
            for kept, new in zip(*map(jax.tree.leaves, (features, encode(weights, inputs))), strict=True):
                kept[first : first + _CLIPS_AT_ONCE] = np.asarray(new)[: total - first]
            bar.update(_CLIPS_AT_ONCE)
            on_batch()
    return CachedFeatures(features, views, stages)


def _allocate(shapes: Any, rows: int) -> Any:
    return jax.tree.map(lambda x: np.empty((rows, *x.shape[1:]), x.dtype), shapes)


def cache_bytes(
    description: Description, plans: Sequence[StagePlan], plan: StagePlan, model: Recognizer, shapes: Weights
) -> int:
    """What `plan` keeps in memory: its own cache, and the one that it shares with the other `plans`."""
    views = description.training_clips * description.config.cached_views
    depths = {min(other.frozen_stages for other in plans), plan.frozen_stages} - {0} if views else set()
    encoders = (functools.partial(model.apply, stop=depth, method="encode") for depth in depths)
    one_view = [jax.eval_shape(each, nest(shapes), description.abstract_inputs(1)) for each in encoders]
    return views * sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(one_view))


def too_large(needed: int) -> str | None:
    """Why a cache of so many bytes is refused, if it is."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed <= memory / 2:
        return None
    return (
        f"cached features would take {needed / 1e9:.1f} GB of this machine's {memory / 1e9:.1f} GB: "
        "lower --config.cached_views, or set it to 0 to compute them at every step"
    )
