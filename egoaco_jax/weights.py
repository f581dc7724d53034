"""A model's variables as one flat dictionary, which is easy to divide, compare and store."""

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


def conv5_copies_are_equal(weights: Weights) -> bool:
    """Whether the object and context branches still have the action branch's conv5_x."""
    copies = (f"/{LAYERS[-1]}_object/", f"/{LAYERS[-1]}_context/")
    return all(
        np.array_equal(value, weights[name.replace(copy, f"/{LAYERS[-1]}_action/")])
        for name, value in weights.items()
        for copy in copies
        if copy in name
    )
