"""3×3 pools over x [N, H, W, C]. A CPU takes one axis at a time, four times as fast as XLA's windows."""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax


def max_3x3(x: Array, stride: int, padding: tuple[int, int] = (0, 0)) -> Array:
    """`padding` goes before and after each axis."""
    return lax.platform_dependent(
        x,
        cpu=lambda x: _by_axes(x, _first_largest, -jnp.inf, stride, padding),
        default=lambda x: nn.max_pool(x, (3, 3), (stride, stride), (padding, padding)),
    )


def mean_3x3(x: Array) -> Array:
    """It keeps the size and, like PyTorch's and Caffe's, counts the padding."""
    return lax.platform_dependent(
        x,
        cpu=lambda x: _by_axes(x, jnp.add, 0, 1, (1, 1)) / 9,
        default=lambda x: nn.avg_pool(x, (3, 3), padding="SAME", count_include_pad=True),
    )


def _by_axes(x: Array, join: Callable, outside: float, stride: int, padding: tuple[int, int]) -> Array:
    for axis in (2, 1):
        x = jnp.pad(x, [padding if each == axis else (0, 0) for each in range(4)], constant_values=outside)
        x = functools.reduce(
            join, (lax.slice_in_dim(x, i, x.shape[axis] - 2 + i, stride, axis) for i in range(3))
        )
    return x


def _first_largest(a: Array, b: Array) -> Array:
    """As in XLA's windows, the first of equal values gets the whole gradient. A NaN is passed on."""
    return jnp.where((a >= b) | jnp.isnan(a), a, b)
