import flax.linen as nn
import jax
import numpy as np
import pytest

from egoaco_jax.ops.pooling import max_3x3, mean_3x3


def both_ways(pool, x):
    value, pull_back = jax.vjp(pool, x)
    return value, *pull_back(np.random.default_rng(1).standard_normal(value.shape, np.float32))


@pytest.mark.parametrize(("stride", "padding"), [(2, (1, 1)), (2, (0, 1)), (2, (0, 0)), (1, (1, 1))])
def test_the_maximum_and_its_gradient_are_xlas_even_among_equal_values(stride, padding):
    x = np.random.default_rng(0).integers(-3, 0, (2, 8, 7, 3)).astype(np.float32)
    ours = jax.jit(lambda x: both_ways(lambda x: max_3x3(x, stride, padding), x))(x)
    xlas = both_ways(lambda x: nn.max_pool(x, (3, 3), (stride, stride), (padding, padding)), x)
    for found, expected in zip(ours, xlas, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_maximum_hides_no_nan():
    x = np.where(np.eye(9), np.nan, 1).astype(np.float32).reshape(9, 3, 3, 1)
    assert np.isnan(max_3x3(x, 1)).all()


def test_the_mean_counts_the_padding():
    x = np.random.default_rng(0).standard_normal((2, 5, 4, 3), np.float32)
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    np.testing.assert_allclose(mean_3x3(x), windows.mean((-2, -1)), atol=1e-6)
