"""A transformer's arithmetic, as plain functions of its weights."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from egoaco_jax.backbones.backbone import Tokens
from egoaco_jax.ops.attention import fused_attention, plain_attention
from egoaco_jax.ops.products import product

Unit = dict[str, Array]  # a linear layer's or a norm's weights
_EPSILON = 1e-6
_CACHED_TOKENS = 1100  # a CPU runs a layer on about this many at a time, so that they stay in its cache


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


@functools.partial(jax.jit, static_argnames="design")
def layer(weights: dict[str, Any], tokens: Tokens, design: Design) -> Tokens:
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

    qkv = linear(weights["qkv"], norm(weights["attention_norm"], x))
    queries, keys, values = (by_head(part, design) for part in jnp.split(qkv, 3, axis=-1))
    if design.rotate:
        queries, keys = design.rotate(queries, rows, columns), design.rotate(keys, rows, columns)
    read = attention(queries, keys, values).reshape(x.shape)
    x += _scaled(weights.get("merge_gain"), linear(weights["merge"], read))
    x += _scaled(weights.get("mlp_gain"), mlp(weights, x, design))
    return Tokens(x[:, : rows * columns].reshape(grid.shape), None if summary is None else x[:, -1])


def by_head(x: Array, design: Design) -> Array:
    return x.reshape(x.shape[0], -1, design.heads, design.width // design.heads)


def mlp(weights: dict[str, Any], x: Array, design: Design) -> Array:
    hidden = linear(weights["widen"], norm(weights["mlp_norm"], x))
    return linear(weights["narrow"], nn.gelu(hidden) if design.tanh_gelu else _exact_gelu(hidden))


def _exact_gelu(x: Array) -> Array:
    """JAX's own uses erfc, which takes a CPU more than twice as long."""
    exact = _at_least_float32(x)
    return (0.5 * exact * (1 + lax.erf(exact * 0.5**0.5))).astype(x.dtype)


def _at_least_float32(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def _scaled(gain: Array | None, x: Array) -> Array:
    return x if gain is None else x * gain.astype(x.dtype)


def linear(unit: Unit, x: Array) -> Array:
    kernel, bias = unit["kernel"].astype(x.dtype), unit["bias"].astype(x.dtype)
    y = product(x.reshape(-1, x.shape[-1]), kernel.reshape(x.shape[-1], -1)) + bias
    return y.reshape(*x.shape[:-1], len(bias))


def norm(unit: Unit, x: Array) -> Array:
    exact = _at_least_float32(x)
    standard = jax.nn.standardize(exact, variance=exact.var(-1, keepdims=True), epsilon=_EPSILON)
    return (standard * unit["scale"] + unit["bias"]).astype(x.dtype)
