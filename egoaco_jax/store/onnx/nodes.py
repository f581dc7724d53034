"""An ONNX graph as expressions over arrays, some of whose sizes are JAX's symbolic dimensions."""

from __future__ import annotations

import ast
import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jax.export import is_symbolic_dim, symbolic_shape

from egoaco_jax.errors import UserError

Shape = tuple[Any, ...]
_ARITHMETIC = {
    ast.Add: "Add",
    ast.Sub: "Sub",
    ast.Mult: "Mul",
    "floordiv": "Div",
    "mod": "Mod",
    "max": "Max",
    "min": "Min",
}


class Untranslatable(UserError):
    def __init__(self, operation: str) -> None:
        super().__init__(
            f"this model uses {operation}, which --onnx cannot translate: "
            "write that step another way, or export it with --stablehlo"
        )
        self.operation = operation


@dataclasses.dataclass(eq=False, repr=False)
class Node:
    """An ONNX operator and its result. Those that ONNX lacks are a graph's "Input" and a scan's "Output"."""

    op: str
    inputs: Sequence[Value]
    shape: Shape
    dtype: Any
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)
    serial: int = dataclasses.field(default_factory=itertools.count().__next__)

    __match_args__ = ("op", "operands")

    @property
    def operands(self) -> list[Value]:
        """The inputs before any reshaping, which patterns look through."""
        return [unshaped(x) for x in self.inputs]


Value = Node | np.ndarray  # an array is a constant


@dataclasses.dataclass(eq=False)
class Graph:
    inputs: Sequence[Node]
    outputs: Sequence[Value]


def any_number_of(things: str) -> Any:
    return symbolic_shape(things)[0]


def placeholder(shape: Shape, dtype: Any, name: str = "") -> Node:
    return Node("Input", [], tuple(shape), dtype, {"name": name} if name else {})


def like(x: Value, op: str, *rest: Value, **attributes: Any) -> Node:
    """An operator whose result has the shape and type of x, its first input."""
    return Node(op, [x, *rest], x.shape, x.dtype, attributes)


def unshaped(x: Value) -> Value:
    return x.inputs[0] if isinstance(x, Node) and x.op == "Reshape" else x


def ancestors(values: Iterable[Value]) -> list[Node]:
    """The nodes that these values need, each after its own inputs."""
    found, waiting = set(), list(values)
    while waiting:
        if isinstance(node := waiting.pop(), Node) and node not in found:
            found.add(node)
            waiting += node.inputs
    return sorted(found, key=lambda node: node.serial)


def integers(sizes: Iterable[Any]) -> Value:
    """A vector of sizes. Symbolic ones are worked out from the inputs' when the graph runs."""
    sizes = list(sizes)
    if not any(map(is_symbolic_dim, sizes)):
        return np.array(sizes, np.int64)
    parts = [_size(ast.parse(str(size), mode="eval").body) for size in sizes]
    return Node("Concat", parts, (len(parts),), np.int64, {"axis": 0})


def size_name(dimension: str) -> str:
    return f"number_of_{dimension}"


def _size(expression: ast.expr) -> Value:
    match expression:
        case ast.Constant(value):
            return np.array([value], np.int64)
        case ast.Name(dimension):
            return placeholder((1,), np.int64, size_name(dimension))
        case ast.UnaryOp(ast.USub(), operand):
            return like(_size(operand), "Neg")
        case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
            return like(_size(left), _ARITHMETIC[type(operator)], _size(right))
        case ast.Call(ast.Name(function), [left, right]) if function in _ARITHMETIC:
            return like(_size(left), _ARITHMETIC[function], _size(right))
    raise Untranslatable(f"the size {ast.unparse(expression)}")
