import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from egoaco_jax.ops import bilinear, conv, winograd

CASES = {
    "winograd": ((16, 7, 7, 64), (3, 3, 64, 96), None, None),
    "winograd 7×4": ((32, 7, 7, 256), (3, 3, 256, 272), None, None),
    "winograd 7×5": ((12, 13, 14, 256), (3, 3, 256, 256), None, None),
    "winograd in groups, odd sides": ((6, 57, 62, 64), (3, 3, 64, 64), None, None),
    "winograd in a loop": ((5, 96, 96, 64), (3, 3, 64, 64), None, None),
    "few pixels": ((2, 5, 4, 16), (3, 3, 16, 32), None, None),
    "strided": ((2, 12, 13, 3), (7, 7, 3, 4), (2, 2), None),
    "pointwise and strided": ((2, 9, 9, 5), (1, 1, 5, 6), (2, 2), None),
    "unpadded": ((2, 9, 8, 4), (1, 3, 4, 4), None, (0, 0)),
    "over time too": ((2, 3, 6, 6, 4), (3, 1, 3, 4, 5), (2, 1, 1), None),
}


def plain(x, kernel, strides=None, padding=None):
    space = "DHW"[5 - x.ndim :]
    pads = [(pad, pad) for pad in padding or np.array(kernel.shape[:-2]) // 2]
    layout = f"N{space}C", f"{space}IO", f"N{space}C"
    return lax.conv_general_dilated(x, kernel, strides or (1,) * len(space), pads, dimension_numbers=layout)


def operands(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def assert_close(ours, xlas):
    for actual, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(xlas), strict=True):
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).max() < 3e-5 * np.abs(expected).max()


def slow_unless(quick, names):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


@pytest.mark.parametrize(
    "case", slow_unless(("winograd", "few pixels", "unpadded", "pointwise and strided"), CASES)
)
def test_every_form_gives_xlas_values_and_gradients(case, monkeypatch):
    monkeypatch.setattr(winograd, "usable_cores", lambda: 1)
    x_shape, kernel_shape, strides, padding = CASES[case]
    x, kernel = operands(x_shape, kernel_shape)
    assert winograd.pays(x, kernel) == case.startswith("winograd")
    assert "×" not in case or case.endswith("{}×{}".format(*winograd._best_tile(x, kernel)))

    def value_and_gradients(function):
        value, pull_back = jax.vjp(lambda *both: function(*both, strides, padding), x, kernel)
        return value, *pull_back(np.random.default_rng(1).standard_normal(value.shape, np.float32))

    assert_close(value_and_gradients(conv), value_and_gradients(plain))


def gradient(f):
    return jax.grad(lambda *both: sum(jnp.sin(y / 20).sum() for y in jax.tree.leaves(f(*both))), (0, 1))


def forward(f):
    return lambda x, kernel: jax.jvp(f, (x, kernel), (jnp.cos(x), jnp.sin(kernel)))


def mapped(f, *axes):
    def twice(a, axis):
        return a if axis is None else jnp.stack([a, jnp.cos(a)], axis)

    return lambda *both: jax.vmap(f, axes)(*map(twice, both, axes))


def sharded(f):
    mesh = jax.make_mesh((1,), ("data",), (jax.sharding.AxisType.Auto,))
    return jax.shard_map(f, mesh=mesh, in_specs=(jax.P("data"), jax.P()), out_specs=jax.P("data"))


TRANSFORMATIONS = {
    "jvp of grad": lambda f: forward(gradient(f)),
    "grad of grad": lambda f: gradient(gradient(f)),
    "grad of jvp": lambda f: gradient(forward(f)),
    "vmap of grad": lambda f: mapped(gradient(f), 2, None),
    "grad of vmap over kernels of vmap": lambda f: gradient(mapped(mapped(f, 1, None), None, 4)),
    "grad of vmap over both": lambda f: gradient(mapped(f, 0, 1)),
    "grad of checkpoint": lambda f: gradient(jax.checkpoint(f)),
    "grad of shard_map": lambda f: gradient(sharded(f)),
}


@pytest.mark.parametrize("name", slow_unless(("grad of vmap over kernels of vmap",), TRANSFORMATIONS))
def test_transformations_give_xlas_values(name):
    x, kernel = operands((2, 5, 4, 3), (2, 3, 3, 4))
    ours, xlas = (TRANSFORMATIONS[name](functools.partial(f, strides=(2, 1))) for f in (conv, plain))
    assert_close(jax.jit(ours)(x, kernel), jax.jit(xlas)(x, kernel))


@pytest.mark.slow
def test_winograds_second_derivatives_under_vmap():
    x, kernel = operands(*CASES["winograd"][:2])
    ours, xlas = (jax.jit(forward(gradient(mapped(f, 0, None))))(x, kernel) for f in (conv, plain))
    assert_close(ours, xlas)


@pytest.mark.parametrize(("platform", "convolutions"), [("cpu", 0), ("cuda", 3), ("tpu", 3)])
def test_only_accelerators_differentiate_by_xlas_convolution(platform, convolutions):
    traced = jax.jit(gradient(mapped(conv, 0, None))).trace(*operands(*CASES["few pixels"][:2]))
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert program.count("stablehlo.convolution") == convolutions
    assert ("stablehlo.dot_general" in program) == (platform == "cpu")


@pytest.mark.slow
def test_the_accelerators_form_gives_the_cpus_values_and_gradients():
    def of(f):
        return gradient(mapped(mapped(functools.partial(f, strides=(2, 2)), 0, None), None, 0))

    arguments = operands(*CASES["strided"][:2])
    calls = [e for e in jax.make_jaxpr(of(conv))(*arguments).eqns if e.primitive is bilinear.primitive]
    assert {call.params["call"].wanted for call in calls} == {bilinear.X, bilinear.W, bilinear.Y}
    for call in calls:
        both = operands(*(operand.aval.shape for operand in call.invars))
        forms = (functools.partial(form, **call.params) for form in (bilinear.primitive.bind, bilinear.plain))
        assert_close(*(jax.jit(form)(*both) for form in forms))


@pytest.mark.slow
def test_gradients_export_for_any_batch_on_every_platform():
    x, kernel = operands((3, 2, 5, 4, 3), (3, 3, 3, 4))
    ours, xlas = (jax.jit(gradient(jax.vmap(f, (0, None)))) for f in (conv, plain))
    any_batch = jax.export.symbolic_args_specs(x, "clips, ...")
    program = jax.export.export(ours, platforms=("cpu", "cuda", "tpu"))(any_batch, kernel)
    assert_close(program.call(x, kernel), xlas(x, kernel))


def test_it_runs_with_jit_disabled():
    x, kernel = operands((1, 3, 3, 2), (1, 1, 2, 3))
    with jax.disable_jit():
        assert_close(conv(x, kernel), x @ kernel[0, 0])


@pytest.mark.parametrize("outputs", [4, 16, 64])
def test_a_frames_result_does_not_depend_on_its_place_in_the_batch(outputs):
    frames, kernel = operands((16, 64, 64, 3), (7, 7, 3, outputs))
    np.testing.assert_array_equal(conv(frames[::-1], kernel, (2, 2))[::-1], conv(frames, kernel, (2, 2)))
