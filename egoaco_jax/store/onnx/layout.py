"""Reshapes and transposes, put off for as long as possible so that most of them cancel.

JAX has channels last and ONNX's convolutions have them first. A backbone thus transposes once at each end.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jax.export import is_symbolic_dim

from egoaco_jax.store.onnx.fusions import fused
from egoaco_jax.store.onnx.nodes import Node, Shape, Value, integers, unshaped


def reshape(x: Value, shape: Sequence[Any]) -> Value:
    x, shape = unshaped(x), tuple(shape)
    if x.shape == shape:
        return x
    if isinstance(x, np.ndarray):
        return x.reshape(shape)
    is_implied = sum(map(is_symbolic_dim, shape)) == 1
    sizes = integers(-1 if is_implied and is_symbolic_dim(size) else size for size in shape)
    return Node("Reshape", [x, sizes], shape, x.dtype)


def transpose(x: Value, order: Sequence[int] | np.ndarray) -> Value:
    if isinstance(x, np.ndarray):
        return x.transpose(tuple(order))
    shape, long_axes = [x.shape[axis] for axis in order], [axis for axis in order if x.shape[axis] != 1]
    x, moves = reshape(x, _squeezed(x.shape)), [sorted(long_axes).index(axis) for axis in long_axes]
    if isinstance(x, Node) and x.op == "Transpose":
        moves = [x.attributes["perm"][axis] for axis in moves]
        x = x.inputs[0]
    if moves != sorted(moves):
        x = Node("Transpose", [x], _squeezed(shape), x.dtype, {"perm": moves})
    return reshape(x, shape)


def elementwise(op: str, *operands: Value, dtype: Any = None, **attributes: Any) -> Value:
    """It works beneath the reshapes and transposes of its first operand that is no constant."""
    rank = max(len(x.shape) for x in operands)
    sizes = zip(*(x.shape or (1,) * rank for x in operands), strict=True)
    shape = tuple(next((size for size in each if size != 1), 1) for each in sizes)
    view = next(x for x in operands if isinstance(x, Node))
    if view.shape == shape and view.op == "Transpose":
        order = view.attributes["perm"]
        beneath = [transpose(x, np.argsort(order)) if x.shape else x for x in operands]
        return transpose(elementwise(op, *beneath, dtype=dtype, **attributes), order)
    if view.shape == shape and view.op == "Reshape":
        shapes = [_before_reshaping(x.shape, shape, view.inputs[0].shape) for x in operands]
        if len(known := [each for each in shapes if each is not None]) == len(operands):
            return reshape(elementwise(op, *map(reshape, operands, known), dtype=dtype, **attributes), shape)
    result = fused(Node(op, operands, shape, dtype or operands[0].dtype, attributes))
    return reshape(result, shape)


def concatenate(parts: Sequence[Value], axis: int) -> Value:
    view, shape = parts[0], list(parts[0].shape)
    shape[axis] = sum(x.shape[axis] for x in parts)
    if isinstance(view, Node) and view.op == "Transpose":
        order = view.attributes["perm"]
        return transpose(concatenate([transpose(x, np.argsort(order)) for x in parts], order[axis]), order)
    if (held := unshaped(view).shape) != view.shape and held[-1:] == view.shape[axis:]:
        beneath = [reshape(x, (*held[:-1], x.shape[-1])) for x in parts]
        return reshape(concatenate(beneath, len(held) - 1), shape)
    if all(isinstance(x, np.ndarray) for x in parts):
        return np.concatenate(parts, axis)  # type: ignore[arg-type]
    return Node("Concat", parts, tuple(shape), view.dtype, {"axis": axis})


def _squeezed(shape: Sequence[Any]) -> Shape:
    return tuple(size for size in shape if size != 1)


def _before_reshaping(operand: Shape, result: Shape, held: Shape) -> Shape | None:
    """The shape in which an operand broadcasts to `held` as it does to `result`, if that is plain."""
    if operand == result:
        return held
    if math.prod(operand) == 1:
        return ()
    if math.prod(operand[:-1]) == 1 and held[-1:] == result[-1:]:
        return (1,) * (len(held) - 1) + operand[-1:]
    return None
