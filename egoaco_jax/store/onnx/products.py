"""JAX's general product of two arrays, as one of matrices."""

import math
from collections.abc import Sequence
from typing import Any

from egoaco_jax.store.onnx.layout import reshape, transpose
from egoaco_jax.store.onnx.nodes import Node, Value


def dot(a: Value, b: Value, dimension_numbers: Any, **_: Any) -> Value:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    a_free, b_free = _others(a, *a_summed, *a_batch), _others(b, *b_summed, *b_batch)
    batch, rows, columns = _sizes(a, a_batch), _sizes(a, a_free), _sizes(b, b_free)
    # Runtimes want weights second. Else the order is the one that spares attention's scores a transpose.
    ends_with_summed = [len(x.shape) - 1 in axes for x, axes in ((a, a_summed), (b, b_summed))]
    if isinstance(b, Node) and (not isinstance(a, Node) or ends_with_summed == [False, True]):
        swapped = dot(b, a, ((b_summed, a_summed), (b_batch, a_batch)))
        start, middle = len(batch), len(batch) + len(columns)
        return transpose(swapped, (*range(start), *range(middle, len(swapped.shape)), *range(start, middle)))
    left, right = _matrices(a, a_batch, a_free, a_summed), _matrices(b, b_batch, b_summed, b_free)
    product = Node("MatMul", [left, right], (*left.shape[:-1], right.shape[-1]), a.dtype)
    return reshape(product, batch + rows + columns)


def _others(x: Value, *axes: int) -> list[int]:
    return [axis for axis in range(len(x.shape)) if axis not in axes]


def _sizes(x: Value, axes: Sequence[int]) -> list[Any]:
    return [x.shape[axis] for axis in axes]


def _matrices(x: Value, batch: Sequence[int], rows: Sequence[int], columns: Sequence[int]) -> Value:
    groups = (batch, rows, columns) if batch else (rows, columns)
    return reshape(transpose(x, (*batch, *rows, *columns)), [math.prod(_sizes(x, axes)) for axes in groups])
