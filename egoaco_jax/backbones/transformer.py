"""The vision transformer (Dosovitskiy et al., 2021) that DINOv2, SigLIP and V-JEPA 2 are variants of."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from egoaco_jax.backbones.backbone import Block, Tokens
from egoaco_jax.errors import UserError
from egoaco_jax.ops.attention import fused_attention, plain_attention
from egoaco_jax.ops.resampling import bicubic

Unit = dict[str, Array]  # a linear layer's or a norm's weights
_EPSILON = 1e-6
_FINE_TUNED = 2  # layers in the last stage
_CACHED_TOKENS = 1100  # a CPU runs a layer on about this many at a time, so that they stay in its cache
_small = nn.initializers.normal(0.02)


class Design(NamedTuple):
    width: int
    depth: int
    heads: int
    patch: int
    positions: int = 0  # the side of the grid that position embeddings were learned on, if there are any
    class_token: bool = False
    layer_scale: bool = False
    tanh_gelu: bool = False
    # Puts positions into queries or keys [N, h·w, heads, D], given h and w.
    rotate: Callable[[Array, int, int], Array] | None = None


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
        grid = _linear(self.linear("patches", *snippet, patch, patch, planes, design.width), patches)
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
        return _layer(weights, tokens, self.design)


class FinalNorm(Part):
    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        return jax.tree.map(functools.partial(_norm, self.norm("final_norm")), tokens)


class AttentionPool(Part):
    """Gives the grid a summary: what one learned query reads from it."""

    @nn.compact
    def __call__(self, tokens: Tokens) -> Tokens:
        design, grid, width = self.design, tokens.grid, self.design.width
        probe = self.param("probe", _small, (width,)).astype(grid.dtype)
        query = jnp.broadcast_to(_linear(self.linear("query", width, width), probe), grid[:, 0, 0].shape)
        keys, values = jnp.split(_linear(self.linear("kv", width, 2 * width), grid), 2, axis=-1)
        read = plain_attention(*(_by_head(part, design) for part in (query, keys, values)))
        summary = _linear(self.linear("merge", width, width), read.reshape(-1, width))
        return Tokens(grid, summary + _mlp(self.mlp(), summary, design))


@functools.partial(jax.jit, static_argnames="design")
def _layer(weights: dict[str, Any], tokens: Tokens, design: Design) -> Tokens:
    whole = functools.partial(_attend_and_mix, fused_attention, design)
    return lax.platform_dependent(weights, tokens, cpu=functools.partial(_in_groups, design), default=whole)


def _in_groups(design: Design, weights: dict[str, Any], tokens: Tokens) -> Tokens:
    frames, rows, columns, _ = tokens.grid.shape
    size = max(n for n in range(1, max(1, _CACHED_TOKENS // (rows * columns)) + 1) if frames % n == 0)
    groups = jax.tree.map(lambda x: x.reshape(-1, size, *x.shape[1:]), tokens)
    done = lax.map(functools.partial(_attend_and_mix, plain_attention, design, weights), groups)
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2), done)


def _attend_and_mix(attention: Callable, design: Design, weights: dict[str, Any], tokens: Tokens) -> Tokens:
    grid, summary = tokens
    frames, rows, columns, width = grid.shape
    x = grid.reshape(frames, -1, width)
    if summary is not None:
        x = jnp.concatenate([x, summary[:, None]], axis=1)

    qkv = _linear(weights["qkv"], _norm(weights["attention_norm"], x))
    queries, keys, values = (_by_head(part, design) for part in jnp.split(qkv, 3, axis=-1))
    if design.rotate:
        queries, keys = design.rotate(queries, rows, columns), design.rotate(keys, rows, columns)
    read = attention(queries, keys, values).reshape(x.shape)
    x += _scaled(weights.get("merge_gain"), _linear(weights["merge"], read))
    x += _scaled(weights.get("mlp_gain"), _mlp(weights, x, design))
    return Tokens(x[:, : rows * columns].reshape(grid.shape), None if summary is None else x[:, -1])


def _by_head(x: Array, design: Design) -> Array:
    return x.reshape(x.shape[0], -1, design.heads, design.width // design.heads)


def _mlp(weights: dict[str, Any], x: Array, design: Design) -> Array:
    hidden = _linear(weights["widen"], _norm(weights["mlp_norm"], x))
    return _linear(weights["narrow"], nn.gelu(hidden) if design.tanh_gelu else _exact_gelu(hidden))


def _exact_gelu(x: Array) -> Array:
    """JAX's own uses erfc, which takes a CPU more than twice as long."""
    exact = _at_least_float32(x)
    return (0.5 * exact * (1 + lax.erf(exact * 0.5**0.5))).astype(x.dtype)


def _at_least_float32(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _scaled(gain: Array | None, x: Array) -> Array:
    return x if gain is None else x * gain.astype(x.dtype)


def _linear(unit: Unit, x: Array) -> Array:
    kernel, bias = unit["kernel"].astype(x.dtype), unit["bias"].astype(x.dtype)
    product = x.reshape(-1, x.shape[-1]) @ kernel.reshape(x.shape[-1], -1) + bias
    return product.reshape(*x.shape[:-1], len(bias))


def _norm(unit: Unit, x: Array) -> Array:
    standard = jax.nn.standardize(_at_least_float32(x), epsilon=_EPSILON, algorithm="stable")
    return (standard * unit["scale"] + unit["bias"]).astype(x.dtype)


@functools.partial(jax.jit, static_argnums=1)
def _new_linear(key: Array, shape: tuple[int, ...]) -> Unit:
    return {"kernel": _small(key, shape), "bias": jnp.zeros(shape[-1])}


@functools.partial(jax.jit, static_argnums=1)
def _new_norm(_: Array, width: int) -> Unit:
    return {"scale": jnp.ones(width), "bias": jnp.zeros(width)}
