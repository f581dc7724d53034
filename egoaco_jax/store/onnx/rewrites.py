"""Primitives that ONNX has no operator for, written in JAX with those that it has."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive

from egoaco_jax.ops import bilinear
from egoaco_jax.store.onnx.nodes import Shape, Untranslatable

# ONNX's Gather and ScatterElements, which do less than JAX's.
take_rows, merge_elements = Primitive("take_rows"), Primitive("merge_elements")
take_rows.def_abstract_eval(lambda table, rows: table.update(shape=rows.shape + table.shape[1:]))
merge_elements.def_abstract_eval(lambda x, *_, **__: x)


def _gather(
    x: Array, indices: Array, dimension_numbers: Any, slice_sizes: Shape, mode: Any, **_: Any
) -> Array:
    """The axes that are indexed become one, whose rows are then taken."""
    kept, collapsed, indexed, paired, paired_with = dimension_numbers
    places = indices.shape[:-1]
    starts = {axis: lax.index_in_dim(indices, i, -1, keepdims=False) for i, axis in enumerate(indexed)}
    for axis, along in zip(paired, paired_with, strict=True):
        starts[axis] = lax.broadcasted_iota(indices.dtype, places, along)
    rows: Any = 0
    for i, (axis, start) in enumerate(starts.items()):
        if mode == lax.GatherScatterMode.CLIP:
            start = jnp.clip(start, 0, x.shape[axis] - slice_sizes[axis])
        window = start.reshape(*places, *(1,) * (i + 1)) + jnp.arange(slice_sizes[axis])
        rows = window + rows[..., None] * x.shape[axis] if i else window

    order = [*starts, *(axis for axis in range(x.ndim) if axis not in starts)]
    limits = [x.shape[axis] if axis in starts else size for axis, size in enumerate(slice_sizes)]
    table = lax.collapse(lax.slice(x, (0,) * x.ndim, limits).transpose(order), 0, len(starts))
    windows = take_rows.bind(table, rows).transpose(*range(len(places)), *(len(places) + np.argsort(order)))
    windows = windows.squeeze([len(places) + axis for axis in (*collapsed, *paired)])
    return jnp.moveaxis(windows, range(len(places), windows.ndim), kept)


def _scatter(
    reduction: str, x: Array, indices: Array, updates: Array, dimension_numbers: Any, mode: Any, **_: Any
) -> Array:
    """A reduction by segments. Terms whose index is out of range go to one more, which is dropped."""
    kept, axes, indexed, *paired = dimension_numbers
    is_simple = indices.ndim == 2 and len(axes) == 1 and axes == indexed and axes[0] not in kept
    if not is_simple or any(paired) or mode == lax.GatherScatterMode.CLIP:
        raise Untranslatable("writing at indices other than by segments")
    axis, segments = int(axes[0]), x.shape[axes[0]]
    places = jnp.where((indices >= 0) & (indices < segments), indices, segments)[:, 0]
    padded = jnp.pad(x, [(0, int(each == axis)) for each in range(x.ndim)])
    places = lax.broadcast_in_dim(places, updates.shape, [axis])
    merged = merge_elements.bind(padded, places, updates, axis=axis, reduction=reduction)
    return lax.slice_in_dim(merged, 0, segments, axis=axis)


def _split(x: Array, sizes: Shape, axis: int) -> list[Array]:
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [lax.slice_in_dim(x, start, stop, axis=axis) for start, stop in edges]


def _dynamic_slice(x: Array, *starts: Array, slice_sizes: Shape) -> Array:
    axes = tuple(range(x.ndim))
    moved = tuple(axis for axis in axes if slice_sizes[axis] != x.shape[axis]) or axes[:1]
    numbers = lax.GatherDimensionNumbers(axes, (), moved)
    return _gather(
        x, jnp.stack([starts[axis] for axis in moved]), numbers, slice_sizes, lax.GatherScatterMode.CLIP
    )


REWRITES: dict[str, Callable[..., Any]] = {
    bilinear.primitive.name: bilinear.plain,  # a runtime has its own ways with each processor
    "dynamic_slice": _dynamic_slice,
    "erfc": lambda x, **_: 1 - lax.erf(x),
    "expm1": lambda x, **_: jnp.exp(x) - 1,
    "gather": _gather,
    "integer_pow": lambda x, y: (
        x * x if y == 2 else x * x * x if y == 3 else lax.pow(x, jnp.array(y, x.dtype))
    ),
    "log1p": lambda x, **_: jnp.log(1 + x),
    "ne": lambda a, b: ~(a == b),
    **{f"scatter-{name}": functools.partial(_scatter, name) for name in ("add", "max", "min")},
    "split": _split,
    "square": lambda x, **_: x * x,
    "stack": lambda *parts, axis: lax.concatenate([jnp.expand_dims(x, axis) for x in parts], axis),
}
