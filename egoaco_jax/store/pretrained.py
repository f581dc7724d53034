"""Published PyTorch weights, by download or from a file, in the layout of our backbones."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from egoaco_jax.backbones import BACKBONES, LAYERS
from egoaco_jax.backbones.published import PUBLISHED, plain_key
from egoaco_jax.errors import UserError
from egoaco_jax.store.state_dicts import StateDict, download, read_state_dict

__all__ = ["Pretrained", "StateDict", "load_pretrained", "read_state_dict"]

_NORM_KEYS = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}
_TRACED_SIZE = 96  # any size that every backbone takes


@dataclasses.dataclass(frozen=True)
class Pretrained:
    backbone: str
    state: StateDict
    source: str

    def weight(self, path: Sequence[str]) -> np.ndarray:
        """The array for a path such as ("conv3_x", "block0", "conv1", "kernel")."""
        conv, norm = self._modules(path)
        if path[-1] == "kernel":
            kernel = self._get(f"{conv}.weight")
            if kernel.ndim == 5 and BACKBONES[self.backbone].snippet > 1:  # spans either space or time
                kernel = kernel[:, :, 0] if kernel.shape[2] == 1 else kernel[..., 0]
            return kernel.transpose(*range(2, kernel.ndim), 1, 0)
        vector = self._get(f"{norm}.{_NORM_KEYS[path[-1]]}").ravel()  # ports from Caffe store [1, C]
        if path[-1] == "mean" and f"{conv}.bias" in self.state:
            return vector - self._get(f"{conv}.bias").ravel()  # the same function, as statistics are frozen
        return vector

    def classifier(self) -> tuple[np.ndarray, np.ndarray]:
        """The classifier's weights [C, K] and biases [C]."""
        weights, classes = self._get("fc.weight"), BACKBONES[self.backbone].classes
        if len(weights) != classes:
            raise self._mismatch(f"its classifier has {len(weights)} classes, not {classes}")
        return weights, self._get("fc.bias").ravel()

    def check(self) -> None:
        """Refuses another network's weights, even a deeper one's, which has every key that ours needs."""
        used: set[str] = set()
        for path, shape in _shapes(self.backbone).items():
            modules = self._modules(path)
            used.update(modules)
            if (found := self.weight(path).shape) != shape:
                module = modules[path[-1] != "kernel"]
                raise self._mismatch(f"the {path[-1]} of {module} has shape {found}, not {shape}")
        layers = {module.partition(".")[0] for module in used}
        for key in self.state:
            if key.partition(".")[0] in layers and key.rpartition(".")[0] not in used:
                raise self._mismatch(f"it also has {key}")

    def _modules(self, path: Sequence[str]) -> tuple[str, ...]:
        layer, block, unit, _ = path
        label = BACKBONES[self.backbone].layers[layer][int(block.removeprefix("block"))].label
        return PUBLISHED[self.backbone].modules(label, unit)

    def _get(self, key: str) -> np.ndarray:
        if key not in self.state:
            raise self._mismatch(f"it lacks {key}")
        return np.asarray(self.state[key], np.float32)

    def _mismatch(self, cause: str) -> UserError:
        return UserError(
            f"{self.source} does not hold {self.backbone} weights: {cause}. "
            "Check that --config.model.weights and --config.model.backbone belong together"
        )


def load_pretrained(backbone: str, file: str = "") -> Pretrained:
    """The weights in `file`, or else the backbone's published ones."""
    if not file and not PUBLISHED[backbone].source:
        raise UserError(f"{backbone} has no weights to download: pass --config.model.weights=FILE")
    path = Path(file) if file else download(PUBLISHED[backbone].source)
    state = {plain_key(key): value for key, value in read_state_dict(path).items()}
    pretrained = Pretrained(backbone, state, str(path))
    pretrained.check()
    return pretrained


@functools.cache
def _shapes(backbone: str) -> dict[tuple[str, ...], tuple[int, ...]]:
    """The shape of every weight of a backbone, by the path that `Pretrained.weight` takes."""
    architecture = BACKBONES[backbone]
    snippet = (architecture.snippet,) if architecture.snippet > 1 else ()
    x = jax.ShapeDtypeStruct((1, *snippet, _TRACED_SIZE, _TRACED_SIZE, 3), jnp.float32)
    shapes = {}
    for layer in LAYERS:
        for i, block in enumerate(architecture.layers[layer]):
            module: Any = block.module(**block.options)
            x, variables = jax.eval_shape(module.init_with_output, jax.random.key(0), x)
            for (_, *path), value in traverse_util.flatten_dict(variables).items():
                shapes[layer, f"block{i}", *path] = value.shape
    return shapes
