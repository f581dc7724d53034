"""`over_time` against a Python loop that JAX differentiates by itself."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from egoaco_jax.models import HeadSettings, LSTACell
from egoaco_jax.models.lsta import State
from egoaco_jax.models.recurrence import over_time


def looped(cell, state, *inputs):
    outputs = []
    for t in range(inputs[0].shape[1]):
        state, output = cell(state, *(x[:, t] for x in inputs))
        outputs.append(output)
    return state, jnp.stack(outputs, 1)


@pytest.mark.parametrize("transform", ["plain", "vmap", "remat"])
def test_the_scan_gives_a_loops_values_and_gradients(transform):
    rng = np.random.default_rng(0)
    state = State(*rng.standard_normal((2, 2, 4, 5, 6), np.float32))
    inputs = rng.standard_normal((2, 3, 4, 5, 24), np.float32), rng.standard_normal((2, 3, 7), np.float32)
    cell = LSTACell(HeadSettings(memory_planes=6, memory_entries=4, formulation="printed"))
    variables = nn.init(over_time, cell)(jax.random.key(0), state, *inputs)

    def value_and_gradients(run):
        def loss(variables, state, inputs):
            return sum(
                jnp.sin(x).sum() for x in jax.tree.leaves(nn.apply(run, cell)(variables, state, *inputs))
            )

        def from_two_states(variables, state, inputs):
            states = jax.tree.map(lambda x: jnp.stack([x, -2 * x]), state)
            return jax.vmap(loss, (None, 0, None))(variables, states, inputs).sum()

        whole = {"plain": loss, "vmap": from_two_states, "remat": jax.checkpoint(loss)}[transform]
        return jax.tree.leaves(jax.jit(jax.value_and_grad(whole, (0, 1, 2)))(variables, state, inputs))

    for actual, expected in zip(value_and_gradients(over_time), value_and_gradients(looped), strict=True):
        assert np.abs(actual - expected).max() < 1e-5 * np.abs(expected).max()
