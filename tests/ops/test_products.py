"""Products from bfloat16 factors run on any processor, if only faster on some."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from egoaco_jax.ops import conv
from egoaco_jax.ops.products import exact_product, product
from tests.ops.test_convolution import assert_close, operands, plain


def rounded(x):
    return x.astype(jnp.bfloat16).astype(np.float32)


@pytest.mark.parametrize(
    ("ours", "exact", "shapes"),
    [
        (product, jnp.matmul, [(9, 64), (64, 80)]),
        (conv, plain, [(1, 4, 5, 64), (3, 3, 64, 72)]),
        (
            lambda *both: conv(*both, (2, 2)),
            lambda *both: plain(*both, (2, 2)),
            [(2, 5, 5, 64), (1, 1, 64, 72)],
        ),
    ],
)
def test_values_and_gradients_are_those_of_rounded_factors(ours, exact, shapes):
    x, kernel = operands(*shapes)
    with jax.default_matmul_precision("bfloat16"):
        value, pull_back = jax.vjp(ours, x, kernel)
    (cotangent,) = operands(value.shape)
    expected, exact_pull_back = jax.vjp(exact, rounded(x), rounded(kernel))
    assert_close((value, pull_back(cotangent)), (expected, exact_pull_back(rounded(cotangent))))
    assert np.abs(value - exact(x, kernel)).max() > 1e-3
    assert_close(ours(x, kernel), exact(x, kernel))


@pytest.mark.parametrize("shapes", [[(9, 70), (70, 5)], [(9, 5), (5, 70)]])
def test_an_exact_product_and_its_gradients_ignore_the_default_precision(shapes):
    x, matrix = operands(*shapes)
    with jax.default_matmul_precision("bfloat16"):
        value, pull_back = jax.vjp(exact_product, x, matrix)
        (cotangent,) = operands(value.shape)
        gradients = pull_back(cotangent)
    x, matrix, cotangent = map(np.asarray, (x, matrix, cotangent))
    assert_close((value, gradients), (x @ matrix, (cotangent @ matrix.T, x.T @ cotangent)))
