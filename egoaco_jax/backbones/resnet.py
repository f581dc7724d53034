"""ResNet (He et al., 2016) in torchvision's form, with the stride on the 3×3 convolution."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import numpy as np
from jax import Array

from egoaco_jax.backbones.backbone import (
    Backbone,
    Block,
    Published,
    StateDict,
    register_backbone,
)
from egoaco_jax.backbones.conv_bn import ConvBN, read_conv_bn
from egoaco_jax.ops.pooling import max_3x3

# MMAction2 keeps each convolution together with its batch norm.
_MMACTION2 = (
    (r"\b(conv\d)\.conv\.", r"\1."),
    (r"\bconv(\d)\.bn\.", r"bn\1."),
    (r"\.downsample\.conv\.", ".downsample.0."),
    (r"\.downsample\.bn\.", ".downsample.1."),
)


class Stem(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = ConvBN(self.width, (7, 7), (2, 2), name="conv1")(x)
        return nn.relu(max_3x3(x, stride=2, padding=(1, 1)))  # ReLU commutes with the maximum


class Residual(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        strides = (self.stride, self.stride)
        if self.bottleneck:
            y = nn.relu(ConvBN(self.width, (1, 1), name="conv1")(x))
            y = nn.relu(ConvBN(self.width, (3, 3), strides, name="conv2")(y))
            y = ConvBN(4 * self.width, (1, 1), name="conv3")(y)
        else:
            y = nn.relu(ConvBN(self.width, (3, 3), strides, name="conv1")(x))
            y = ConvBN(self.width, (3, 3), name="conv2")(y)
        if self.stride > 1 or x.shape[-1] != y.shape[-1]:
            x = ConvBN(y.shape[-1], (1, 1), strides, name="downsample")(x)
        return nn.relu(x + y)


def read_resnet(state: StateDict, label: str, path: tuple[str, ...]) -> np.ndarray:
    unit, kind = path
    names = ("downsample.0", "downsample.1") if unit == "downsample" else (unit, f"bn{unit[-1]}")
    conv, norm = (f"{label}.{name}".lstrip(".") for name in names)
    return read_conv_bn(state, conv, norm, kind)


def _resnet(
    depths: Sequence[int], bottleneck: bool, source: str = "", width: int = 64, **published: Any
) -> Backbone:
    stages: dict[str, tuple[Block, ...]] = {"stem": (Block(Stem, {"width": width}, takes_gate=False),)}
    for level, depth in enumerate(depths):
        strides = [2 if level else 1] + [1] * (depth - 1)
        options = {"width": width << level, "bottleneck": bottleneck}
        stages[f"conv{level + 2}_x"] = tuple(
            Block(Residual, options | {"stride": stride}, label=f"layer{level + 1}.{i}")
            for i, stride in enumerate(strides)
        )
    return Backbone(stages, published=Published(read_resnet, source, _MMACTION2, 1000)._replace(**published))


register_backbone("resnet18", _resnet((2, 2, 2, 2), bottleneck=False, source="timm/resnet18.a1_in1k"))
register_backbone("resnet34", _resnet((3, 4, 6, 3), bottleneck=False, source="timm/resnet34.tv_in1k"))
register_backbone("resnet50", _resnet((3, 4, 6, 3), bottleneck=True, source="timm/resnet50.tv_in1k"))
register_backbone("resnet101", _resnet((3, 4, 23, 3), bottleneck=True, source="timm/resnet101.tv_in1k"))
register_backbone("resnet50_kinetics", _resnet((3, 4, 6, 3), bottleneck=True, classes=400, saw_video=True))
# For trying out a set-up in seconds.
register_backbone("resnet_tiny", _resnet((1, 1, 1, 1), bottleneck=False, width=4, classes=10))
