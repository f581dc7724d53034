"""Runs a backbone over the frames of a clip, with one copy of conv5_x for each branch of the head."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from egoaco_jax.backbones import BACKBONES, LAYERS, Preprocessing
from egoaco_jax.models.tsn import HFBlock

DEPTH = len(LAYERS)


class Layer(nn.Module):
    """One of a backbone's five layers, over [B, T, ...]."""

    backbone: str
    layer: str
    hf: bool
    remat: bool

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for i, block in enumerate(BACKBONES[self.backbone].layers[self.layer]):
            if self.hf and block.takes_hf:
                x = self._maybe_remat(HFBlock)(name=f"hf{i}")(x)
            frames = x.reshape(-1, *x.shape[2:])
            frames = self._maybe_remat(block.module)(**block.options, name=f"block{i}")(frames)
            x = frames.reshape(*x.shape[:2], *frames.shape[1:])
        return x

    def _maybe_remat(self, module: Any) -> Any:
        return nn.remat(module) if self.remat else module


class Encoder(nn.Module):
    """From uint8 frames [B, T·snippet, H, W, C] to features [B, T, h, w, K], one array for each branch."""

    backbone: str
    preprocessing: Preprocessing
    branches: tuple[str, ...]
    hf: bool = False
    remat: bool = False
    dtype: DTypeLike = jnp.float32
    # Set only while every copy of conv5_x is frozen and equal: the first then serves all branches.
    shares_conv5: bool = False

    @nn.compact
    def __call__(self, x: Any, start: int = 0, stop: int = DEPTH) -> Any:
        """Runs layers `start` to `stop`, so that the work below a layer can be done once and kept."""
        for layer in LAYERS[start:stop]:
            if layer == LAYERS[0]:
                x = self._normalise(x)
            if layer != LAYERS[-1]:
                x = Layer(self.backbone, layer, self.hf, self.remat, name=layer)(x)
                continue
            branches = self.branches[:1] if self.shares_conv5 else self.branches
            x = [Layer(self.backbone, layer, self.hf, self.remat, name=f"{layer}_{b}")(x) for b in branches]
            # The mean is over what is left of a snippet.
            x = tuple(copy.mean(2) if copy.ndim == 6 else copy for copy in x)
        return x

    def by_branch(self, features: tuple[Array, ...]) -> dict[str, Array]:
        copies = features * len(self.branches) if self.shares_conv5 else features
        return dict(zip(self.branches, copies, strict=True))

    def _normalise(self, frames: Array) -> Array:
        if self.preprocessing.bgr:
            frames = frames[..., ::-1]
        mean, std = jnp.array(self.preprocessing.mean), jnp.array(self.preprocessing.std)
        x = ((frames - mean) * (1 / std)).astype(self.dtype)
        snippet = BACKBONES[self.backbone].snippet
        return x if snippet == 1 else x.reshape(len(x), -1, snippet, *x.shape[2:])
