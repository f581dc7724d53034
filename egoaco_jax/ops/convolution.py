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

from egoaco_jax.ops import winograd

_SMALL = 1 << 17  # values in an input
_WIDE = 512  # channels of an output


class Geometry(NamedTuple):
    strides: tuple[int, ...]
    padding: tuple[int, ...]  # zeros on both sides of each axis, as in PyTorch


def conv(
    x: Array, kernel: Array, strides: tuple[int, ...] | None = None, padding: tuple[int, ...] | None = None
) -> Array:
    """Convolves x [N, *space, I] with kernel [*window, I, O] in x's dtype. By default it keeps the size."""
    return _conv(x, kernel.astype(x.dtype), _geometry(kernel, strides, padding))


def conv_by_patches(
    x: Array, kernel: Array, strides: tuple[int, ...] | None = None, padding: tuple[int, ...] | None = None
) -> Array:
    """`conv` as one product of patches and a matrix."""
    strides, padding = _geometry(kernel, strides, padding)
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
    products = patches.reshape(-1, patches.shape[-1]) @ kernel.astype(x.dtype).reshape(-1, kernel.shape[-1])
    return products.reshape(*patches.shape[:-1], -1)


def _geometry(kernel: Array, strides: tuple[int, ...] | None, padding: tuple[int, ...] | None) -> Geometry:
    window = kernel.shape[:-2]
    return Geometry(strides or (1,) * len(window), padding or tuple(extent // 2 for extent in window))


def _xla_conv(x: Array, kernel: Array, strides: tuple[int, ...], padding: tuple[int, ...]) -> Array:
    space = "DHW"[-len(strides) :]
    layout = (f"N{space}C", f"{space}IO", f"N{space}C")
    return lax.conv_general_dilated(
        x, kernel, strides, [(pad, pad) for pad in padding], dimension_numbers=layout
    )


def _suits_winograd(x: Array, kernel: Array, geometry: Geometry) -> bool:
    return geometry == ((1, 1), (1, 1)) and winograd.pays(x, kernel)


@functools.partial(jax.jit, static_argnums=2)  # traced once for each shape
def _forward(x: Array, kernel: Array, geometry: Geometry) -> Array:
    plain = functools.partial(_xla_conv, **geometry._asdict())
    on_cpu: Callable[[Array, Array], Array] = plain
    if _suits_winograd(x, kernel, geometry):
        on_cpu = winograd.conv
    elif math.prod(kernel.shape[:-2]) == 1 or kernel.shape[-1] >= _WIDE or x.size < _SMALL:
        # Copying the patches costs little beside their product.
        on_cpu = functools.partial(conv_by_patches, **geometry._asdict())
    return lax.platform_dependent(x, kernel, cpu=on_cpu, default=plain)


@functools.partial(jax.jit, static_argnums=0)
def _backward(geometry: Geometry, inputs: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    def gradients_of(form: Callable[..., Array]) -> Callable[..., tuple[Array, Array]]:
        return lambda x, kernel, cotangent: jax.vjp(lambda *a: form(*a, *geometry), x, kernel)[1](cotangent)

    on_cpu = winograd.gradients if _suits_winograd(*inputs, geometry) else gradients_of(conv_by_patches)
    return lax.platform_dependent(*inputs, cotangent, cpu=on_cpu, default=gradients_of(_xla_conv))


_conv = jax.custom_vjp(_forward, nondiff_argnums=(2,))
_conv.defvjp(lambda x, kernel, geometry: (_forward(x, kernel, geometry), (x, kernel)), _backward)
