"""A model as an ONNX program, from uint8 frames to logits, with all that its caller needs to know."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import onnx

from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.models.recognizer import Inputs, Recognizer
from egoaco_jax.store.onnx.nodes import ancestors, any_number_of, placeholder
from egoaco_jax.store.onnx.protos import model_proto
from egoaco_jax.store.onnx.translation import translate
from egoaco_jax.weights import Weights, checksum, nest

FORMAT_VERSION = 1  # of the inputs, outputs and metadata


def clip_program(description: Description, weights: Weights) -> onnx.ModelProto:
    if sum(value.nbytes for value in weights.values()) > onnx.checker.MAXIMUM_PROTOBUF:
        raise UserError("an ONNX file holds 2 GiB, and this model is larger: export it with --stablehlo")
    module = description.with_precision("float32").build_model().sharing_branches(weights)
    shapes = description.views.shapes(any_number_of("clips"))
    inputs = {stream: placeholder(shape, np.uint8, stream) for stream, shape in shapes.items()}
    encoded = one_by_one(Recognizer.encode, module, weights, inputs)

    def classify(bound: Recognizer, encoded: Inputs) -> dict[str, jax.Array]:
        return bound(encoded, start=len(description.backbone.stages)).logits

    logits = one_by_one(classify, module, weights, encoded)
    outputs = {task: logits[task] for task in description.vocabulary.tasks}
    backbone = ancestors(jax.tree.leaves(encoded))
    return model_proto(list(inputs.values()), outputs, metadata(description, weights), backbone)


def one_by_one(
    method: Callable[[Recognizer, Any], Any], module: Recognizer, weights: Weights, inputs: Inputs
) -> Any:
    """Under vmap the model sees plain sizes, and only JAX has to reason about the symbolic one."""

    def one(weights: Weights, inputs: Inputs) -> Any:
        results = method(module.bind(nest(weights)), jax.tree.map(lambda x: x[None], inputs))
        return jax.tree.map(lambda y: y[0], results)

    return translate(jax.vmap(one, in_axes=(None, 0)), weights, inputs)


def metadata(description: Description, weights: Weights) -> dict[str, Any]:
    vocabulary, views, frames = description.vocabulary, description.views, description.frames
    flow = {key.removeprefix("flow_"): value for key, value in frames.to_json().items() if "flow_" in key}
    return {
        "format_version": FORMAT_VERSION,
        "checksum": checksum(weights),
        "precision": "float32",
        "classes": {task: vocabulary.names(task) for task in vocabulary.tasks},
        "pairs": vocabulary.pairs,
        "temperatures": {task: description.temperatures.get(task, 1.0) for task in vocabulary.tasks},
        "sampling": {
            "fps": frames.fps,
            "steps": views.frames,
            "offsets": views.test_offsets,
            "snippet": views.snippet,
        },
        "cropping": {
            "short_side": frames.short_side,
            "whole_frame": views.whole_frame,
            "scale": views.test_scale,
            "size": views.size,
            "ten_crop": views.ten_crop,
        },
    } | ({"flow": flow | {"stack": views.flow_stack}} if "flow" in views.streams else {})
