"""The units that backbones are built from."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from egoaco_jax.ops import conv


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
        return conv(x, kernel * gain, self.strides, self.padding) + (bias - mean * gain).astype(x.dtype)


def mean_3x3(x: Array) -> Array:
    """An average pool that keeps the size and, like PyTorch's and Caffe's, counts the padding."""
    return nn.avg_pool(x, (3, 3), padding="SAME", count_include_pad=True)
