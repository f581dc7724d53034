"""What an export returns, and the StableHLO program that runs it with JAX alone."""

import dataclasses

import jax
import jax.numpy as jnp
from etils import epath

from egoaco_jax.description import Description
from egoaco_jax.models.recognizer import Inputs
from egoaco_jax.weights import Weights, nest


@dataclasses.dataclass(frozen=True)
class Export:
    folder: epath.Path
    description: Description

    def __str__(self) -> str:
        return f"{self.description}. Weights: {self.description.weights_in_words}."


def stablehlo_program(description: Description, weights: Weights) -> bytes:
    """`program.call(weights, inputs)` gives float32 logits by task, for any number of clips."""
    module = description.with_precision("float32").build_model().sharing_branches(weights)

    def one_clip(weights: Weights, inputs: Inputs) -> dict[str, jax.Array]:
        prediction = module.bind(nest(weights))({stream: x[None] for stream, x in inputs.items()})
        return {task: logits[0] for task, logits in prediction.logits.items()}

    # Under vmap the model sees plain sizes, and only JAX has to reason about the symbolic one.
    logits = jax.jit(jax.vmap(one_clip, in_axes=(None, 0)))
    shapes = {name: jax.ShapeDtypeStruct(value.shape, jnp.float32) for name, value in weights.items()}
    inputs = jax.export.symbolic_args_specs(description.abstract_inputs(1), "clips, ...")
    # Tracebacks in the program would hold this machine's paths.
    limit = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        return bytes(jax.export.export(logits, platforms=("cpu", "cuda", "tpu"))(shapes, inputs).serialize())
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)
