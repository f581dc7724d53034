"""Published PyTorch weights, by download or from a file, in the layout of our backbones."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from egoaco_jax.backbones.architecture import LAYERS
from egoaco_jax.errors import UserError

StateDict = Mapping[str, np.ndarray]

_HUB = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet34": "timm/resnet34.tv_in1k",
    "resnet50": "timm/resnet50.tv_in1k",
    "resnet101": "timm/resnet101.tv_in1k",
}
_NORM_KEYS = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


@dataclasses.dataclass(frozen=True)
class Pretrained:
    backbone: str
    state: StateDict
    source: str

    def weight(self, path: Sequence[str]) -> np.ndarray:
        """The array for a path such as ("conv3_x", "block0", "conv1", "kernel")."""
        layer, block, unit, leaf = path
        prefix = "" if layer == "stem" else f"layer{LAYERS.index(layer)}.{block.removeprefix('block')}."
        conv, norm = ("downsample.0", "downsample.1") if unit == "downsample" else (unit, f"bn{unit[-1]}")
        if leaf == "kernel":
            return np.moveaxis(self._get(f"{prefix}{conv}.weight"), (0, 1), (-1, -2))
        return self._get(f"{prefix}{norm}.{_NORM_KEYS[leaf]}")

    def classifier(self) -> tuple[np.ndarray, np.ndarray]:
        """The classifier's weights [C, K] and biases [C]."""
        return self._get("fc.weight"), self._get("fc.bias")

    def _get(self, key: str) -> np.ndarray:
        if key not in self.state:
            raise UserError(f"{self.source} does not hold {self.backbone} weights: it lacks {key}")
        return np.asarray(self.state[key], np.float32)


def load_pretrained(backbone: str, file: str = "") -> Pretrained:
    """The weights in `file`, or else the backbone's published ones."""
    file = file or _download(backbone)
    return Pretrained(backbone, read_state_dict(Path(file)), file)


def read_state_dict(path: Path) -> StateDict:
    return safetensors.numpy.load_file(path)


def _download(backbone: str) -> str:
    import huggingface_hub

    if backbone not in _HUB:
        raise UserError(f"{backbone} has no published weights: pass --config.model.weights=FILE")
    return huggingface_hub.hf_hub_download(_HUB[backbone], "model.safetensors")
