"""Scaled dot-product attention, in the form that each platform runs fastest."""

import jax
from jax import Array


def attention(queries: Array, keys: Array, values: Array) -> Array:
    """Over [N, tokens, heads, D], with the softmax in float32."""
    return jax.nn.dot_product_attention(queries, keys, values)
