"""Runs a model over clips, on every device of every host."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from egoaco_jax import devices
from egoaco_jax.console import progress
from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.pipeline import evaluation_batch, prefetched
from egoaco_jax.description import Description
from egoaco_jax.evaluation.batch_size import global_batch_size
from egoaco_jax.models.recognizer import Inputs, Recognizer, average_views
from egoaco_jax.store.features import StoredFeatures
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.video.frames import FrameSource
from egoaco_jax.weights import Weights, nest


class Scorer:
    """Compiles once, so keep it to score again. Every host must call it, and each gets all the logits."""

    def __init__(
        self, description: Description, model: Recognizer, start: int = 0, workers: int = -1
    ) -> None:
        """With `start`, so many stages are done already: by `integers`, or in a store."""
        self._description, self._views, self._workers = description, description.views, workers
        self._mesh = devices.data_mesh()

        def logits(weights: Weights, views: Inputs) -> dict[str, jax.Array]:
            return average_views(model, nest(weights), views, start).logits

        by_clip = PartitionSpec(devices.AXIS)
        self.logits = devices.jit(
            jax.shard_map(
                logits,
                mesh=self._mesh,
                in_specs=(PartitionSpec(), by_clip),
                out_specs=by_clip,
                check_vma=False,
            ),
            out_shardings=NamedSharding(self._mesh, PartitionSpec()),
        )

    def __call__(
        self,
        weights: Weights,
        clips: Sequence[FrameSource],
        on_batch: Callable[[], None] = lambda: None,
        integers: IntegerStages | None = None,
    ) -> dict[str, np.ndarray]:
        """Logits [clips, classes] by task, averaged over the test views."""
        load = functools.partial(evaluation_batch, clips, self._views)
        return self._score(weights, len(clips), load, self._workers, on_batch, integers)

    def from_store(
        self, weights: Weights, clips: Sequence[Clip], features: StoredFeatures, on_batch: Callable[[], None]
    ) -> dict[str, np.ndarray]:
        def load(batch_size: int, rows: range, index: int) -> Inputs:
            # Rows past the last clip repeat it, and their logits are dropped.
            some = [clips[min(index * batch_size + row, len(clips) - 1)] for row in rows]
            views = [(clip, view) for clip in some for view in self._views.test_views_of(clip.num_frames)]
            return features.read(views, (len(some), self._views.test_views))

        return self._score(weights, len(clips), load, 0, on_batch)

    def _score(
        self,
        weights: Weights,
        clips: int,
        batch: Callable[[int, range, int], Inputs],
        workers: int,
        on_batch: Callable[[], None],
        integers: IntegerStages | None = None,
    ) -> dict[str, np.ndarray]:
        weights = {
            name: devices.replicate(value, self._mesh) if isinstance(value, np.ndarray) else value
            for name, value in weights.items()
        }
        batch_size = global_batch_size(self._description)
        load = functools.partial(batch, batch_size, devices.host_rows(batch_size))
        batches = range(math.ceil(clips / batch_size))
        results: list[dict[str, jax.Array]] = []
        with (
            prefetched(load, batches, workers) as loaded,
            progress("scoring", clips, "clips", disable=not devices.is_leader()) as bar,
        ):
            for views in map(integers, loaded) if integers else loaded:
                results.append(self.logits(weights, devices.shard(views, self._mesh)))
                if len(results) > 1:  # one batch behind, so that the device never waits
                    results[-2] = jax.device_get(results[-2])
                    bar.update(batch_size)
                on_batch()
        return {task: np.concatenate([each[task] for each in results])[:clips] for task in results[0]}
