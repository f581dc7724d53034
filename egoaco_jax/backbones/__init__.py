"""Image and snippet encoders by name. `weights` loads their published weights."""

from egoaco_jax.backbones.architecture import LAYERS, Architecture, Preprocessing
from egoaco_jax.backbones.bn_inception import bn_inception
from egoaco_jax.backbones.inception_v3 import inception_v3
from egoaco_jax.backbones.r2plus1d import r2plus1d_34
from egoaco_jax.backbones.resnet import resnet

BACKBONES: dict[str, Architecture] = {
    "resnet18": resnet((2, 2, 2, 2), bottleneck=False),
    "resnet34": resnet((3, 4, 6, 3), bottleneck=False),
    "resnet50": resnet((3, 4, 6, 3), bottleneck=True),
    "resnet101": resnet((3, 4, 23, 3), bottleneck=True),
    "resnet50_kinetics": resnet((3, 4, 6, 3), bottleneck=True, classes=400),
    "r2plus1d_34": r2plus1d_34(),
    "inception_v3": inception_v3(),
    "bn_inception": bn_inception(),
    # For trying out a set-up in seconds. It has no published weights.
    "resnet_tiny": resnet((1, 1, 1, 1), bottleneck=False, width=4, classes=10),
}

__all__ = ["BACKBONES", "LAYERS", "Architecture", "Preprocessing"]
