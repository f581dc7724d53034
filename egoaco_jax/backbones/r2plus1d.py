"""R(2+1)D-34 (Tran et al., 2018) in the form of the IG-65M weights, on snippets [N, S, H, W, C].

As in EgoACO, only conv3_x keeps its temporal stride, so three frames become two. Both factors of a
convolution run as 2D convolutions, which every platform has tuned further than 3D ones.
"""

import functools

import flax.linen as nn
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

_SOURCE = (
    "https://github.com/moabitcoin/ig65m-pytorch/releases/download/v1.0.0/"
    "r2plus1d_34_clip8_ft_kinetics_from_ig65m-0aa0550b.pth"
)
_KINETICS = Preprocessing(
    mean=tuple(255 * value for value in (0.43216, 0.394666, 0.37645)),
    std=tuple(255 * value for value in (0.22803, 0.22145, 0.216989)),
)
_ConvBN = functools.partial(ConvBN, epsilon=1e-3)


def _over_space(x: Array, features: int, window: int, stride: int, name: str) -> Array:
    y = _ConvBN(features, (window, window), (stride, stride), name=name)(x.reshape(-1, *x.shape[2:]))
    return y.reshape(*x.shape[:2], *y.shape[1:])


def _over_time(x: Array, features: int, stride: int, name: str) -> Array:
    y = _ConvBN(features, (3, 1), (stride, 1), name=name)(x.reshape(*x.shape[:2], -1, x.shape[-1]))
    return y.reshape(*y.shape[:2], *x.shape[2:4], features)


class Stem(nn.Module):
    @nn.compact
    def __call__(self, x: Array) -> Array:
        x = nn.relu(_over_space(x, 45, 7, 2, "conv1"))
        return nn.relu(_over_time(x, 64, 1, "conv1_time"))


class Residual(nn.Module):
    width: int
    stride: int = 1
    time_stride: int = 1

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = nn.relu(self._factorised(x, self.stride, self.time_stride, "conv1"))
        y = self._factorised(y, 1, 1, "conv2")
        if self.stride > 1:
            x = _over_space(x[:, :: self.time_stride], self.width, 1, self.stride, "downsample")
        return nn.relu(x + y)

    @nn.nowrap
    def _factorised(self, x: Array, stride: int, time_stride: int, name: str) -> Array:
        planes = x.shape[-1]
        between = 27 * planes * self.width // (9 * planes + 3 * self.width)  # as many weights as a 3×3×3
        x = nn.relu(_over_space(x, between, 3, stride, name))
        return _over_time(x, self.width, time_stride, f"{name}_time")


def _read(state: StateDict, label: str, path: tuple[str, ...]) -> np.ndarray:
    unit, kind = path
    name, _, is_temporal = unit.partition("_")
    if unit == "downsample":
        conv, norm = f"{label}.downsample.0", f"{label}.downsample.1"
    elif not label:
        conv, norm = ("stem.3", "stem.4") if is_temporal else ("stem.0", "stem.1")
    else:
        conv, norm = (f"{label}.{name}.{n}" for n in (("0.3", "1") if is_temporal else ("0.0", "0.1")))
    weight = read_conv_bn(state, conv, norm, kind)
    if weight.ndim == 5:  # [time, height, width, I, O], which spans either space or time
        return weight[0] if len(weight) == 1 else weight[:, :, 0]
    return weight


def _r2plus1d_34() -> Backbone:
    stages: dict[str, tuple[Block, ...]] = {"stem": (Block(Stem, takes_gate=False),)}
    depths_and_strides = ((3, 1, 1), (4, 2, 2), (6, 2, 1), (3, 2, 1))
    for level, (depth, stride, time_stride) in enumerate(depths_and_strides):
        width = 64 << level
        options = [{"width": width, "stride": stride, "time_stride": time_stride}]
        options += [{"width": width}] * (depth - 1)
        stages[f"conv{level + 2}_x"] = tuple(
            Block(Residual, each, takes_gate=False, label=f"layer{level + 1}.{i}")
            for i, each in enumerate(options)
        )
    published = Published(_read, _SOURCE, classes=400, saw_video=True)
    return Backbone(stages, preprocessing=_KINETICS, published=published, snippet=3)


register_backbone("r2plus1d_34", _r2plus1d_34())
