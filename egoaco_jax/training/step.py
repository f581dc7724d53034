"""One optimizer step, compiled over a data mesh.

Only the trainable weights are differentiated, so nothing below the first of them has a backward pass.
Each device sums its own micro-batches, and the devices then exchange gradients and metrics once.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from clu import metrics
from jax import Array, lax
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from egoaco_jax import devices
from egoaco_jax.description import Description
from egoaco_jax.models import Recognizer
from egoaco_jax.training.stages import StagePlan
from egoaco_jax.weights import Weights, nest

Batch = Mapping[str, Any]
Averages = dict[str, metrics.Average]


class TrainState(NamedTuple):
    trainable: Weights
    optimizer: optax.OptState
    seed: Array | np.ndarray  # of the dropout. It is no constant, so that all seeds share a compiled step


class StepReport(NamedTuple):
    averages: Averages  # over the clips of the global batch
    gradient_norm: Array
    learning_rate: Array
    stop_requests: Array  # from any host, so that all of them stop after the same step


def split_weights(weights: Weights, plan: StagePlan) -> tuple[Weights, Weights]:
    """The trainable weights and the frozen ones."""
    frozen = {name: value for name, value in weights.items() if name not in plan.trainable}
    return {name: weights[name] for name in sorted(plan.trainable)}, frozen


def abstract_state(plan: StagePlan, weights: Weights) -> TrainState:
    return jax.eval_shape(
        lambda w: TrainState(w, plan.optimizer.init(w), jnp.int32(0)), split_weights(weights, plan)[0]
    )


def make_step(
    description: Description,
    plan: StagePlan,
    mesh: Mesh | AbstractMesh,
    model: Recognizer | None = None,
    start: int = 0,
) -> Any:
    """`step(state, frozen, batch, stop_requests) -> (state, report)`, which consumes `state`.

    The batch's inputs have been through `start` stages. `stop_requests` has one number for each device.
    `model` replaces the stage's own, as one that shares its frozen branches does.
    """
    config = description.config
    model = model or description.build_model(plan.settings)
    tasks = description.vocabulary.tasks
    trained_tasks = plan.settings.tasks(tasks)
    micro_batches = config.run.micro_batches

    def loss(trainable: Weights, frozen: Weights, batch: Batch, seed: Any) -> tuple[Array, Averages]:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), batch["positions"])
        prediction: Any = model.apply(nest(trainable | frozen), batch["inputs"], keys, start)
        values = {}
        for task in trained_tasks:
            logits, labels = prediction.logits[task], batch["labels"][:, tasks.index(task)]
            values[f"{task}_loss"] = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
            values[f"{task}_top1"] = 100.0 * (logits.argmax(-1) == labels)
        values["loss"] = sum(values[f"{task}_loss"] for task in trained_tasks)  # Eq. 31
        averages = {name: metrics.Average.from_model_output(value) for name, value in values.items()}
        return averages["loss"].total / config.batch_size, averages

    def gradients(state: TrainState, frozen: Weights, batch: Batch) -> tuple[Weights, Averages]:
        def of(part: Batch) -> tuple[Weights, Averages]:
            return jax.grad(loss, has_aux=True)(state.trainable, frozen, part, state.seed)

        if micro_batches == 1:
            return of(batch)
        parts = jax.tree.map(lambda x: x.reshape(micro_batches, -1, *x.shape[1:]), batch)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(of, jax.tree.map(lambda x: x[0], parts)))
        return lax.scan(lambda total, part: (jax.tree.map(jnp.add, total, of(part)), None), zeros, parts)[0]

    def step(
        state: TrainState, frozen: Weights, batch: Batch, stop_requests: Array
    ) -> tuple[TrainState, StepReport]:
        grads, averages = gradients(state, frozen, batch)
        grads, averages, stop_requests = lax.psum((grads, averages, stop_requests[0]), devices.AXIS)
        updates, optimizer = plan.optimizer.update(grads, state.optimizer, state.trainable)
        _, count = optax.tree_utils.tree_get_all_with_path(state.optimizer, "count")[-1]
        report = StepReport(
            averages, optax.tree.norm(grads), jnp.asarray(plan.schedule(count)), stop_requests
        )
        return TrainState(optax.apply_updates(state.trainable, updates), optimizer, state.seed), report

    whole, by_clip = PartitionSpec(), PartitionSpec(devices.AXIS)
    per_device = jax.shard_map(
        step, mesh=mesh, in_specs=(whole, whole, by_clip, by_clip), out_specs=whole, check_vma=False
    )
    return devices.jit(per_device, donate_argnums=0)


def trace_step(
    description: Description, plan: StagePlan, mesh: Mesh | AbstractMesh, model: Recognizer | None = None
) -> Any:
    """The step for shapes alone, to count or to lower."""
    size, weights = description.config.batch_size, description.abstract_weights()
    batch = {
        "inputs": description.abstract_inputs(size),
        "labels": jax.ShapeDtypeStruct((size, len(description.vocabulary.tasks)), jnp.int32),
        "positions": jax.ShapeDtypeStruct((size,), jnp.uint32),
    }

    def placed(tree: Any, *axes: str) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)

    whole = placed((abstract_state(plan, weights), split_weights(weights, plan)[1]))
    by_clip = placed((batch, jax.ShapeDtypeStruct((mesh.size,), jnp.int32)), devices.AXIS)
    return make_step(description, plan, mesh, model).trace(*whole, *by_clip)
