"""A stage's weights and optimizer on the devices, and their way to and from a checkpoint."""

from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from egoaco_jax import devices
from egoaco_jax.errors import UserError
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.training.stages import StagePlan
from egoaco_jax.training.step import Batch, StepReport, TrainState, abstract_state, split_weights
from egoaco_jax.weights import Weights

DIVERGENCE_ADVICE = (
    "No checkpoint holds these weights. Resume with a lower --config.learning_rate_scale, "
    "or start a new run with --config.model.formulation=stable"
)


def _by_name(optimizer: Any) -> Weights:
    leaves = jax.tree.leaves_with_path(optimizer)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def abstract_optimizer(plan: StagePlan, weights: Weights) -> Weights:
    """The shapes of `Checkpoint.optimizer` during a stage."""
    return _by_name(abstract_state(plan, weights).optimizer)


class LiveState:
    def __init__(self, checkpoint: Checkpoint, plan: StagePlan, mesh: Mesh, step_function: Any) -> None:
        self.step, self.plan, self._step_function = checkpoint.step, plan, step_function
        trainable, self._frozen_on_host = split_weights(checkpoint.weights, plan)
        like = abstract_state(plan, checkpoint.weights).optimizer
        # Every optimizer's state starts at zero.
        stored = checkpoint.optimizer or {
            name: np.zeros(x.shape, x.dtype) for name, x in _by_name(like).items()
        }
        optimizer = jax.tree.unflatten(jax.tree.structure(like), [stored[name] for name in _by_name(like)])
        self._state, self._frozen = devices.replicate(
            (TrainState(trainable, optimizer, np.array(plan.seed, np.int32)), self._frozen_on_host), mesh
        )
        self._requests = [devices.shard(np.full(jax.local_device_count(), n, np.int32), mesh) for n in (0, 1)]
        self._earlier_requests = self._latest_requests = np.int32(0)

    def advance(self, batch: Batch, request_stop: bool = False) -> StepReport:
        """Starts a step, and returns before the devices have finished it."""
        self._state, report = self._step_function(
            self._state, self._frozen, batch, self._requests[request_stop]
        )
        self.step += 1
        self._earlier_requests, self._latest_requests = self._latest_requests, report.stop_requests
        return report

    def hosts_agree_to_stop(self) -> bool:
        """Whether any host asked in the step before the latest, which every host learns without waiting."""
        return bool(jax.device_get(self._earlier_requests))

    @property
    def weights(self) -> Weights:
        return self._frozen | self._state.trainable

    def checkpoint(self) -> Checkpoint:
        ended = self.step == self.plan.steps.stop
        trainable, optimizer = jax.device_get(
            (self._state.trainable, {} if ended else _by_name(self._state.optimizer))
        )
        for name, value in (trainable | optimizer).items():
            if not np.isfinite(value).all():
                raise UserError(f"{name} is not finite after step {self.step}. {DIVERGENCE_ADVICE}")
        return Checkpoint(self.step, self._frozen_on_host | trainable, optimizer)
