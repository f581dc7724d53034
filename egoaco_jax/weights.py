"""A model's variables as one flat dictionary, which is easy to divide, compare and store."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from egoaco_jax.backbones import LAYERS

# Keys such as "params/rgb/conv4_x/block0/conv1/kernel" and "batch_stats/rgb/stem/block0/conv1/mean".
Weights = dict[str, Any]


def flatten(variables: Mapping[str, Any]) -> Weights:
    return traverse_util.flatten_dict(variables, sep="/")


def nest(weights: Weights) -> dict[str, Any]:
    """The variables as Flax's `apply` takes them."""
    return traverse_util.unflatten_dict(weights, sep="/")


def action_copy(name: str) -> str:
    """For a weight of the object or context branch's conv5_x, its twin in the action branch."""
    return re.sub(f"/{LAYERS[-1]}_(object|context)/", f"/{LAYERS[-1]}_action/", name)


def conv5_copies_are_equal(weights: Weights) -> bool:
    """Whether the object and context branches still have the action branch's conv5_x."""
    twins = ((name, action_copy(name)) for name in weights)
    return all(np.array_equal(weights[name], weights[twin]) for name, twin in twins if name != twin)
