"""A model's variables as one flat dictionary, which is easy to divide, compare and store."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

# Keys such as "params/head/lsta/from_y/kernel" and "batch_stats/rgb/stem/block0/conv1/mean".
Weights = dict[str, Any]


def flatten(variables: Mapping[str, Any]) -> Weights:
    return traverse_util.flatten_dict(variables, sep="/")


def nest(weights: Weights) -> dict[str, Any]:
    """The variables as Flax's `apply` takes them."""
    return traverse_util.unflatten_dict(weights, sep="/")


def checksum(weights: Weights) -> int:
    """Of the arrays' own bytes, which neither TensorStore nor safetensors checks."""
    total = 0
    for name in sorted(weights):
        total = zlib.crc32(np.ascontiguousarray(weights[name]).data, total)
    return total


def part_of(weights: Weights, part: str) -> Weights:
    """One submodule's weights, named as they would be if it stood alone."""
    paths = {name: name.split("/") for name in weights}
    return {"/".join([top, *rest]): weights[name] for name, (top, own, *rest) in paths.items() if own == part}


def as_part(weights: Weights, part: str) -> Weights:
    """The inverse of `part_of`."""
    return {name.replace("/", f"/{part}/", 1): value for name, value in weights.items()}
