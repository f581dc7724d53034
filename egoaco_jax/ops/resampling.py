"""Resizing a grid [..., h, w, K] of features, as one small matrix for each axis."""

import jax.numpy as jnp
import numpy as np
from jax import Array

_SHARPNESS = -0.75  # PyTorch's. `jax.image.resize` has −0.5, and treats the edges otherwise.


def bicubic(grid: Array, height: int, width: int) -> Array:
    """PyTorch's `interpolate(mode="bicubic", align_corners=False)`."""
    return _by_axis(grid, _cubic_weights(grid.shape[-3], height), _cubic_weights(grid.shape[-2], width))


def average_cells(grid: Array, pool: int) -> Array:
    """Means of pool×pool cells. Where `pool` does not divide a side, the cells shrink to tile it evenly."""
    return _by_axis(grid, *(_area_weights(side, -(-side // pool)) for side in grid.shape[-3:-1]))


def _by_axis(grid: Array, rows: np.ndarray, columns: np.ndarray) -> Array:
    if (len(rows), len(columns)) == grid.shape[-3:-1]:
        return grid
    exact = grid.astype(jnp.promote_types(grid.dtype, jnp.float32))
    exact = jnp.einsum("ih,...hwk->...iwk", rows.astype(exact.dtype), exact, precision="highest")
    exact = jnp.einsum("jw,...iwk->...ijk", columns.astype(exact.dtype), exact, precision="highest")
    return exact.astype(grid.dtype)


def _cubic_weights(old: int, new: int) -> np.ndarray:
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), _SHARPNESS
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum("nt,nto->no", weights, np.eye(old)[taps.clip(0, old - 1)])


def _area_weights(old: int, new: int) -> np.ndarray:
    return np.eye(old).repeat(new, axis=0).reshape(new, old, old).mean(1)
