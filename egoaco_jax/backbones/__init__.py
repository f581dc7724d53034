"""Image and snippet encoders. Each file registers its own, with their stages and their weights' names."""

from egoaco_jax.backbones.backbone import (
    BACKBONES,
    Backbone,
    Block,
    Preprocessing,
    Published,
    StateDict,
    Tokens,
    register_backbone,
)
from egoaco_jax.backbones.conv_bn import ConvBN

BACKBONES.load_shipped()

__all__ = [
    "BACKBONES",
    "Backbone",
    "Block",
    "ConvBN",
    "Preprocessing",
    "Published",
    "StateDict",
    "Tokens",
    "register_backbone",
]
