"""BN-Inception (Ioffe and Szegedy, 2015) in the Caffe form that TSN uses."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from egoaco_jax.backbones.backbone import (
    Backbone,
    Block,
    Preprocessing,
    Published,
    StateDict,
    register_backbone,
)
from egoaco_jax.backbones.conv_bn import ConvBN, read_conv_bn
from egoaco_jax.ops.pooling import max_3x3, mean_3x3

_SOURCE = "http://data.lip6.fr/cadene/pretrainedmodels/bn_inception-52deb4733.pth"
_CAFFE = Preprocessing(mean=(104.0, 117.0, 128.0), std=(1.0, 1.0, 1.0), bgr=True)


def _unit(x: Array, name: str, features: int, window: int = 1, stride: int = 1) -> Array:
    return nn.relu(ConvBN(features, (window, window), (stride, stride), name=name)(x))


def _halve(x: Array, overhang: int = 1) -> Array:
    """Caffe rounds a pool's size up, so the last window may hang over the far edge."""
    return max_3x3(x, stride=2, padding=(0, overhang))


class Stem(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        return _halve(_unit(x, "conv1_7x7_s2", 64, 7, 2))


class Widen(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        return _halve(_unit(_unit(x, "conv2_3x3_reduce", 64), "conv2_3x3", 192, 3))


class Inception(nn.Module):
    """Without a `point` branch it halves the resolution."""

    point: int
    single: tuple[int, int]
    double: tuple[int, int]
    pooled: int
    pools_maximum: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        stride = 1 if self.point else 2
        single = _unit(_unit(x, "3x3_reduce", self.single[0]), "3x3", self.single[1], 3, stride)
        double = _unit(_unit(x, "double_3x3_reduce", self.double[0]), "double_3x3_1", self.double[1], 3)
        double = _unit(double, "double_3x3_2", self.double[1], 3, stride)
        if not self.point:
            # The same as Caffe on even sizes. On odd ones Caffe's branches differ in size, and these do not.
            return jnp.concatenate([single, double, _halve(x, overhang=2)], -1)
        pooled = max_3x3(x, stride=1, padding=(1, 1)) if self.pools_maximum else mean_3x3(x)
        branches = [_unit(x, "1x1", self.point), single, double, _unit(pooled, "pool_proj", self.pooled)]
        return jnp.concatenate(branches, -1)


def _inception(
    name: str, point: int, single: tuple[int, int], double: tuple[int, int], pooled: int, **rest: bool
) -> Block:
    widths = {"point": point, "single": single, "double": double, "pooled": pooled}
    return Block(Inception, widths | rest, label=f"inception_{name}")


def _read(state: StateDict, label: str, path: tuple[str, ...]) -> np.ndarray:
    unit = f"{label}_{path[0]}".lstrip("_")
    return read_conv_bn(state, unit, f"{unit}_bn", path[1])


def _bn_inception() -> Backbone:
    """HF-TSN puts a gate before each of the ten Inception modules."""
    stages = {
        "stem": (Block(Stem, takes_gate=False),),
        "conv2_x": (Block(Widen, takes_gate=False),),
        "conv3_x": (
            _inception("3a", 64, (64, 64), (64, 96), 32),
            _inception("3b", 64, (64, 96), (64, 96), 64),
        ),
        "conv4_x": (
            _inception("3c", 0, (128, 160), (64, 96), 0),
            _inception("4a", 224, (64, 96), (96, 128), 128),
            _inception("4b", 192, (96, 128), (96, 128), 128),
            _inception("4c", 160, (128, 160), (128, 160), 128),
            _inception("4d", 96, (128, 192), (160, 192), 128),
        ),
        "conv5_x": (
            _inception("4e", 0, (128, 192), (192, 256), 0),
            _inception("5a", 352, (192, 320), (160, 224), 128),
            _inception("5b", 352, (192, 320), (192, 224), 128, pools_maximum=True),
        ),
    }
    return Backbone(stages, preprocessing=_CAFFE, published=Published(_read, _SOURCE, classes=1000))


register_backbone("bn_inception", _bn_inception())
