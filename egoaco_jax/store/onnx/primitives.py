"""Each of JAX's primitives in ONNX's operators. A rule gets the operands and the primitive's parameters."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from egoaco_jax.store.onnx import products, windows
from egoaco_jax.store.onnx.layout import concatenate, elementwise, reshape, transpose
from egoaco_jax.store.onnx.nodes import Node, Shape, Untranslatable, Value, integers, like

_END = np.iinfo(np.int64).max
_SAME_NAME = "abs add and cos div erf exp log max min mul neg not or pow sign sin sqrt sub tanh"
_COMPARISONS = {"eq": "Equal", "lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}


def _operator(op: str, dtype: Any = None) -> Callable[..., Value]:
    return lambda *operands, **_: elementwise(op, *operands, dtype=dtype)


def _cast(x: Value, new_dtype: Any, **_: Any) -> Value:
    return x if x.dtype == new_dtype else elementwise("Cast", x, dtype=new_dtype, to=np.dtype(new_dtype))


def _select(which: Value, *cases: Value) -> Value:
    if isinstance(which, np.ndarray) and which.min() == which.max():
        return cases[int(which.max())]
    if which.dtype != bool:
        raise Untranslatable("select_n by an integer")
    return elementwise("Where", which, *reversed(cases), dtype=cases[0].dtype)


def _reshape(x: Value, new_sizes: Shape, dimensions: Sequence[int] | None, **_: Any) -> Value:
    return reshape(x if dimensions is None else transpose(x, dimensions), new_sizes)


def _without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


def _broadcast(x: Value, shape: Shape, broadcast_dimensions: Sequence[int], **_: Any) -> Value:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    x = reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))])
    if x.shape == shape:
        return x
    repeats = integers(new if old == 1 else 1 for old, new in zip(x.shape, shape, strict=True))
    if isinstance(x, np.ndarray) and isinstance(repeats, np.ndarray):
        return np.broadcast_to(x, shape)
    return Node("Expand", [x, repeats], shape, x.dtype)


def _iota(dtype: Any, shape: Shape, dimension: int, **_: Any) -> Value:
    bounds = [reshape(integers([bound]), ()) for bound in (0, shape[dimension], 1)]
    return _broadcast(_cast(Node("Range", bounds, (shape[dimension],), np.int64), dtype), shape, [dimension])


def _slice(x: Value, start_indices: Shape, limit_indices: Shape, strides: Shape | None = None) -> Value:
    cuts = zip(start_indices, limit_indices, strides or (1,) * len(x.shape), strict=True)
    shape, bounds = list(x.shape), []
    for axis, (start, limit, stride) in enumerate(cuts):
        if (start, limit, stride) != (0, x.shape[axis], 1):
            bounds.append((start, limit, axis, stride))
            shape[axis] = (limit - start + stride - 1) // stride
    return (
        Node("Slice", [x, *map(integers, zip(*bounds, strict=True))], tuple(shape), x.dtype) if bounds else x
    )


def _reverse(x: Value, dimensions: Sequence[int]) -> Value:
    return like(x, "Slice", *map(integers, zip(*((-1, -_END, axis, -1) for axis in dimensions), strict=True)))


def _pad(x: Value, filling: Value, padding_config: Sequence[Shape]) -> Value:
    before, after, between = zip(*padding_config, strict=True)
    if any(between):
        raise Untranslatable("padding between values")
    shape = tuple(map(sum, zip(before, x.shape, after, strict=True)))
    return Node("Pad", [x, integers(before + after), filling], shape, x.dtype)


def _reduce(op: str, x: Value, axes: Sequence[int], **_: Any) -> Value:
    return Node(op, [x, integers(axes)], _without(x.shape, axes), x.dtype, {"keepdims": 0}) if axes else x


def _locate(op: str, x: Value, axes: Sequence[int], index_dtype: Any) -> Value:
    return _cast(
        Node(op, [x], _without(x.shape, axes), np.int64, {"axis": axes[0], "keepdims": 0}), index_dtype
    )


# These move values about, and NumPy does that to constants without compiling anything.
REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": lambda x, dimensions: reshape(x, _without(x.shape, dimensions)),
    "transpose": lambda x, permutation: transpose(x, permutation),
    **dict.fromkeys(("copy", "stop_gradient"), lambda x: x),
}
RULES: dict[str, Callable[..., Any]] = {
    **REARRANGEMENTS,
    **{name: _operator(name.capitalize()) for name in _SAME_NAME.split()},
    **{name: _operator(op, bool) for name, op in _COMPARISONS.items()},
    **{f"reduce_{op.lower()}": functools.partial(_reduce, f"Reduce{op}") for op in ("Sum", "Max", "Min")},
    **{op.lower(): functools.partial(_locate, op) for op in ("ArgMax", "ArgMin")},
    "concatenate": lambda *parts, dimension: concatenate(parts, dimension),
    "conv_general_dilated": windows.convolution,
    "convert_element_type": _cast,
    "dim_as_value": lambda dim: _cast(reshape(integers([dim]), ()), np.int32),
    "dot_general": products.dot,
    "iota": _iota,
    "logistic": _operator("Sigmoid"),
    "merge_elements": lambda x, *rest, **attributes: like(x, "ScatterElements", *rest, **attributes),
    "pad": _pad,
    "reduce_window_max": windows.largest,
    "reduce_window_sum": windows.total,
    "rev": _reverse,
    "rsqrt": lambda x, **_: elementwise("Reciprocal", elementwise("Sqrt", x)),
    "select_n": _select,
    "slice": _slice,
    "take_rows": lambda table, rows: Node("Gather", [table, rows], rows.shape + table.shape[1:], table.dtype),
}
