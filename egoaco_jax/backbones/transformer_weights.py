"""A transformer's weights in the files of the `transformers` library."""

from collections.abc import Mapping

import numpy as np

from egoaco_jax.backbones.backbone import StateDict

# From our name for a unit to theirs, or to several that we join. "{}" stands for the layer's number.
Names = Mapping[str, str | tuple[str, ...]]


def read_unit(names: Names, state: StateDict, label: str, path: tuple[str, ...]) -> np.ndarray:
    theirs = names[path[0]]
    keys = [key.format(label) for key in ([theirs] if isinstance(theirs, str) else theirs)]
    suffix = "" if len(path) == 1 else ".bias" if path[1] == "bias" else ".weight"
    parts = [state[key + suffix] for key in keys]
    return as_kernel(parts[0] if len(parts) == 1 else np.concatenate(parts))


def as_kernel(weight: np.ndarray) -> np.ndarray:
    """From PyTorch's [O, I, *window] to [*window, I, O]. A vector stays as it is."""
    return weight.transpose(*range(2, weight.ndim), 1, 0) if weight.ndim > 1 else weight


def as_grid(positions: np.ndarray) -> np.ndarray:
    """From [side², K] to [side, side, K]. Another count keeps its shape, for the check to refuse."""
    side = round(len(positions) ** 0.5)
    return positions.reshape(side, side, -1) if side**2 == len(positions) else positions
