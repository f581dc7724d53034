"""TSN's consensus, and the gate that makes it HF-TSN: section 3 of the challenge report."""

from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from egoaco_jax.models.head import Head, register_family
from egoaco_jax.models.layers import centred
from egoaco_jax.models.prediction import MultiHead, Prediction


@register_family("tsn")
class TSN(Head):
    """Classifies the mean feature of the clip, which equals averaging linear scores over space and time."""

    @nn.compact
    def __call__(self, features: Mapping[str, Array], dropout_keys: Array | None = None) -> Prediction:
        mean = centred(
            self, features["action"].mean((1, 2, 3), dtype=jnp.float32), "action", self.settings.form
        )
        return MultiHead(self.classes, self.settings, mean.shape[1:], name="classifier")([mean], dropout_keys)


class HFBlock(nn.Module):
    """Moves a learned share of each frame's features x [B, T, H, W, C] to the frame before it.

    A reconstruction, because the report gives no equations: y_t = x_t − g_t·x_t + g_{t+1}·x_{t+1}, where
    g = tanh(conv3d(x)). A positive gate averages neighbours and a negative one differences them.
    """

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.zeros, (3, 3, 3, x.shape[-1], 1))
        bias = self.param("bias", nn.initializers.zeros, (1,))
        # A convolution to one plane wastes a matrix unit. Project to the 27 taps first, then add them up.
        taps = jnp.einsum("bthwc,ijkc->ijkbthw", x, kernel[..., 0].astype(x.dtype)).astype(bias.dtype)
        taps = jnp.pad(taps, [(0, 0)] * 4 + [(1, 1)] * 3)
        _, frames, height, width, _ = x.shape
        shifted = (
            taps[i, j, k, :, i : i + frames, j : j + height, k : k + width] for i, j, k in np.ndindex(3, 3, 3)
        )
        gate = nn.tanh(sum(shifted, bias))[..., None].astype(x.dtype)
        moved = (gate * x)[:, 1:]  # the first frame has no one to give to
        none = jnp.zeros_like(x[:, :1])
        return x - jnp.concatenate([none, moved], axis=1) + jnp.concatenate([moved, none], axis=1)


@register_family("hf_tsn")
class HFTSN(TSN):
    gate = HFBlock
