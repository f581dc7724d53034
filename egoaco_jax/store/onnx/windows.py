"""Convolutions and pools, for which ONNX puts the channels first."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from egoaco_jax.store.onnx.layout import elementwise, reshape, transpose
from egoaco_jax.store.onnx.nodes import Node, Shape, Untranslatable, Value


def convolution(
    x: Value,
    kernel: Value,
    window_strides: Shape,
    padding: Sequence[Shape],
    lhs_dilation: Shape,
    rhs_dilation: Shape,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    **_: Any,
) -> Value:
    if max(batch_group_count, *lhs_dilation) > 1:
        raise Untranslatable("a transposed convolution")
    x, kernel = transpose(x, dimension_numbers.lhs_spec), transpose(kernel, dimension_numbers.rhs_spec)
    reach = [(side - 1) * gap + 1 for side, gap in zip(kernel.shape[2:], rhs_dilation, strict=True)]
    space, attributes = _sliding(x, reach, window_strides, padding)
    attributes |= {"kernel_shape": kernel.shape[2:], "dilations": rhs_dilation, "group": feature_group_count}
    y = Node("Conv", [x, kernel], (x.shape[0], kernel.shape[0], *space), x.dtype, attributes)
    return transpose(y, np.argsort(dimension_numbers.out_spec))


def largest(x: Value, **window: Any) -> Value:
    return _pool("MaxPool", {}, x, **window)


def total(x: Value, **window: Any) -> Value:
    mean = _pool("AveragePool", {"count_include_pad": 1}, x, **window)
    return elementwise("Mul", mean, np.array(math.prod(window["window_dimensions"]), x.dtype))


def _pool(
    op: str,
    options: dict[str, Any],
    x: Value,
    window_dimensions: Shape,
    window_strides: Shape,
    padding: Sequence[Shape],
    base_dilation: Shape,
    window_dilation: Shape,
) -> Value:
    windows = list(zip(window_dimensions, window_strides, padding, strict=True))
    moved = [axis for axis, each in enumerate(windows) if each != (1, 1, (0, 0))]
    if not moved or moved[-1] == len(windows) - 1 or max(*base_dilation, *window_dilation) > 1:
        raise Untranslatable("a pool that is dilated, or is not over space")
    leading, rest = x.shape[: moved[0]], x.shape[moved[0] :]
    order = (0, len(rest), *range(1, len(rest)))
    images = transpose(reshape(x, (math.prod(leading), *rest)), order)
    reach, strides, pads = zip(*windows[moved[0] : -1], strict=True)
    space, attributes = _sliding(images, reach, strides, pads)
    y = Node(
        op, [images], (*images.shape[:2], *space), x.dtype, attributes | options | {"kernel_shape": reach}
    )
    return reshape(transpose(y, np.argsort(order)), (*leading, *space, rest[-1]))


def _sliding(
    x: Value, reach: Sequence[int], strides: Shape, padding: Sequence[Shape]
) -> tuple[Shape, dict[str, Any]]:
    """The sides of the result, and the attributes that say how the window moves."""
    axes = zip(x.shape[2:], reach, strides, padding, strict=True)
    space = tuple((side + sum(pads) - window) // stride + 1 for side, window, stride, pads in axes)
    before, after = zip(*padding, strict=True)
    return space, {"strides": strides, "pads": before + after}
