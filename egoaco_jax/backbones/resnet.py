"""ResNet (He et al., 2016) in torchvision's form, with the stride on the 3×3 convolution."""

from collections.abc import Sequence

import flax.linen as nn
from jax import Array

from egoaco_jax.backbones.architecture import LAYERS, Architecture, Block
from egoaco_jax.backbones.layers import ConvBN


class Stem(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = ConvBN(self.width, (7, 7), (2, 2), name="conv1")(x)
        return nn.relu(nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1))))  # ReLU commutes with the maximum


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


def resnet(depths: Sequence[int], bottleneck: bool, width: int = 64, classes: int = 1000) -> Architecture:
    layers: dict[str, tuple[Block, ...]] = {"stem": (Block(Stem, {"width": width}, takes_hf=False),)}
    for level, (name, depth) in enumerate(zip(LAYERS[1:], depths, strict=True)):
        strides = [2 if level else 1] + [1] * (depth - 1)
        options = {"width": width << level, "bottleneck": bottleneck}
        layers[name] = tuple(
            Block(Residual, options | {"stride": stride}, label=f"layer{level + 1}.{i}")
            for i, stride in enumerate(strides)
        )
    return Architecture(layers, classes)
