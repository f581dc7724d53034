"""The public modules under JAX's transformations, against finite differences and loops, in float64."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from egoaco_jax.models import CAP, LSTA, Classes, EgoACO, HeadSettings, LSTACell, TwoStream
from egoaco_jax.models.lsta import State
from egoaco_jax.weights import flatten, nest
from tests.helpers import random_like, tiny

slow = pytest.mark.slow
CLASSES, SETTINGS = Classes(3, 2, 4), HeadSettings("printed", memory_planes=2, memory_entries=3)
rng = np.random.default_rng(0)
X = rng.random((2, 3, 2, 3, 4))
STEP = State(*rng.random((2, 2, 2, 3, 2))), rng.random((2, 2, 3, 8)), rng.random((2, 4))
ENCODER = tiny("model.family=tsn").build_model().rgb.clone(dtype=jnp.float64)
MODULES = {
    "CAP": (CAP(5), (X,)),
    "LSTACell": (LSTACell(SETTINGS, jnp.float64), STEP),
    "LSTA": (LSTA(SETTINGS, 5), (X,)),
    "nn.remat(LSTA)": (nn.remat(LSTA)(HeadSettings("stable", 2, 3, recurrent_attention=False)), (X,)),
    "EgoACO": (EgoACO(CLASSES, SETTINGS, 5), (X,)),
    "TwoStream": (TwoStream(CLASSES, SETTINGS, 5), ({"action": X, "flow": 1 - X},)),
    "backbone": (ENCODER, (255 * rng.random((1, 1, 40, 40, 3)),)),
}


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def jit(function):
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def weights_for(module, *inputs):
    return nest(random_like(flatten(jax.eval_shape(module.init, jax.random.key(0), *inputs))))


def score(outputs):
    return sum(jnp.sin(x).sum() for x in jax.tree.leaves(outputs) if jnp.issubdtype(x.dtype, jnp.floating))


@functools.cache
def problem(name):
    """A number as a function of one vector of weights and inputs, a point, and a direction."""
    module, inputs = MODULES[name]
    variables = jax.tree.map(np.float64, weights_for(module, *inputs))
    point, unravel = ravel_pytree((variables, *inputs))
    direction = np.random.default_rng(1).standard_normal(point.shape)
    return (lambda at: score(module.apply(*unravel(at)))), np.asarray(point), direction


def slope(f, point, direction, step=1e-7):
    return (f(point + step * direction) - f(point - step * direction)) / (2 * step)


def assert_close(actual, expected, tolerance=1e-6):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in ("CAP", "LSTA") else slow) for name in MODULES]
)
def test_jvp_grad_checkpoint_and_vmap(name):
    f, point, direction = problem(name)
    points = np.stack([point, point / 2])

    def derivatives(at):
        return *jax.jvp(f, (at,), (direction,)), jax.grad(jax.checkpoint(f))(at) @ direction

    alone = jit(f)
    values, forward, reverse = jit(jax.vmap(derivatives))(points)
    assert_close(values, [alone(at) for at in points])
    for slopes in (forward, reverse):
        assert_close(slopes, [slope(alone, at, direction) for at in points])


@slow
def test_second_derivatives():
    f, point, direction = problem("nn.remat(LSTA)")
    expected = slope(jit(jax.grad(f)), point, direction)
    assert_close(jit(lambda at: jax.jvp(jax.grad(f), (at,), (direction,))[1])(point), expected)
    assert_close(jit(jax.grad(lambda at: jax.grad(f)(at) @ direction))(point), expected)


@slow
def test_jacfwd_without_jit():
    f, point, direction = problem("LSTACell")
    assert_close(jax.jacfwd(f)(point) @ direction, slope(jit(f), point, direction))


@slow
def test_gradients_through_vmap_and_shard_map_are_the_batchs():
    module = MODULES["LSTA"][0]
    variables = jax.tree.map(np.float64, weights_for(module, X))
    mesh = jax.make_mesh((1,), ("data",), (jax.sharding.AxisType.Auto,))

    @jax.shard_map(mesh=mesh, in_specs=(jax.P(), jax.P("data")), out_specs=jax.P("data"))
    def clip_by_clip(variables, x):
        return jax.vmap(module.apply, (None, 0))(variables, x[:, None])

    def gradient(apply):
        return ravel_pytree(jit(jax.grad(lambda variables: score(apply(variables, X))))(variables))[0]

    assert_close(gradient(clip_by_clip), gradient(module.apply))


@slow
@pytest.mark.parametrize(("of_weights", "of_features"), [("bfloat16", "float32"), ("float32", "bfloat16")])
def test_the_memory_stays_in_float32(of_weights, of_features):
    module, x = MODULES["LSTA"][0], X.astype(of_features)
    variables = jax.tree.map(lambda w: w.astype(of_weights), weights_for(module, x))

    def descriptor(variables):
        return module.apply(variables, x)[0].descriptor

    value, tangent = jax.eval_shape(lambda v: jax.jvp(descriptor, (v,), (v,)), variables)
    assert value.dtype == tangent.dtype == jnp.float32
