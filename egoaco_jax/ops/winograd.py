"""3×3 convolutions by Winograd's F(4×4, 3×3), which multiplies a quarter as often (Lavin and Gray, 2016).

Each 6×6 tile d gives 4×4 outputs Aᵀ[(G k Gᵀ) ⊙ (Bᵀ d B)]A, so the work becomes 36 matrix products.
On a CPU that is about twice as fast as XLA's convolution, with a relative error near 1e-5.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_BT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_AT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
_GG = np.kron(_G, _G).astype(np.float32)
_PIXELS_IN_CACHE = 8192


def pays(x: Array, kernel: Array) -> bool:
    """Whether the products outweigh the transforms, for x [N, H, W, I] and a size-keeping convolution."""
    if kernel.shape[:2] != (3, 3) or x.dtype != jnp.float32 or min(kernel.shape[2:]) < 64:
        return False
    count, height, width, _ = x.shape
    tiles = count * _tiles(height) * _tiles(width)
    return tiles >= 48 and count * height * width >= 8 * tiles


def conv(x: Array, kernel: Array) -> Array:
    transformed = (_GG @ kernel.reshape(9, -1)).reshape(36, *kernel.shape[2:])

    def of(frames: Array) -> Array:
        return _from_tiles(_to_tiles(frames, _BT, margin=1) @ transformed, frames.shape)

    groups = _in_groups(x)
    return (of(x) if len(groups) == 1 else lax.map(of, groups)).reshape(*x.shape[:3], -1)


def gradients(x: Array, kernel: Array, cotangent: Array) -> tuple[Array, Array]:
    """With respect to x and to the kernel."""
    products = jnp.einsum("pti,pto->pio", _to_tiles(x, _BT, margin=1), _to_tiles(cotangent, _AT.T, margin=0))
    of_kernel = jnp.matmul(_GG.T, products.reshape(36, -1)).reshape(kernel.shape)
    return conv(cotangent, kernel[::-1, ::-1].swapaxes(2, 3)), of_kernel


def _in_groups(x: Array) -> Array:
    """Frames in equal groups whose tiles stay in the processor's cache."""
    count, height, width, _ = x.shape
    most = max(1, _PIXELS_IN_CACHE // (height * width))
    size = next((size for size in range(most, most // 3, -1) if count % size == 0), count)
    return x.reshape(-1, size, *x.shape[1:])


def _tiles(length: int) -> int:
    return -(-length // 4)


def _mix(matrix: np.ndarray, terms: Sequence[Array], axis: int) -> Array:
    """A small matrix times a list of arrays, as additions. The barrier keeps XLA from repeating them."""
    rows = [sum(float(m) * term for m, term in zip(row, terms, strict=True) if m) for row in matrix]
    return lax.optimization_barrier(jnp.stack(rows, axis))


def _to_tiles(x: Array, matrix: np.ndarray, margin: int) -> Array:
    """From [N, H, W, C] to transformed tiles [36, tiles, C], each reaching `margin` past its 4×4 square."""
    count, height, width, channels = x.shape
    down, across, taps = _tiles(height), _tiles(width), range(matrix.shape[1])
    x = jnp.pad(
        x,
        [(0, 0), (margin, 4 * down + 3 * margin - height), (margin, 4 * across + 3 * margin - width), (0, 0)],
    )
    x = x.reshape(count, down + margin, 4, -1, channels)
    x = _mix(matrix, [x[:, i // 4 : down + i // 4, i % 4] for i in taps], axis=0)
    x = x.reshape(6, count * down, across + margin, 4, channels)
    x = _mix(matrix, [x[:, :, i // 4 : across + i // 4, i % 4] for i in taps], axis=1)
    return x.reshape(36, -1, channels)


def _from_tiles(tiles: Array, shape: tuple[int, ...]) -> Array:
    count, height, width, _ = shape
    down, across = _tiles(height), _tiles(width)
    y = _mix(_AT, list(tiles.reshape(6, 6, count, down, across, -1)), axis=3)
    y = _mix(_AT, list(y), axis=4)
    return y.reshape(count, 4 * down, 4 * across, -1)[:, :height, :width]
