"""Puts an ONNX program's backbone in 8-bit integers. The head, which costs little and decides much, is left.

Convolutions get fixed ranges from sample clips. Matrix products, whose inputs in a transformer vary too much
for that, measure theirs on each call.
"""

import json
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from egoaco_jax.data.views import Views
from egoaco_jax.ops.products import NARROW
from egoaco_jax.store.onnx.protos import BACKBONE
from egoaco_jax.store.onnx.runtime import runtime

_BETWEEN_CONVOLUTIONS = ("Add", "AveragePool", "Concat", "MaxPool", "Relu", "Reshape", "Slice", "Transpose")
_CONVOLUTIONAL = ["Conv", *_BETWEEN_CONVOLUTIONS]
_MIXED = 32  # channels. Mixing them halves the error of DINOv2's features, for a tenth more time


def quantised(
    program: onnx.ModelProto, samples: Iterator[Views], bits: int = 7, headroom: float = 1.0
) -> onnx.ModelProto:
    """`samples` are batches of inputs, which only convolutions read.

    `headroom` widens the last one's range, and the earlier ones' ever less.
    Weights of 8 `bits` need a processor with VNNI. Others add pairs of products in 16, which would overflow.
    """
    metadata = {each.key: each.value for each in program.metadata_props} | {"precision": json.dumps("int8")}
    with runtime("onnxruntime.quantization") as tools, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.onnx")
        convolutions, products = _choose(program)
        onnx.save(_prepared(program, convolutions, products, levels=min(127, 1 << bits - 1)), file)
        options = {"per_channel": True, "reduce_range": bits == 7}
        if convolutions:
            tools.quantize_static(
                file,
                file,
                calibration_cache_path=_ranges(tools, file, convolutions, samples, headroom),
                op_types_to_quantize=_CONVOLUTIONAL,
                nodes_to_quantize=convolutions,
                activation_type=tools.QuantType.QUInt8,
                **options,
            )
        if products:
            tools.quantize_dynamic(file, file, ["MatMul"], nodes_to_quantize=products, **options)
        result = onnx.load(file)
    onnx.helper.set_model_props(result, metadata)
    return result


def _ranges(tools: Any, file: Path, nodes: list[str], samples: Iterator[Views], headroom: float) -> Path:
    """Writes each feature's least and greatest value beside `file`."""
    calibrator = tools.create_calibrator(file, _CONVOLUTIONAL, str(file.with_name("observed.onnx")))
    calibrator.collect_data(types.SimpleNamespace(get_next=lambda: next(samples, None)))
    ranges, written = calibrator.compute_data(), file.with_name("ranges.json")
    for number, name in enumerate(nodes, 1):
        factor = np.float32(1 + (headroom - 1) * (number / len(nodes)) ** 3)
        ranges[name] = tools.TensorData(
            lowest=factor * ranges[name].lowest, highest=factor * ranges[name].highest
        )
    tools.save_tensors_data(ranges, written)
    return written


def _choose(program: onnx.ModelProto) -> tuple[list[str], list[str]]:
    """The convolutions with the nodes between them, and the products, but for the layer that reads pixels.

    With its few channels that one runs no faster in integers, and it would lose the most.
    """
    shapes = {each.name: each.dims for each in program.graph.initializer}
    features: set[str] = set()
    convolutions: dict[str, None] = {}
    products = []
    for node in (node for node in program.graph.node if node.name.startswith(BACKBONE)):
        is_layer = node.op_type in ("Conv", "MatMul") and node.input[1] in shapes
        reads_features = not features.isdisjoint(node.input)
        if is_layer or reads_features:
            features.update(node.output)
        follows = node.op_type in _BETWEEN_CONVOLUTIONS and any(name in convolutions for name in node.input)
        if follows or (is_layer and reads_features and node.op_type == "Conv"):
            convolutions[node.name] = None  # a node is named as its output is
        elif is_layer and reads_features and min(shapes[node.input[1]]) >= NARROW:
            products.append(node.name)
    return list(convolutions), products


def _prepared(
    program: onnx.ModelProto, convolutions: list[str], products: list[str], levels: int
) -> onnx.ModelProto:
    """A copy whose kernels are rounded and whose products are mixed. ONNX Runtime takes it as optimised."""
    copy = onnx.ModelProto()
    copy.CopyFrom(program)
    graph, constants = copy.graph, {each.name: each for each in copy.graph.initializer}
    del graph.node[:]
    for node in program.graph.node:
        replacement = [node]
        if node.name in products or (node.name in convolutions and node.op_type == "Conv"):
            stored = constants[node.input[1]]
            kernel = numpy_helper.to_array(stored)
            if node.op_type == "Conv":
                kernel = rounded(kernel, levels)
            elif kernel.ndim == 2 and len(kernel) % _MIXED == 0:
                replacement, kernel = _mixed(node, kernel, graph)
            stored.CopyFrom(numpy_helper.from_array(kernel, stored.name))
        graph.node.extend(replacement)
    onnx.helper.set_model_props(copy, {"onnx.quant.pre_process": "onnxruntime.quant"})
    return copy


def _mixed(
    product: onnx.NodeProto, kernel: np.ndarray, graph: onnx.GraphProto
) -> tuple[list[onnx.NodeProto], np.ndarray]:
    """The nodes and the kernel of (x H)(H W) = x W, where H is a Hadamard matrix on groups of channels.

    A transformer has a few channels far larger than the rest, which would leave those only a few levels.
    """
    signs = (-1.0) ** np.bitwise_count(np.arange(_MIXED)[:, None] & np.arange(_MIXED))
    hadamard = (signs / _MIXED**0.5).astype(kernel.dtype)
    steps = [
        ("Reshape", np.array([-1, _MIXED])),
        ("MatMul", hadamard),
        ("Reshape", np.array([-1, len(kernel)])),
    ]
    nodes, x = [], product.input[0]
    for i, (op, constant) in enumerate(steps):
        name = f"{product.name}/mixing{i}"
        graph.initializer.append(numpy_helper.from_array(constant, f"{name}/constant"))
        nodes.append(onnx.helper.make_node(op, [x, f"{name}/constant"], [name], name))
        x = name
    nodes.append(onnx.helper.make_node("MatMul", [x, product.input[1]], product.output, product.name))
    return nodes, (hadamard @ kernel.reshape(-1, _MIXED, kernel.shape[1])).reshape(kernel.shape)


def rounded(kernel: np.ndarray, levels: int) -> np.ndarray:
    """Rounds [O, I, *window] so that each window keeps its sum, or each output if the window is a point.

    Neighbouring features are alike, so the errors then mostly cancel. Rounding to the nearest level instead
    gave ResNet-18's logits three times the error.
    """
    windows = kernel.reshape(len(kernel), kernel.shape[1] if kernel[0, 0].size > 1 else 1, -1)
    step = np.abs(windows).max((1, 2), keepdims=True) / levels
    whole, rest = np.divmod(windows / np.where(step, step, 1), 1)
    is_raised = np.argsort(np.argsort(-rest)) < rest.sum(-1, keepdims=True).round()
    return ((whole + is_raised) * step).reshape(kernel.shape)
