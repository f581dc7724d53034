"""The unit that the convolutional backbones are built from, and its weights in PyTorch's files."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from egoaco_jax.backbones.backbone import StateDict
from egoaco_jax.ops import conv

_NORM_KEYS = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


class ConvBN(nn.Module):
    """A convolution and a batch norm with frozen statistics, folded into one convolution."""

    features: int
    window: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    padding: tuple[int, ...] | None = None  # on both sides; half the window by default
    epsilon: float = 1e-5

    @nn.compact
    def __call__(self, x: Array) -> Array:
        planes = (self.features,)
        kernel = self.param("kernel", nn.initializers.he_normal(), (*self.window, x.shape[-1], *planes))
        scale = self.param("scale", nn.initializers.ones, planes)
        bias = self.param("bias", nn.initializers.zeros, planes)
        mean = self.variable("batch_stats", "mean", jnp.zeros, planes).value
        variance = self.variable("batch_stats", "var", jnp.ones, planes).value
        gain = scale * lax.rsqrt(variance + self.epsilon)
        y = conv(x, kernel * gain, self.strides, self.padding)
        return (y + (bias - mean * gain)).astype(x.dtype)  # so that the bias's gradient is summed in float32


def read_conv_bn(state: StateDict, conv: str, norm: str, kind: str) -> np.ndarray:
    """One of a `ConvBN`'s weights, from PyTorch's modules of these two names."""
    if kind == "kernel":
        kernel = state[f"{conv}.weight"]
        return kernel.transpose(*range(2, kernel.ndim), 1, 0)
    vector = state[f"{norm}.{_NORM_KEYS[kind]}"].ravel()  # ports from Caffe store [1, C]
    if kind == "mean" and f"{conv}.bias" in state:
        return vector - state[f"{conv}.bias"].ravel()  # the same function, as statistics are frozen
    return vector
