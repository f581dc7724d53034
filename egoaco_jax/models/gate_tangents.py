"""A quicker derivative for LSTA's scanned cell, with the same values in forward and reverse mode.

The cell adds K ∗ h to the gates that `from_y` feeds, so a change dK of a kernel acts as a change dK ∗ h of
`from_y`. Taken that way, a kernel's gradient is one convolution over all steps instead of a sum of small
ones inside the scan, which makes LSTA's forward and backward pass a sixth shorter on a CPU.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array, lax

from egoaco_jax.ops import conv
from egoaco_jax.ops.products import rounded_ahead


def call(scanned: nn.Module, state: Any, from_y: Array, mean_y: Array) -> Any:
    """`scanned(state, from_y, mean_y)`. The cell sows each convolution's input as `NAME_input`."""
    if scanned.is_initializing():
        return scanned(state, from_y, mean_y)
    return _apply(scanned.clone(), flatten_dict(scanned.variables["params"]), state, from_y, mean_y)


def _kernels(params: Any) -> Any:
    return {path: rounded_ahead(value) for path, value in params.items() if path[-1] == "kernel"}


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _apply(scanned: nn.Module, params: Any, *inputs: Any) -> Any:
    return scanned.apply({"params": unflatten_dict(params | _kernels(params))}, *inputs)


@_apply.defjvp
def _jvp(scanned: nn.Module, primals: Any, tangents: Any) -> tuple[Any, Any]:
    kernels = _kernels(primals[0])

    def with_fixed_kernels(params: Any, *inputs: Any) -> Any:
        return scanned.apply({"params": unflatten_dict(params | kernels)}, *inputs, mutable="intermediates")

    result, linear, sown = jax.linearize(with_fixed_kernels, *primals, has_aux=True)
    d_params, d_state, d_gates, d_mean_y = tangents
    for name, _ in kernels:
        (x,) = sown["intermediates"][f"{name}_input"]
        change = conv(lax.collapse(x, 0, 2), d_params[name, "kernel"])
        change = change.reshape(*x.shape[:-1], -1).astype(d_gates.dtype)
        # A convolution with fewer planes feeds the last gate, o.
        d_gates += jnp.pad(change, [(0, 0)] * 4 + [(d_gates.shape[-1] - change.shape[-1], 0)])
    return result, linear(d_params, d_state, d_gates, d_mean_y)
