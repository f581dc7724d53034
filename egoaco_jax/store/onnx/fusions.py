"""JAX spells out softmax, layer norm and their like. Runtimes have one quick operator for each."""

import math

import numpy as np

from egoaco_jax.store.onnx.nodes import Node, Value, like


def fused(node: Node) -> Value:
    """The elementwise `node`, or one operator for it and those before it, perhaps in another shape."""
    for fuse in (_simplified, _with_weights, _with_gain, _by_whole_rows, _softmax, _layer_norm, _gelu):
        result = fuse(node)
        if result is not None and math.prod(result.shape) == math.prod(node.shape):
            return result
    return node


def _simplified(node: Node) -> Value | None:
    match node:
        case Node("Max", [x, floor]) if _is(floor, 0) and node.dtype == np.float32:
            return like(x, "Relu")
        case Node("Max", [floor, x]) if _is(floor, -np.inf):
            return x
        case Node("Add", [x, nothing]) if _is(nothing, 0):
            return x
        case Node("Div", [Node("ReduceSum", [_, np.ndarray() as axes]) as total, count]):
            terms = math.prod(total.inputs[0].shape[axis] for axis in axes)
            if isinstance(terms, int) and _is(count, terms):
                return Node("ReduceMean", total.inputs, total.shape, total.dtype, total.attributes)
        case Node("Div", [Node("Mul", [Node("AveragePool") as mean, np.ndarray(size=1) as terms]), count]):
            return mean if _is(count, terms.item()) else None
    return None


def _with_weights(node: Node) -> Node | None:
    """A convolution takes in its bias, and a layer norm its gain and then its bias."""
    match node.op, *node.inputs:
        case "Add", Node("Conv", [_, _]) as layer, np.ndarray() as bias if _varies_along(bias, layer, 1):
            inputs = [*layer.inputs, bias.ravel()]
        case op, Node("LayerNormalization", [_, np.ndarray() as gain]) as layer, np.ndarray() as weight if (
            op in ("Add", "Mul") and _varies_along(weight, layer, -1)
        ):
            weights = [gain, weight.ravel()] if op == "Add" else [gain * weight.ravel()]
            inputs = [layer.inputs[0], *weights]
        case _:
            return None
    return Node(layer.op, inputs, layer.shape, layer.dtype, layer.attributes)


def _with_gain(node: Node) -> Node | None:
    """A linear layer takes in a gain on its outputs."""
    match node.op, *node.inputs:
        case "Mul", Node("Add", [Node("MatMul") as layer, np.ndarray()]) as total, np.ndarray() as gain:
            x, kernel, bias = *layer.inputs, total.inputs[1]
            is_linear = isinstance(kernel, np.ndarray) and total.inputs[0] is layer
            if is_linear and isinstance(bias, np.ndarray) and _varies_along(gain, layer, -1):
                return like(Node("MatMul", [x, kernel * gain], layer.shape, layer.dtype), "Add", bias * gain)
    return None


def _by_whole_rows(node: Node) -> Node | None:
    """A constant for each colour is repeated along the row, or ONNX Runtime would loop over single pixels."""
    match node.op, *node.inputs:
        case "Sub" | "Mul", Node() as x, np.ndarray(size=3) as colours if _varies_along(colours, node, -1):
            if colours.ndim > 3 and x.shape == node.shape:
                return like(x, node.op, np.repeat(colours, x.shape[-2], -2))
    return None


def _softmax(node: Node) -> Node | None:
    match node:
        case Node("Div", [Node("Exp", [Node("Sub") as shifted]), Node("ReduceSum")]):
            if _has_own_statistic(node) and _by_rows(shifted, node):
                return like(shifted.inputs[0], "Softmax", axis=-1)
    return None


def _layer_norm(node: Node) -> Node | None:
    match node:
        case Node("Mul", [Node() as centred, Node("Reciprocal", [Node("Sqrt", [Node("Add", terms)])])]):
            pass
        case _:
            return None
    match terms:
        case [Node("ReduceMean", [Node("Mul", [a, b]), _]) as variance, np.ndarray(size=1) as epsilon]:
            x = _before_centring(centred, node)
            is_variance = x and a is b and _before_centring(a, node) is x and _reduces_rows(variance, node)
            if is_variance and _by_rows(node, node):
                gain = np.ones(node.shape[-1], node.dtype)
                return like(centred.inputs[0], "LayerNormalization", gain, epsilon=epsilon.item())
    return None


def _gelu(node: Node) -> Node | None:
    match node:
        case Node("Mul", [Node("Mul", [half, x]), Node("Add", [one, Node("Erf", [Node("Mul", [y, root])])])]):
            if x is y and _is(half, 0.5) and _is(one, 1) and _is(root, 0.5**0.5):
                return like(x, "Gelu")
    return None


def _is(x: Value, number: float) -> bool:
    return isinstance(x, np.ndarray) and x.size == 1 and x.item() == np.float32(number).item()


def _varies_along(weight: np.ndarray, layer: Node, axis: int) -> bool:
    return weight.ndim == len(layer.shape) and weight.size == weight.shape[axis] == layer.shape[axis]


def _by_rows(pair: Node, rows: Node) -> bool:
    """Whether it joins rows as long as those of `rows`, with one value for each."""
    x, each = pair.inputs
    return x.shape[-1:] == rows.shape[-1:] and each.shape == (*x.shape[:-1], 1)


def _reduces_rows(reduction: Node, rows: Node) -> bool:
    x, axes = reduction.inputs
    return x.shape[-1:] == rows.shape[-1:] and np.array_equal(np.asarray(axes), [len(x.shape) - 1])


def _has_own_statistic(pair: Node) -> bool:
    """Whether it joins each row with a reduction of that very row."""
    x, reduction = pair.operands
    assert isinstance(reduction, Node)
    return reduction.operands[0] is x and _reduces_rows(reduction, pair) and _by_rows(pair, pair)


def _before_centring(value: Value, rows: Node) -> Node | None:
    match value:
        case Node("Sub", [Node() as x, Node("ReduceMean")]) if _has_own_statistic(value):
            return x if _by_rows(value, rows) else None
    return None
