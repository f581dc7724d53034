"""Scaled dot-product attention over [N, tokens, heads, D], with its softmax in float32."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

_AMPERE = 8.0  # the first compute capability with cuDNN's attention


def plain_attention(queries: Array, keys: Array, values: Array) -> Array:
    """It divides by the softmax's sum last, which a CPU runs in 60% of the time of JAX's own form."""
    queries, keys, values = (x.swapaxes(1, 2) for x in (queries, keys, values))
    matmul = functools.partial(jnp.matmul, preferred_element_type=jnp.promote_types(keys.dtype, jnp.float32))
    scores = matmul(queries * queries.shape[-1] ** -0.5, keys.mT)
    shares = jnp.exp(scores - lax.stop_gradient(scores).max(-1, keepdims=True))
    read = matmul(shares.astype(values.dtype), values) / shares.sum(-1, keepdims=True)
    return read.astype(values.dtype).swapaxes(1, 2)


def fused_attention(queries: Array, keys: Array, values: Array) -> Array:
    """For accelerators: cuDNN's where its conditions hold, else the form that XLA fuses."""
    size = queries.shape[-1]
    by_xla = jax.nn.dot_product_attention
    if queries.dtype == jnp.bfloat16 and size <= 128 and size % 8 == 0 and _has_cudnn():
        return lax.platform_dependent(queries, keys, values, cuda=_differentiable_cudnn, default=by_xla)
    return by_xla(queries, keys, values)


def _has_cudnn() -> bool:
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) >= _AMPERE


def _cudnn(queries: Array, keys: Array, values: Array) -> Array:
    """JAX refuses its gradient for an odd number of tokens, so those get one more, which is masked."""
    frames, tokens = queries.shape[:2]
    padded = (jnp.pad(x, ((0, 0), (0, tokens % 2), (0, 0), (0, 0))) for x in (queries, keys, values))
    lengths = jnp.full_like(queries, tokens, jnp.int32, shape=(frames,)) if tokens % 2 else None
    masks: dict[str, Any] = {"query_seq_lengths": lengths, "key_value_seq_lengths": lengths}
    return jax.nn.dot_product_attention(*padded, **masks, implementation="cudnn")[:, :tokens]


# cuDNN has a gradient but no forward derivative. So the tangent is a primitive over the three inputs and
# their three tangents, which runs in the plain form, and whose transpose is cuDNN's gradient.
_differentiable_cudnn = jax.custom_jvp(_cudnn)
_differentiable_cudnn.defjvp(lambda xs, dxs: (_differentiable_cudnn(*xs), _tangent.bind(*xs, *dxs)))


def _plain_tangent(*operands: Array) -> Array:
    return jax.jvp(plain_attention, operands[:3], operands[3:])[1]


def _transpose(cotangent: Array, *operands: Array) -> list[Array | None]:
    gradients = jax.vjp(_cudnn, *operands[:3])[1](ad.instantiate_zeros(cotangent))
    wanted = map(ad.is_undefined_primal, operands[3:])
    return [None, None, None, *(g if wants else None for g, wants in zip(gradients, wanted, strict=True))]


def _batch(operands: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
    stacked = jax.vmap(lambda *each: each, tuple(axes))(*operands)
    tangent = _tangent.bind(*(lax.collapse(x, 0, 2) for x in stacked))
    return tangent.reshape(stacked[0].shape), 0


_tangent: Primitive = Primitive("attention_tangent")
_tangent.def_impl(_plain_tangent)
_tangent.def_abstract_eval(lambda queries, *_: queries)
mlir.register_lowering(_tangent, mlir.lower_fun(_plain_tangent, multiple_results=False))
ad.primitive_transposes[_tangent] = _transpose
batching.primitive_batchers[_tangent] = _batch
