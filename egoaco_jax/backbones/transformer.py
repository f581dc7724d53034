"""The vision transformer (Dosovitskiy et al., 2021) that DINOv2, SigLIP and V-JEPA 2 are variants of."""

import functools
import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from egoaco_jax.backbones.backbone import Block, Tokens
from egoaco_jax.backbones.transformer_layer import Design, Unit, by_head, layer, linear, mlp, norm
from egoaco_jax.errors import UserError
from egoaco_jax.ops.attention import plain_attention
from egoaco_jax.ops.resampling import bicubic

_FINE_TUNED = 2  # layers in the last stage
_small = nn.initializers.normal(0.02)


def transformer_stages(design: Design, *last: Block) -> dict[str, tuple[Block, ...]]:
    """A layer's label is its number."""
    options = {"design": design}
    layers = tuple(Block(Layer, options, label=str(i)) for i in range(design.depth))
    return {
        "embed": (Block(Embed, options, takes_gate=False),),
        "lower": layers[:-_FINE_TUNED],
        "upper": (*layers[-_FINE_TUNED:], Block(FinalNorm, options, takes_gate=False), *last),
    }


class Part(nn.Module):
    """It only declares weights. Plain functions use them, so that equal layers are traced once."""

    design: Design

    @nn.nowrap
    def linear(self, name: str, *shape: int) -> Unit:
        return self.param(name, _new_linear, shape)

    @nn.nowrap
    def norm(self, name: str) -> Unit:
        return self.param(name, _new_norm, self.design.width)

    @nn.nowrap
    def mlp(self) -> dict[str, Unit]:
        width = self.design.width
        return {
            "mlp_norm": self.norm("mlp_norm"),
            "widen": self.linear("widen", width, 4 * width),
            "narrow": self.linear("narrow", 4 * width, width),
        }


class Embed(Part):
    """From frames, or from snippets whose frames share each patch."""

    @nn.compact
    def __call__(self, x: Array) -> Tokens:
        design, patch = self.design, self.design.patch
        *snippet, height, width, planes = x.shape[1:]
        for side in (height, width):
            if side % patch:
                raise UserError(
                    f"this backbone cuts frames into patches of {patch} pixels, which do not fill {side}: "
                    f"pass a multiple, such as --config.data.size={patch * max(2, round(side / patch))}"
                )
        rows, columns = height // patch, width // patch
        patches = x.reshape(-1, math.prod(snippet), rows, patch, columns, patch, planes)
        patches = patches.transpose(0, 2, 4, 1, 3, 5, 6).reshape(x.shape[0], rows, columns, -1)
        grid = linear(self.linear("patches", *snippet, patch, patch, planes, design.width), patches)
        if design.positions:
            positions = self.param("positions", _small, (design.positions, design.positions, design.width))
            grid += bicubic(positions, rows, columns).astype(x.dtype)
        if not design.class_token:
            return Tokens(grid)
        token = self.param("class_token", _small, (design.width,)).astype(x.dtype)
        return Tokens(grid, jnp.broadcast_to(token, (x.shape[0], design.width)))


class Layer(Part):
    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        width = self.design.width
        weights: dict[str, Any] = {
            "attention_norm": self.norm("attention_norm"),
            "qkv": self.linear("qkv", width, 3 * width),
            "merge": self.linear("merge", width, width),
            **self.mlp(),
        }
        if self.design.layer_scale:
            weights |= {n: self.param(n, nn.initializers.ones, (width,)) for n in ("merge_gain", "mlp_gain")}
        return layer(weights, tokens, self.design)


class FinalNorm(Part):
    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        return jax.tree.map(functools.partial(norm, self.norm("final_norm")), tokens)


class AttentionPool(Part):
    """Gives the grid a summary: what one learned query reads from it."""

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        design, grid, width = self.design, tokens.grid, self.design.width
        probe = self.param("probe", _small, (width,)).astype(grid.dtype)
        query = jnp.broadcast_to(linear(self.linear("query", width, width), probe), grid[:, 0, 0].shape)
        keys, values = jnp.split(linear(self.linear("kv", width, 2 * width), grid), 2, axis=-1)
        read = plain_attention(*(by_head(part, design) for part in (query, keys, values)))
        summary = linear(self.linear("merge", width, width), read.reshape(-1, width))
        return Tokens(grid, summary + mlp(self.mlp(), summary, design))


@functools.partial(jax.jit, static_argnums=1)
def _new_linear(key: Array, shape: tuple[int, ...]) -> Unit:
    return {"kernel": _small(key, shape), "bias": jnp.zeros(shape[-1])}


@functools.partial(jax.jit, static_argnums=1)
def _new_norm(_: Array, width: int) -> Unit:
    return {"scale": jnp.ones(width), "bias": jnp.zeros(width)}
