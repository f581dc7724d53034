"""Contenders that show where a step's time goes: the device's best rate, and LSTA's recurrent convolution."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from benchmarks.turns import Turns
from benchmarks.workload import Workload
from egoaco_jax import ops

_REPEATS = 8


def _dtype(workload: Workload) -> jnp.dtype:
    return jnp.bfloat16 if workload.gpu else jnp.float32


def matrix_product(workload: Workload) -> tuple[Callable[[], Array], float]:
    """Some large square products, and their FLOPs."""
    matrix = jax.random.normal(jax.random.key(0), (workload.matrix_side,) * 2, _dtype(workload))

    def multiply() -> Array:
        return jax.block_until_ready([matrix @ matrix for _ in range(_REPEATS)])

    multiply()
    return multiply, _REPEATS * 2 * workload.matrix_side**3


def at_the_matrix_rate(turns: Turns, stage: int) -> None:
    """How long a view would take, if the FLOPs that it needs ran as fast as a large product's."""
    multiply, flops = matrix_product(turns.workload)
    turns.repeat({}, multiply, flops / turns.workload.flops(stage))


def _recurrence(form: Callable[[Array, Array], Array], steps: int, kernel: Array, hidden: Array) -> Array:
    def step(hidden: Array, _: None) -> tuple[Array, None]:
        return jnp.tanh(form(hidden, kernel).reshape(*hidden.shape, -1).sum(-1)).astype(hidden.dtype), None

    return lax.scan(step, hidden, length=steps)[0].sum(dtype=jnp.float32)


def recurrent_convolution(turns: Turns, form: str) -> None:
    """Forward and backward in a scan, in one of the forms that `ops` offers."""
    workload, key = turns.workload, jax.random.key(0)
    grid, planes = workload.size // 32, workload.memory
    hidden = jax.random.normal(key, (workload.batch, grid, grid, planes), _dtype(workload))
    kernel = jax.random.normal(key, (3, 3, planes, 4 * planes)) / (6 * planes**0.5)
    gradient = jax.jit(jax.grad(functools.partial(_recurrence, getattr(ops, form), workload.frames)))
    results = {"gradient norm": jnp.linalg.norm(gradient(kernel, hidden).ravel())}
    turns.repeat(results, lambda: gradient(kernel, hidden).block_until_ready(), workload.batch)
