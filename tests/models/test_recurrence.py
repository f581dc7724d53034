"""The scanned cell and its quicker derivative, against a Python loop that JAX differentiates by itself."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from egoaco_jax.models import HeadSettings, LSTACell, gate_tangents
from egoaco_jax.models.lsta import State, over_time
from egoaco_jax.weights import flatten, nest
from tests.helpers import random_like

SETTINGS = HeadSettings(memory_planes=6, memory_entries=4, formulation="printed")


def scanned(variables, state, *inputs):
    return nn.apply(gate_tangents.call, over_time(LSTACell)(SETTINGS))(variables, state, *inputs)


def looped(variables, state, *inputs):
    outputs = []
    for t in range(inputs[0].shape[1]):
        state, output = LSTACell(SETTINGS).apply(variables, state, *(x[:, t] for x in inputs))
        outputs.append(output)
    return state, jnp.stack(outputs, 1)


@pytest.mark.parametrize(
    "transform", ["plain", *(pytest.param(name, marks=pytest.mark.slow) for name in ("vmap", "remat"))]
)
def test_the_scan_gives_a_loops_values_and_gradients(transform):
    rng = np.random.default_rng(0)
    state = State(*rng.standard_normal((2, 2, 4, 5, 6), np.float32))
    inputs = rng.standard_normal((2, 3, 4, 5, 24), np.float32), rng.standard_normal((2, 3, 7), np.float32)
    shapes = jax.eval_shape(over_time(LSTACell)(SETTINGS).init, jax.random.key(0), state, *inputs)
    variables = nest(random_like(flatten(shapes)))

    def value_and_gradients(run):
        def loss(variables, state, inputs):
            return sum(jnp.sin(x).sum() for x in jax.tree.leaves(run(variables, state, *inputs)))

        def from_two_states(variables, state, inputs):
            states = jax.tree.map(lambda x: jnp.stack([x, -2 * x]), state)
            return jax.vmap(loss, (None, 0, None))(variables, states, inputs).sum()

        whole = {"plain": loss, "vmap": from_two_states, "remat": jax.checkpoint(loss)}[transform]
        return jax.tree.leaves(jax.jit(jax.value_and_grad(whole, (0, 1, 2)))(variables, state, inputs))

    for actual, expected in zip(value_and_gradients(scanned), value_and_gradients(looped), strict=True):
        assert np.abs(actual - expected).max() < 1e-5 * np.abs(expected).max()
