"""Scans a convolutional cell over time, with each kernel's gradient as one product over all steps.

Plain differentiation makes a kernel-sized gradient at every step and adds it up, which takes half of the
backward pass. Here the scan only keeps each convolution's input and the cotangent of its output.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.core import unfreeze
from jax import Array, lax

from egoaco_jax.models.layers import INPUTS, OFFSETS
from egoaco_jax.ops import conv


def over_time(cell: nn.Module, state: Any, *inputs: Array) -> tuple[Any, Array]:
    """The last state and the outputs [B, T, ...] of `cell(state, *inputs)`, for inputs [B, T, ...].

    The cell's submodules are `Conv`s, each called once, on maps as large as the first input's.
    """
    steps = [x.swapaxes(0, 1) for x in inputs]
    if cell.is_initializing():
        cell(state, *(x[0] for x in steps))
    params: Any = cell.variables["params"]
    state, outputs = _scan(cell.clone(), unfreeze(params), state, steps)
    return state, outputs.swapaxes(0, 1)


def _run(cell: nn.Module, params: Any, state: Any, steps: list[Array], offsets: Any) -> tuple[Any, Any]:
    """The scan's result, and the inputs of the cell's convolutions. `offsets` are added to their outputs."""

    def step(state: Any, now: Any) -> tuple[Any, Any]:
        inputs, offsets = now
        variables = {"params": params, OFFSETS: offsets}
        (state, output), kept = cell.apply(variables, state, *inputs, mutable=INPUTS)
        return state, (output, kept.get(INPUTS))

    state, (outputs, kept) = lax.scan(step, state, (steps, offsets))
    return (state, outputs), kept


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scan(cell: nn.Module, params: Any, state: Any, steps: list[Array]) -> tuple[Any, Array]:
    return _run(cell, params, state, steps, offsets={})[0]


def _forward(cell: nn.Module, params: Any, state: Any, steps: list[Array]) -> tuple[Any, Any]:
    kernels = {name: layer["kernel"] for name, layer in params.items() if isinstance(layer, dict)}
    offsets = {
        name: {"y": jnp.zeros((*steps[0].shape[:-1], kernel.shape[-1]), kernel.dtype)}
        for name, kernel in kernels.items()
    }
    run = functools.partial(_run, cell)
    result, pull_back, kept = jax.vjp(run, params, state, steps, offsets, has_aux=True)
    return result, (pull_back, kernels, kept)


def _backward(cell: nn.Module, saved: Any, cotangent: Any) -> tuple[Any, Any, list[Array]]:
    pull_back, kernels, kept = saved
    of_params, of_state, of_steps, of_offsets = pull_back(cotangent)
    for name, kernel in kernels.items():  # The compiler drops the scan's own sums, which are now unused.
        x, of_y = (lax.collapse(array, 0, 2) for array in (kept[name]["x"], of_offsets[name]["y"]))
        (of_params[name]["kernel"],) = jax.vjp(functools.partial(conv, x), kernel)[1](of_y.astype(x.dtype))
    return of_params, of_state, of_steps


_scan.defvjp(_forward, _backward)
