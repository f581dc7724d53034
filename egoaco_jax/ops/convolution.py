"""One convolution for the whole package, in the form that each platform runs fastest.

Accelerators get XLA's own. On a CPU, XLA runs a convolution's gradient about 50 times too slowly inside
a loop (LSTA's scan, gradient accumulation), so there the gradients are always matrix products.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from egoaco_jax.ops import bilinear, winograd
from egoaco_jax.ops.bilinear import W, Y
from egoaco_jax.ops.products import is_rounded, rounded_product

_SMALL = 1 << 17  # values in an input
_WIDE = 512  # channels of an output
# With fewer, XLA rounds a batch's last pixels differently, so a stored feature would depend on its place.
_FEWEST = 32


def conv(
    x: Array, kernel: Array, strides: tuple[int, ...] | None = None, padding: tuple[int, ...] | None = None
) -> Array:
    """Convolves x [N, *space, I] with kernel [*window, I, O] in x's dtype. By default it keeps the size."""
    return bilinear.apply(_convolution(kernel, strides, padding), x, kernel.astype(x.dtype))


def conv_by_patches(
    x: Array,
    kernel: Array,
    strides: tuple[int, ...] | None = None,
    padding: tuple[int, ...] | None = None,
    multiply: Callable[[Array, Array], Array] = jnp.matmul,
) -> Array:
    """`conv` as one product of patches and a matrix."""
    strides, padding, _ = _convolution(kernel, strides, padding)
    window = kernel.shape[:-2]
    x = jnp.pad(x, [(0, 0), *((pad, pad) for pad in padding), (0, 0)])
    reach = [size - extent + 1 for size, extent in zip(x.shape[1:-1], window, strict=True)]
    shifts = [
        lax.slice(
            x, (0, *at, 0), (len(x), *map(sum, zip(at, reach, strict=True)), x.shape[-1]), (1, *strides, 1)
        )
        for at in itertools.product(*map(range, window))
    ]
    patches = jnp.concatenate(shifts, axis=-1)
    products = multiply(patches.reshape(-1, patches.shape[-1]), kernel.reshape(-1, kernel.shape[-1]))
    return products.reshape(*patches.shape[:-1], -1)


class _Convolution(NamedTuple):
    """A `bilinear.Function`."""

    strides: tuple[int, ...]
    padding: tuple[int, ...]  # zeros on both sides of each axis, as in PyTorch
    precision: str | None  # that of the caller, because a primitive is lowered later

    def plain(self, x: Array, kernel: Array) -> Array:
        space = "DHW"[-len(self.strides) :]
        layout, pads = (f"N{space}C", f"{space}IO", f"N{space}C"), [(pad, pad) for pad in self.padding]
        return lax.conv_general_dilated(
            x, kernel, self.strides, pads, dimension_numbers=layout, precision=self.precision
        )

    def on_cpu(self, call: bilinear.Call, a: Array, b: Array) -> Array:
        x, kernel = (jax.ShapeDtypeStruct(shape, a.dtype) for shape in call.shapes)
        if self.strides == self.padding == (1, 1) and winograd.pays(x, kernel):
            if call.wanted == W:
                return winograd.kernel_gradient(a, b)
            return winograd.conv(a, b) if call.wanted == Y else winograd.conv(b, a, transposed=True)
        by_patches = functools.partial(conv_by_patches, strides=self.strides, padding=self.padding)
        if a.dtype == jnp.float32 and is_rounded(kernel, self.precision):
            return call.by_transposing(functools.partial(by_patches, multiply=rounded_product), a, b)
        # Copying the patches costs little beside their product.
        suits_patches = math.prod(kernel.shape[:-2]) == 1 or kernel.shape[-1] >= _WIDE or x.size < _SMALL
        if call.wanted == Y and not suits_patches:
            outputs = kernel.shape[-1]
            widened = jnp.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, max(0, _FEWEST - outputs))])
            return self.plain(a, widened)[..., :outputs]
        return call.by_transposing(by_patches, a, b)


def _convolution(
    kernel: Array, strides: tuple[int, ...] | None, padding: tuple[int, ...] | None
) -> _Convolution:
    window = kernel.shape[:-2]
    strides, padding = strides or (1,) * len(window), padding or tuple(extent // 2 for extent in window)
    return _Convolution(strides, padding, jax.default_matmul_precision.value)
