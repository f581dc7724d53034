"""cuDNN's attention cannot run here: its calls are lowered, and its derivatives use a stand-in."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax._src.cudnn import fused_attention_stablehlo

from egoaco_jax.backbones import Tokens
from egoaco_jax.backbones.transformer import Design, Layer
from egoaco_jax.ops import attention

pytestmark = pytest.mark.slow


@pytest.fixture
def ampere(monkeypatch):
    monkeypatch.setattr(attention, "_has_cudnn", lambda: True)
    monkeypatch.setattr(fused_attention_stablehlo, "check_cudnn_version", lambda: 91200)


@pytest.mark.parametrize(
    ("platform", "dtype", "heads", "is_fused"),
    [
        ("cuda", jnp.bfloat16, 3, True),
        ("cuda", jnp.bfloat16, 2, False),  # heads of 12
        ("cuda", jnp.float32, 3, False),
        ("tpu", jnp.bfloat16, 3, False),
        ("cpu", jnp.bfloat16, 3, False),
    ],
)
def test_a_training_step_uses_cudnn_where_it_can(ampere, platform, dtype, heads, is_fused):
    layer = Layer(Design(24, 3, heads, 14))
    tokens = Tokens(jax.ShapeDtypeStruct((2, 4, 4, 24), dtype), jax.ShapeDtypeStruct((2, 24), dtype))
    output, weights = jax.eval_shape(layer.init_with_output, jax.random.key(0), tokens)

    def step(weights, tokens):
        own = jax.lax.pcast(weights, "data", to="varying")
        gradient = jax.grad(lambda w: jax.checkpoint(layer.apply)(w, tokens).grid.sum())(own)
        return jax.lax.psum(gradient, "data")

    mesh = jax.sharding.Mesh(jax.devices()[:1], ("data",))
    step = jax.shard_map(step, mesh=mesh, in_specs=(jax.P(), jax.P("data")), out_specs=jax.P())
    program = jax.jit(step).trace(weights, tokens).lower(lowering_platforms=(platform,)).as_text()
    assert output.grid.dtype == output.summary.dtype == dtype
    assert ("cudnn$fmhaSoftmaxBackward" in program) == is_fused
    assert ("stablehlo.while" in program) == (platform == "cpu")


def test_attention_with_only_a_gradient_gains_the_other_derivatives(monkeypatch):
    reference = jax.nn.dot_product_attention

    def like_cudnn(*inputs, implementation, **lengths):
        def attend(inputs, lengths):
            return reference(*inputs, **lengths)

        only_reverse = jax.custom_vjp(attend)
        only_reverse.defvjp(lambda *both: jax.vjp(attend, *both), lambda back, dy: (back(dy)[0], None))
        return only_reverse(inputs, lengths)

    monkeypatch.setattr(jax.nn, "dot_product_attention", like_cudnn)
    queries, keys, values = jnp.array(np.random.default_rng(0).standard_normal((3, 2, 2, 5, 2, 8)))

    def derivatives(attend):
        def score(queries, keys):
            return jnp.sin(jax.vmap(attend, (0, 1, None))(queries, keys, values[0])).sum()

        gradients = jax.grad(jax.checkpoint(score), (0, 1))(queries, keys)
        return *gradients, *jax.jvp(score, (queries, keys), (values, queries))

    ours, expected = (
        jax.jit(derivatives, static_argnums=0)(f) for f in (attention._differentiable_cudnn, reference)
    )
    for found, wanted in zip(ours, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
