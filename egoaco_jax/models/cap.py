"""Class activation pooling: section III-B of the EgoACO paper."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from egoaco_jax.models.layers import linear_init


class Dictionary(NamedTuple):
    entries: Array  # [C, K]
    bias: Array  # [C, H, W], or [C, 1, 1]


class Pooled(NamedTuple):
    descriptor: Array  # [B, K] or [B, M]
    attention: Array | None  # [B, T, H, W]
    entry: Array | None  # [B, T], the dictionary entry behind each frame's attention


def spatial_softmax(scores: Array) -> Array:
    return jax.nn.softmax(scores, axis=(-2, -1))


def attend(x: Array, attention: Array, normalised: bool) -> Array:
    """Eq. 12's softmax ⊙ x. If `normalised`, uniform attention leaves x as it is."""
    height, width = attention.shape[-2:]
    return (height * width if normalised else 1) * attention[..., None] * x


class CAP(nn.Module):
    """Pools features x [B, T, H, W, K] where the best-scoring dictionary entry responds.

    The descriptor is the sum over frames. Eq. 6's projection B is the classifier that reads it.
    """

    entries: int = 1000  # C
    across_time: bool = False  # one entry and one softmax for the clip (Eq. 8), not for each frame (Eq. 10)
    normalised: bool = False  # divides the map by √K

    def __call__(self, x: Array, dictionary: Dictionary | None = None, prior: Array | float = 0.0) -> Pooled:
        """`prior` [B, T, H, W] is the logarithm of where to look before anything is learned."""
        activation, entry = self.activation_map(x, dictionary)
        attention = jax.nn.softmax(activation + prior, axis=self._scope)
        return Pooled(jnp.sum(attention[..., None] * x, axis=(1, 2, 3)), attention, entry)  # Eq. 6

    @nn.compact
    def activation_map(self, x: Array, dictionary: Dictionary | None = None) -> tuple[Array, Array]:
        """The map x·a [B, T, H, W] of the chosen entries, and their indices [B, T]."""
        batch, frames, height, width, channels = x.shape
        a, bias = dictionary or Dictionary(
            self.param("entries", linear_init(fan_in_axis=-1), (self.entries, channels)),
            self.param("bias", nn.initializers.zeros, (self.entries, height, width)),
        )
        mean = jnp.mean(x, axis=self._scope, dtype=a.dtype).reshape(batch, -1, channels)
        entry = jnp.argmax(jnp.matmul(mean, a.T, precision="highest") + bias.mean((1, 2)), axis=-1)  # Eq. 7
        activation = jnp.sum(x * jnp.take(a, entry, 0)[:, :, None, None], -1) + jnp.take(bias, entry, 0)
        scale = channels**-0.5 if self.normalised else 1
        return scale * activation, jnp.broadcast_to(entry, (batch, frames))

    @property
    def _scope(self) -> tuple[int, ...]:
        return (1, 2, 3) if self.across_time else (2, 3)
