"""Inception V3 (Szegedy et al., 2016) with torchvision's names, without the auxiliary classifier."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from egoaco_jax.backbones.backbone import (
    PLUS_MINUS_ONE,
    Backbone,
    Block,
    Published,
    StateDict,
    register_backbone,
)
from egoaco_jax.backbones.conv_bn import ConvBN, read_conv_bn
from egoaco_jax.errors import UserError
from egoaco_jax.ops.pooling import max_3x3, mean_3x3

_SMALLEST_INPUT = 75
_POINT, _SQUARE, _ROW, _COLUMN = (1, 1), (3, 3), (1, 7), (7, 1)


def _unit(x: Array, name: str, features: int, window: tuple[int, int] = _POINT) -> Array:
    return nn.relu(ConvBN(features, window, epsilon=1e-3, name=name)(x))


def _unpadded(x: Array, name: str, features: int, stride: int) -> Array:
    return nn.relu(ConvBN(features, _SQUARE, (stride, stride), (0, 0), epsilon=1e-3, name=name)(x))


def _chain(x: Array, name: str, *units: tuple[int, tuple[int, int]]) -> Array:
    for number, (features, window) in enumerate(units, 1):
        x = _unit(x, f"{name}_{number}", features, window)
    return x


def _fork(x: Array, name: str) -> list[Array]:
    return [_unit(x, f"{name}a", 384, (1, 3)), _unit(x, f"{name}b", 384, (3, 1))]


def _halve(x: Array) -> Array:
    return max_3x3(x, stride=2)


class Stem(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        if min(x.shape[1:3]) < _SMALLEST_INPUT:
            raise UserError(
                f"inception_v3 needs crops of at least {_SMALLEST_INPUT} pixels, not {x.shape[1]}"
            )
        x = _unpadded(_unpadded(x, "Conv2d_1a_3x3", 32, 2), "Conv2d_2a_3x3", 32, 1)
        return _halve(_unit(x, "Conv2d_2b_3x3", 64, _SQUARE))


class Widen(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        return _halve(_unpadded(_unit(x, "Conv2d_3b_1x1", 80), "Conv2d_4a_3x3", 192, 1))


class Mixed5(nn.Module):
    pooled: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        branches = [
            _unit(x, "branch1x1", 64),
            _chain(x, "branch5x5", (48, _POINT), (64, (5, 5))),
            _chain(x, "branch3x3dbl", (64, _POINT), (96, _SQUARE), (96, _SQUARE)),
            _unit(mean_3x3(x), "branch_pool", self.pooled),
        ]
        return jnp.concatenate(branches, -1)


class Reduce6(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        double = _chain(x, "branch3x3dbl", (64, _POINT), (96, _SQUARE))
        branches = [_unpadded(x, "branch3x3", 384, 2), _unpadded(double, "branch3x3dbl_3", 96, 2), _halve(x)]
        return jnp.concatenate(branches, -1)


class Mixed6(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        n = self.width
        branches = [
            _unit(x, "branch1x1", 192),
            _chain(x, "branch7x7", (n, _POINT), (n, _ROW), (192, _COLUMN)),
            _chain(x, "branch7x7dbl", (n, _POINT), (n, _COLUMN), (n, _ROW), (n, _COLUMN), (192, _ROW)),
            _unit(mean_3x3(x), "branch_pool", 192),
        ]
        return jnp.concatenate(branches, -1)


class Reduce7(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        narrow = _unit(x, "branch3x3_1", 192)
        wide = _chain(x, "branch7x7x3", (192, _POINT), (192, _ROW), (192, _COLUMN))
        branches = [_unpadded(narrow, "branch3x3_2", 320, 2), _unpadded(wide, "branch7x7x3_4", 192, 2)]
        return jnp.concatenate([*branches, _halve(x)], -1)


class Mixed7(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        branches = [
            _unit(x, "branch1x1", 320),
            *_fork(_unit(x, "branch3x3_1", 384), "branch3x3_2"),
            *_fork(_chain(x, "branch3x3dbl", (448, _POINT), (384, _SQUARE)), "branch3x3dbl_3"),
            _unit(mean_3x3(x), "branch_pool", 192),
        ]
        return jnp.concatenate(branches, -1)


def _read(state: StateDict, label: str, path: tuple[str, ...]) -> np.ndarray:
    unit = f"{label}.{path[0]}".lstrip(".")
    return read_conv_bn(state, f"{unit}.conv", f"{unit}.bn", path[1])


def _inception_v3() -> Backbone:
    mixed_5 = {"Mixed_5b": 32, "Mixed_5c": 64, "Mixed_5d": 64}
    mixed_6 = {"Mixed_6b": 128, "Mixed_6c": 160, "Mixed_6d": 160, "Mixed_6e": 192}
    stages = {
        "stem": (Block(Stem, takes_gate=False),),
        "conv2_x": (Block(Widen, takes_gate=False),),
        "conv3_x": tuple(Block(Mixed5, {"pooled": n}, label=label) for label, n in mixed_5.items()),
        "conv4_x": (
            Block(Reduce6, label="Mixed_6a"),
            *(Block(Mixed6, {"width": n}, label=label) for label, n in mixed_6.items()),
        ),
        "conv5_x": (
            Block(Reduce7, label="Mixed_7a"),
            Block(Mixed7, label="Mixed_7b"),
            Block(Mixed7, label="Mixed_7c"),
        ),
    }
    published = Published(_read, "timm/inception_v3.tv_in1k", classes=1000)
    # These weights read [−1, 1]. torchvision takes ImageNet-normalised input, but converts it to that first.
    return Backbone(stages, preprocessing=PLUS_MINUS_ONE, published=published)


register_backbone("inception_v3", _inception_v3())
