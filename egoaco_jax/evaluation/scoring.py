"""Runs a model over clips, on every device of every host."""

import functools
import math
from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from egoaco_jax import devices
from egoaco_jax.console import progress
from egoaco_jax.data.pipeline import evaluation_batch, prefetched
from egoaco_jax.description import Description
from egoaco_jax.models.recognizer import Inputs, Recognizer, average_views
from egoaco_jax.video.frames import FrameSource
from egoaco_jax.weights import Weights, nest


class Scorer:
    """Compiles once, so keep it to score again. Every host must call it, and each gets all the logits."""

    def __init__(self, description: Description, model: Recognizer) -> None:
        self._views, self._config = description.views, description.config
        self._mesh = devices.data_mesh()

        def logits(weights: Weights, views: Inputs) -> dict[str, jax.Array]:
            return average_views(model, nest(weights), views).logits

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
        self, weights: Weights, clips: Sequence[FrameSource], on_batch: Callable[[], None] = lambda: None
    ) -> dict[str, np.ndarray]:
        """Logits [clips, classes] by task, averaged over the test views."""
        weights = {
            name: devices.replicate(value, self._mesh) if isinstance(value, np.ndarray) else value
            for name, value in weights.items()
        }
        batch_size = self._batch_size()
        load = functools.partial(
            evaluation_batch, clips, self._views, batch_size, devices.host_rows(batch_size)
        )
        batches = range(math.ceil(len(clips) / batch_size))
        results: list[dict[str, jax.Array]] = []
        with (
            prefetched(load, batches, self._config.run.workers) as loaded,
            progress("scoring", len(clips), "clips", disable=not devices.is_leader()) as bar,
        ):
            for views in loaded:
                results.append(self.logits(weights, devices.shard(views, self._mesh)))
                if len(results) > 1:  # one batch behind, so that the device never waits
                    results[-2] = jax.device_get(results[-2])
                    bar.update(batch_size)
                on_batch()
        return {task: np.concatenate([batch[task] for batch in results])[: len(clips)] for task in results[0]}

    def _batch_size(self) -> int:
        """As many views as a training micro-batch has clips, which is known to fit."""
        count = self._mesh.size
        per_device = self._config.batch_size // (
            count * self._config.run.micro_batches * self._views.test_views
        )
        return count * max(1, per_device)
