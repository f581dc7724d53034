"""A timeline's two ONNX programs, for any number of steps.

They are apart so that a long video can pass through the backbone in pieces, and the head at once.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax import Array

from egoaco_jax.description import Description
from egoaco_jax.models.recognizer import Inputs, Recognizer
from egoaco_jax.models.temporal import TEMPORAL, TemporalHead
from egoaco_jax.store.exports import ONNX_STEPS_FILE, ONNX_TIMELINE_FILE
from egoaco_jax.store.onnx.nodes import any_number_of, placeholder
from egoaco_jax.store.onnx.programs import metadata, one_by_one
from egoaco_jax.store.onnx.protos import model_proto
from egoaco_jax.store.onnx.translation import translate
from egoaco_jax.timelines.descriptors import describe_middles
from egoaco_jax.weights import Weights, nest, part_of


def timeline_programs(description: Description, weights: Weights) -> dict[str, onnx.ModelProto]:
    """By file name. A model without a temporal head has none."""
    if not (settings := description.temporal):
        return {}
    views, steps = description.views, any_number_of("steps")
    about = metadata(description, weights) | {
        "sampling": {
            "fps": description.frames.fps,
            "step_seconds": settings.step_seconds,
            "snippet": views.snippet,
        },
        "decoding": {"switch_cost": settings.switch_cost, "reach": settings.reach},
    }
    del about["temperatures"]  # they are for clips

    module = description.with_precision("float32").build_model().sharing_branches(weights)
    rgb = placeholder((steps, views.snippet, views.size, views.size, 3), np.uint8, "rgb")
    features = one_by_one(Recognizer.encode, module, weights, {"rgb": rgb})

    def describe(bound: Recognizer, clips: Inputs) -> Array:
        return describe_middles(*bound.unbind(), clips, len(description.backbone.stages))[0]

    described = one_by_one(describe, module, weights, translate(_with_neighbours, features))

    def score(variables: Any, descriptors: Array) -> tuple[Array, Array]:
        head = TemporalHead(settings, description.vocabulary)
        both = head.apply(variables, descriptors[None], jnp.ones((1, steps), bool))
        return jax.tree.map(lambda x: x[0], both)

    descriptors = placeholder(described.shape, np.float32, "descriptors")
    scores, probabilities = translate(score, nest(part_of(weights, TEMPORAL)), descriptors)
    return {
        ONNX_STEPS_FILE: model_proto([rgb], {"descriptors": described}, about),
        ONNX_TIMELINE_FILE: model_proto(
            [descriptors], {"scores": scores, "probabilities": probabilities}, about
        ),
    }


def _with_neighbours(features: Inputs) -> Inputs:
    """From [steps, 1, ...] to short clips [steps, 3, ...]. The ends are their own neighbours."""

    def of(x: Array) -> Array:
        places = jnp.arange(x.shape[0])[:, None] + np.arange(-1, 2)
        return jnp.take(x[:, 0], places, 0, mode="clip")

    return jax.tree.map(of, features)
