"""Matrix products with float32 sums, and their gradients, in the forms that a CPU runs fastest.

Newer processors run bfloat16 factors twice as fast. `jax.default_matmul_precision("bfloat16")` asks for them,
but on a CPU XLA leaves the rounding to us.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from egoaco_jax.ops import bilinear
from egoaco_jax.ops.bilinear import X, Y

NARROW = 64  # a matrix with a shorter side gains nothing from fewer bits


def is_rounded(kernel: Array | jax.ShapeDtypeStruct, precision: str | None) -> bool:
    """Whether products with a kernel [..., I, O] are made from bfloat16."""
    return precision == "bfloat16" and min(kernel.shape[-2:]) >= NARROW


def rounded_ahead(kernel: Array) -> Array:
    """For the kernel of a loop, in which it would be rounded again at each step."""
    return kernel.astype(jnp.bfloat16) if is_rounded(kernel, jax.default_matmul_precision.value) else kernel


def product(x: Array, matrix: Array) -> Array:
    """x [M, I] times matrix [I, O], in x's dtype."""
    if x.dtype == jnp.float32 and is_rounded(matrix, jax.default_matmul_precision.value):
        return rounded_product(x, matrix)
    return x @ matrix


def rounded_product(x: Array, matrix: Array) -> Array:
    """Its result and its gradients are float32."""
    return bilinear.apply(_Product(is_exact=False), x, matrix)


def exact_product(x: Array, matrix: Array) -> Array:
    """Whatever the default precision. On a CPU, a narrow matrix's gradient takes half of XLA's own time."""
    return bilinear.apply(_Product(is_exact=True), x, matrix)


class _Product(NamedTuple):
    """A `bilinear.Function`."""

    is_exact: bool

    def plain(self, x: Array, matrix: Array) -> Array:
        return self._einsum("mi,io->mo", x, matrix)

    def on_cpu(self, call: bilinear.Call, a: Array, b: Array) -> Array:
        if call.wanted == Y:
            return self.plain(a, b)
        if call.wanted == X:
            return self._einsum("mo,io->mi", b, a)
        return self._transposed_times(a, b) if a.size < b.size else self._transposed_times(b, a).T

    def _transposed_times(self, smaller: Array, larger: Array) -> Array:
        # XLA would fold a bare transpose into the product, which would then fall back to a slower library.
        return self.plain(jnp.pad(smaller.T, ((0, 1), (0, 0))), larger)[:-1]

    def _einsum(self, subscripts: str, *factors: Array) -> Array:
        if self.is_exact:
            return jnp.einsum(subscripts, *factors, precision="highest")
        rounded = (factor.astype(jnp.bfloat16) for factor in factors)
        return jnp.einsum(subscripts, *rounded, preferred_element_type=jnp.float32)
