"""3×3 convolutions by Winograd's F(m×n, 3×3), with a quarter of the products (Lavin and Gray, 2016).

Each tile d gives m×n outputs Aᵀ[(G k Gᵀ) ⊙ (Bᵀ d B)]A, so the work becomes (m + 2)(n + 2) matrix products.
On a CPU that is about twice as fast as XLA's convolution, with a relative error near 1e-5.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from egoaco_jax.cores import usable_cores

# For a tile's side, the points at which polynomials are evaluated. They minimise the rounding error's growth.
_POINTS = {
    4: (0, 0.65, -0.65, 1.53, -1.53, np.inf),
    5: (0, 0.57, -0.57, 1.18, -1.18, 3.5, -3.5),
    7: (0, 0.46, -0.46, 0.89, -0.89, 1.48, -1.48, 4.3, -4.3),
}
# The larger tiles fit ResNet's maps of 7 and 14 with little padding. 7×7 would triple the error.
_TILES = ((4, 4), (7, 4), (7, 5))
_CHANNELS_FOR_LARGER_TILES = 256
_WITH_TRANSFORMS = 1.3  # what the tiles' transforms make of the products' time
_KERNEL_COST = 60  # transforming and packing a kernel takes as long as multiplying this many tiles by it
# Input values in a group of frames. A larger group spills from the cache; a smaller one leaves cores idle.
_VALUES_A_CORE = 1 << 20
_MOST_UNROLLED = 4  # groups. A loop costs a copy of the result


class _Axis(NamedTuple):
    """The one-dimensional algorithm for tiles of one side."""

    side: int
    data: np.ndarray  # Bᵀ
    kernel: np.ndarray  # G
    output: np.ndarray  # Aᵀ


_Tiling = tuple[_Axis, _Axis]  # down and across
_Shaped = Array | jax.ShapeDtypeStruct


@functools.cache
def _axis(side: int) -> _Axis:
    angles = np.arctan(_POINTS[side])[:, None]  # homogeneous coordinates, in which ∞ is an ordinary point

    def vandermonde(terms: int) -> np.ndarray:
        return np.sin(angles) ** np.arange(terms) * np.cos(angles) ** np.arange(terms)[::-1]

    matrices = np.linalg.inv(vandermonde(side + 2)).T, vandermonde(3), vandermonde(side).T
    return _Axis(side, *(matrix.round(12) for matrix in matrices))  # so that zeros are exact


def _cost(x: _Shaped, tile: tuple[int, int]) -> int:
    """In products of a vector and a matrix [I, O]."""
    count, height, width, _ = x.shape
    tiles = count * -(-height // tile[0]) * -(-width // tile[1])
    return (tile[0] + 2) * (tile[1] + 2) * (tiles + _KERNEL_COST)


def _best_tile(x: _Shaped, kernel: _Shaped) -> tuple[int, int]:
    tiles = _TILES if min(kernel.shape[2:]) >= _CHANNELS_FOR_LARGER_TILES else _TILES[:1]
    return min(tiles, key=functools.partial(_cost, x))


def pays(x: _Shaped, kernel: _Shaped) -> bool:
    """Whether the products outweigh the transforms, for x [N, H, W, I] and a size-keeping convolution."""
    if kernel.shape[:2] != (3, 3) or x.dtype != jnp.float32 or min(kernel.shape[2:]) < 64:
        return False
    plain_cost = 9 * x.size // x.shape[-1]
    return _WITH_TRANSFORMS * _cost(x, _best_tile(x, kernel)) < plain_cost


def conv(x: Array, kernel: Array, transposed: bool = False) -> Array:
    """If `transposed`, it takes a cotangent back through the convolution."""
    down, across = tiling = _tiling(x, kernel)
    transform = _kernel_transform(tiling)[:, :: -1 if transposed else 1]
    transformed = (transform @ kernel.reshape(9, -1)).reshape(-1, *kernel.shape[2:])

    def of(_: None, frames: Array) -> tuple[None, Array]:
        tiles = _to_tiles(frames, down.data, across.data, margin=1)
        products = jnp.einsum("pto,pio->pti" if transposed else "pti,pio->pto", tiles, transformed)
        return None, _from_tiles(products, tiling, frames.shape)

    groups = _in_groups(x)
    return lax.scan(of, None, groups, unroll=len(groups) <= _MOST_UNROLLED)[1].reshape(*x.shape[:3], -1)


def kernel_gradient(x: Array, cotangent: Array) -> Array:
    kernel = jax.ShapeDtypeStruct((3, 3, x.shape[-1], cotangent.shape[-1]), x.dtype)
    down, across = tiling = _tiling(x, kernel)
    products = jnp.einsum(
        "pti,pto->pio",
        _to_tiles(x, down.data, across.data, margin=1),
        _to_tiles(cotangent, down.output.T, across.output.T, margin=0),
    )
    of_kernel = jnp.matmul(_kernel_transform(tiling).T, products.reshape(len(products), -1))
    return of_kernel.reshape(kernel.shape)


def _tiling(x: _Shaped, kernel: _Shaped) -> _Tiling:
    down, across = _best_tile(x, kernel)
    return _axis(down), _axis(across)


def _kernel_transform(tiling: _Tiling) -> np.ndarray:
    return np.kron(tiling[0].kernel, tiling[1].kernel).astype(np.float32)


def _in_groups(x: Array) -> Array:
    """Frames in equal groups whose tiles stay in the processor's cache."""
    count = len(x)
    most = max(1, usable_cores() * _VALUES_A_CORE * count // x.size)
    size = next((size for size in range(most, most // 3, -1) if count % size == 0), count)
    return x.reshape(-1, size, *x.shape[1:])


def _mix(matrix: np.ndarray, terms: Sequence[Array], axis: int) -> Array:
    """A small matrix times a list of arrays, as additions, with the rows along a new `axis`.

    XLA makes one loop of a concatenation only up to 8 parts, so a larger matrix goes in blocks of rows.
    """
    terms = [lax.expand_dims(term, [axis]) for term in terms]
    shape = [-1 if each == axis else 1 for each in range(terms[0].ndim)]

    def times(rows: np.ndarray) -> Array:
        columns = zip(rows.T.astype(np.float32), terms, strict=True)
        return functools.reduce(lax.add, (lax.mul(c.reshape(shape), term) for c, term in columns if c.any()))

    blocks = np.array_split(matrix, len(matrix) if len(matrix) <= 8 else 3)
    return lax.concatenate([times(rows) for rows in blocks], axis)


def _to_tiles(x: Array, down: np.ndarray, across: np.ndarray, margin: int) -> Array:
    """From [N, H, W, C] to transformed tiles [points, tiles, C], each reaching `margin` past its outputs."""
    sides = len(down) - 2, len(across) - 2
    pads = [(margin, margin + -length % side) for length, side in zip(x.shape[1:3], sides, strict=True)]
    x = jnp.pad(x, [(0, 0), *pads, (0, 0)])
    for matrix, side, axis, points_axis in ((down, sides[0], 1, 0), (across, sides[1], 3, 1)):
        taps = matrix.shape[1]
        reach = x.shape[axis] - taps + 1
        x = _mix(matrix, [lax.slice_in_dim(x, i, i + reach, side, axis) for i in range(taps)], points_axis)
    return x.reshape(len(down) * len(across), -1, x.shape[-1])


def _from_tiles(tiles: Array, tiling: _Tiling, shape: tuple[int, ...]) -> Array:
    (count, height, width, _), (down, across), channels = shape, tiling, tiles.shape[-1]
    rows = -(-height // down.side)
    y = tiles.reshape(down.side + 2, across.side + 2, count, rows, -1, channels)
    y = _mix(across.output, list(_mix(down.output, list(y), axis=3)), axis=4)
    return y.reshape(count, rows * down.side, -1, channels)[:, :height, :width]
