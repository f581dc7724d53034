"""Puts an ONNX program's backbone in 8-bit integers. The head, which costs little and decides much, is left.

Convolutions get fixed ranges from sample clips. Matrix products, whose inputs in a transformer vary too much
for that, measure theirs on each call.
"""

import json
import tempfile
import types
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from egoaco_jax.data.views import Views
from egoaco_jax.store.onnx.protos import BACKBONE
from egoaco_jax.store.onnx.runtime import runtime

_BETWEEN_CONVOLUTIONS = ("Add", "AveragePool", "Concat", "MaxPool", "Relu", "Reshape", "Slice", "Transpose")
_NARROW = 64  # a matrix with a shorter side gains nothing
# Weights keep to 7 bits, because a processor without VNNI adds pairs of products in 16, which would overflow.
_LEVELS = 64


def quantised(program: onnx.ModelProto, samples: Iterator[Views]) -> onnx.ModelProto:
    """`samples` are batches of inputs, which only convolutions read."""
    metadata = {each.key: each.value for each in program.metadata_props} | {"precision": json.dumps("int8")}
    with runtime() as onnxruntime, tempfile.TemporaryDirectory() as folder:
        tools, file = onnxruntime.quantization, Path(folder, "model.onnx")
        convolutions, products = _choose(program)
        onnx.save(_prepared(program, convolutions), file)
        options = {"per_channel": True, "reduce_range": True}
        if convolutions:
            tools.quantize_static(
                file,
                file,
                types.SimpleNamespace(get_next=lambda: next(samples, None)),
                op_types_to_quantize=["Conv", *_BETWEEN_CONVOLUTIONS],
                nodes_to_quantize=convolutions,
                activation_type=tools.QuantType.QUInt8,
                **options,
            )
        if products:
            tools.quantize_dynamic(file, file, ["MatMul"], nodes_to_quantize=products, **options)
        result = onnx.load(file)
    onnx.helper.set_model_props(result, metadata)
    return result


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
        elif is_layer and reads_features and min(shapes[node.input[1]]) >= _NARROW:
            products.append(node.name)
    return list(convolutions), products


def _prepared(program: onnx.ModelProto, chosen: list[str]) -> onnx.ModelProto:
    """A copy whose kernels are already rounded, and which ONNX Runtime takes as optimised."""
    copy = onnx.ModelProto()
    copy.CopyFrom(program)
    kernels = {node.input[1] for node in copy.graph.node if node.op_type == "Conv" and node.name in chosen}
    for each in copy.graph.initializer:
        if each.name in kernels:
            each.CopyFrom(numpy_helper.from_array(rounded(numpy_helper.to_array(each)), each.name))
    onnx.helper.set_model_props(copy, {"onnx.quant.pre_process": "onnxruntime.quant"})
    return copy


def rounded(kernel: np.ndarray) -> np.ndarray:
    """Rounds [O, I, *window] so that each window keeps its sum, or each output if the window is a point.

    Neighbouring features are alike, so the errors then mostly cancel. Rounding to the nearest level instead
    gave ResNet-18's logits three times the error.
    """
    windows = kernel.reshape(len(kernel), kernel.shape[1] if kernel[0, 0].size > 1 else 1, -1)
    step = np.abs(windows).max((1, 2), keepdims=True) / _LEVELS
    levels, rest = np.divmod(windows / np.where(step, step, 1), 1)
    is_raised = np.argsort(np.argsort(-rest)) < rest.sum(-1, keepdims=True).round()
    return ((levels + is_raised) * step).reshape(kernel.shape)
