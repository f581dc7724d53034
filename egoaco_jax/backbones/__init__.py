"""Image and snippet encoders by name. `weights` loads their published weights."""

from egoaco_jax.backbones.architecture import LAYERS, Architecture, Preprocessing
from egoaco_jax.backbones.resnet import resnet

BACKBONES: dict[str, Architecture] = {
    "resnet18": resnet((2, 2, 2, 2), bottleneck=False),
    "resnet34": resnet((3, 4, 6, 3), bottleneck=False),
    "resnet50": resnet((3, 4, 6, 3), bottleneck=True),
    "resnet101": resnet((3, 4, 23, 3), bottleneck=True),
    # For trying out a set-up in seconds. It has no published weights.
    "resnet_tiny": resnet((1, 1, 1, 1), bottleneck=False, width=4, classes=10),
}

__all__ = ["BACKBONES", "LAYERS", "Architecture", "Preprocessing"]
