"""Times LSTA's recurrent convolution in a scan, forward and backward, in both forms that `ops` offers."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks.timing import Figures, typical_seconds
from benchmarks.workload import Workload
from egoaco_jax import ops


def _recurrence(form: Callable[[Array, Array], Array], steps: int, kernel: Array, hidden: Array) -> Array:
    def step(hidden: Array, _: None) -> tuple[Array, None]:
        return jnp.tanh(form(hidden, kernel).reshape(*hidden.shape, -1).sum(-1)), None

    return lax.scan(step, hidden, length=steps)[0].sum(dtype=jnp.float32)


def measure(workload: Workload) -> Figures:
    """Seconds for each form."""
    grid, planes, key = workload.size // 32, workload.memory, jax.random.key(0)
    dtype = jnp.bfloat16 if workload.gpu else jnp.float32
    hidden = jax.random.normal(key, (workload.batch, grid, grid, planes), dtype)
    kernel = jax.random.normal(key, (3, 3, planes, 4 * planes)) / (6 * planes**0.5)
    for form in (ops.conv, ops.conv_by_patches):
        gradient = jax.jit(jax.grad(functools.partial(_recurrence, form, workload.frames)))
        step = functools.partial(gradient, kernel, hidden)
        jax.block_until_ready(step())
        yield form.__name__, typical_seconds(step, jax.block_until_ready, workload.steps_alone)
