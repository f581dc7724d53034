"""Small JAX functions in ONNX Runtime, above all those that only look like something with a shortcut."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from egoaco_jax.errors import UserError
from tests.store.onnx.helpers import operators, runner

# isort: split
from egoaco_jax.store.onnx.nodes import placeholder
from egoaco_jax.store.onnx.protos import model_proto
from egoaco_jax.store.onnx.translation import translate

rng = np.random.default_rng(0)
KERNEL, VECTOR = rng.standard_normal((3, 2, 2, 4), np.float32), rng.standard_normal(4, np.float32)


def program_of(function):
    x = placeholder(jax.export.symbolic_shape("n, 4, 4, 4"), np.float32, "x")
    return model_proto([x], {"y": translate(function, x)}, {})


def convolved(x, **options):
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(
        x, KERNEL, (1, 1), "SAME", dimension_numbers=layout, feature_group_count=2, **options
    )


def standard(x, axis=-1, spread_of=None):
    variance = (x if spread_of is None else spread_of).var(axis, keepdims=True)
    return (x - x.mean(axis, keepdims=True)) * lax.rsqrt(variance + 0.1)


def backwards(x):
    def step(state, row):
        state = jnp.tanh(state * x[:, 0] + row + VECTOR)
        return state, state.sum(-1)

    last, each = lax.scan(step, jnp.zeros_like(x[:, 0]), x.swapaxes(0, 1), reverse=True)
    return last + each.swapaxes(0, 1)


# Each with the operators that it has to become.
FUNCTIONS = {
    "softmax": (nn.softmax, {"Softmax"}),
    "softmax of columns": (lambda x: nn.softmax(x, 2), set()),
    "shares of another row": (lambda x: (e := jnp.exp(x - x[..., :1])) / e.sum(-1)[:, :, None], set()),
    "layer norm": (lambda x: standard(x) * VECTOR + VECTOR, {"LayerNormalization"}),
    "layer norm, shifted first": (lambda x: (standard(x) + VECTOR) * VECTOR[:, None], {"LayerNormalization"}),
    "norm of columns": (lambda x: standard(x, 2), set()),
    "norm by another's variance": (lambda x: standard(x, spread_of=x * x), set()),
    "gelu": (lambda x: 0.5 * x * (1 + lax.erf(x * 0.5**0.5)), {"Gelu"}),
    "JAX's gelus": (lambda x: nn.gelu(x) + nn.gelu(x, approximate=False) + nn.elu(x) + nn.softplus(x), set()),
    "grouped convolution": (lambda x: nn.relu(convolved(x, rhs_dilation=(2, 1)) + VECTOR), {"Conv", "Relu"}),
    "a bias by column": (lambda x: convolved(x) + VECTOR[:, None], {"Conv"}),
    "branches": (
        lambda x: jnp.concatenate([convolved(x), x, nn.avg_pool(x, (3, 3), padding="SAME")], -1),
        set(),
    ),
    "a pool with an overhang": (lambda x: nn.max_pool(x, (3, 3), (2, 2), ((0, 1), (1, 0))), {"MaxPool"}),
    "products": (lambda x: jnp.einsum("ai,nijk,nkjl->lnja", KERNEL[:, 0, 0], x, x), {"MatMul"}),
    "take": (
        lambda x: (
            jnp.take(x, np.array([[3, -1], [0, 1]]), 2) * jnp.take(VECTOR, x.argmin(-1))[..., :2, None, None]
        ),
        set(),
    ),
    "indices": (lambda x: x[:, np.array([0, 3]), 1:3, np.array([[1], [2]])], set()),
    "take along": (lambda x: jnp.take_along_axis(x, (x * x).argmax(2, keepdims=True), 2), set()),
    "a window past the end": (lambda x: lax.dynamic_slice_in_dim(x, x[0, 0, 0].argmax() + 2, 3, 2), set()),
    "segments' peaks": (lambda x: jax.ops.segment_max(x.T, np.array([1, 7, 0, 1]), 2), set()),
    "segments": (lambda x: jax.ops.segment_sum(x.T, np.array([2, -1, 0, 2]), 3), set()),
    "slices": (
        lambda x: jnp.pad(x[:, ::-1, 1::2], [(1, 2), (0, 0), (0, 1), (0, 0)], constant_values=3)[1:-1],
        set(),
    ),
    "its own length": (lambda x: x.mean(0) * jnp.arange(x.shape[0])[:, None, None, None], set()),
    "a scan from the end": (backwards, {"Scan"}),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (i > 5)) for i, n in enumerate(FUNCTIONS)]
)
def test_a_function_gives_jaxs_result(name):
    function, expected = FUNCTIONS[name]
    program, x = program_of(function), rng.standard_normal((3, 4, 4, 4), np.float32)
    np.testing.assert_allclose(runner(program)({"x": x})["y"], jax.jit(function)(x), atol=1e-5)
    assert expected <= set(operators(program))


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (jnp.sort, "JAX's sort"),
        (
            lambda x: x.at[:, np.array([0, 1]), np.array([1, 0])].add(1),
            "writing at indices other than by segments",
        ),
        (lambda x: lax.pad(x, 0.0, [(0, 0, 0)] * 3 + [(0, 0, 1)]), "padding between values"),
    ],
)
def test_what_has_no_translation_is_named(function, named):
    with pytest.raises(UserError, match=f"uses {named}, .*--stablehlo"):
        program_of(function)
