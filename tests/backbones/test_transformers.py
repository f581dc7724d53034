"""The transformer backbones under the rest of the package: families, stages, plans and exports."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from egoaco_jax.backbones import BACKBONES, Tokens
from egoaco_jax.backbones.dinov2 import dinov2
from egoaco_jax.backbones.transformer import Design, Layer
from egoaco_jax.config_checks import check_config
from egoaco_jax.errors import UserError
from egoaco_jax.store.exporting import stablehlo_program
from egoaco_jax.training.cost import view_macs
from egoaco_jax.training.stages import trainable_weights
from egoaco_jax.weights import flatten, nest
from tests.helpers import random_inputs, random_like, tiny

slow = pytest.mark.slow


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setitem(BACKBONES._entries, "small", dinov2(16, 3, 2, positions=3))
    return lambda *overrides: tiny("model.backbone=small", "data.size=56", *overrides)


def shapes_for_the_head(description):
    model = description.build_model()

    def features(inputs):
        encoded, _ = model.init_with_output(jax.random.key(0), inputs, method="encode")
        return [model.encoders[stream].by_branch(x) for stream, x in encoded.items()]

    streams = jax.eval_shape(features, description.abstract_inputs(2))
    return {name: x.shape for stream in streams for name, x in stream.items()}


@slow
@pytest.mark.parametrize(
    ("backbone", "size", "expected"),
    [
        ("dinov2_small", 224, {"action": (2, 3, 8, 8, 384), "summary": (2, 3, 384)}),
        ("siglip_base", 224, {"action": (2, 3, 7, 7, 768), "summary": (2, 3, 768)}),
        ("vjepa2_large", 256, {"action": (2, 3, 8, 8, 1024)}),
        ("resnet_tiny", 224, {"action": (2, 3, 4, 4, 32)}),
    ],
)
def test_heads_get_the_pooled_grid_and_any_summary(backbone, size, expected):
    settings = f"model.backbone={backbone}", f"data.size={size}", "model.family=tsn", "model.grid_pooling=2"
    assert shapes_for_the_head(tiny(*settings)) == expected


def test_two_streams_keep_their_summaries_apart(small):
    names = {"action", "summary", "flow", "flow_summary"}
    assert shapes_for_the_head(small("model.family=two_stream")).keys() == names


@slow
@pytest.mark.parametrize("family", ["egoaco", "lsta_gru", "tsn", "hf_tsn", "flow", "two_stream"])
def test_every_family_gives_logits(small, family):
    description = small(f"model.family={family}", "run.remat=true", "run.dtype=bfloat16")
    weights, inputs = nest(description.abstract_weights()), description.abstract_inputs(2)
    assert jax.eval_shape(description.build_model().apply, weights, inputs).logits["action"].shape == (2, 4)


@pytest.mark.parametrize("family", ["hf_tsn", "flow", "two_stream"])
def test_families_that_need_single_frames_refuse_snippets(family):
    with pytest.raises(UserError, match="needs a 2D backbone, not one that reads snippets of 2 frames"):
        check_config(tiny("model.backbone=vjepa2_large", f"model.family={family}").config)


def test_a_size_that_patches_do_not_fill_is_refused_with_one_that_they_do():
    with pytest.raises(UserError, match=r"patches of 14 pixels.*--config\.data\.size=252"):
        tiny("model.backbone=dinov2_small", "data.size=256").abstract_weights()


def test_the_trunks_top_is_the_last_two_layers_and_the_norm(small):
    description = small("model.family=tsn")
    names = trainable_weights(description.build_model(), ["@trunk_top"], description.abstract_weights())
    assert {name.split("/", 2)[2][:12] for name in names} == {f"upper/block{i}" for i in range(3)}


@slow
def test_dinov2_small_costs_what_its_shape_implies():
    tokens, width = 257, 384
    by_hand = 12 * (12 * tokens * width**2 + 2 * tokens**2 * width) + 256 * 14 * 14 * 3 * width
    description = tiny("model.backbone=dinov2_small", "data.size=224", "model.family=tsn")
    assert view_macs(description) == pytest.approx(3 * by_hand, rel=0.003)


@slow
def test_an_export_for_all_platforms_gives_the_logits_of_the_stages_run_apart(small):
    description = small("model.family=tsn", "model.grid_pooling=2")
    model, weights = description.build_model(), random_like(description.abstract_weights())
    inputs = random_inputs(description, 2)

    @jax.jit
    def in_two_parts(variables):
        return model.apply(variables, model.apply(variables, inputs, 0, 2, method="encode"), start=2).logits

    program = jax.export.deserialize(bytearray(stablehlo_program(description, weights)))
    assert program.platforms == ("cpu", "cuda", "tpu")
    expected = in_two_parts(nest(weights))["action"]
    np.testing.assert_allclose(program.call(weights, inputs)["action"], expected, atol=1e-5)


@slow
def test_a_layer_in_groups_of_frames_has_the_derivatives_of_each_frame_alone():
    layer, rng = Layer(Design(8, 3, 2, 14, layer_scale=True)), np.random.default_rng(0)
    tokens = Tokens(rng.standard_normal((4, 20, 20, 8)), rng.standard_normal((4, 8)))  # two groups of two
    with jax.enable_x64():
        shapes = flatten(jax.eval_shape(layer.init, jax.random.key(0), tokens))
        point, direction = (jax.tree.map(np.float64, nest(random_like(shapes, seed))) for seed in (0, 1))

        def score(weights, tokens=tokens):
            return sum(jnp.sin(x).sum() for x in jax.checkpoint(layer.apply)(weights, tokens))

        @jax.jit
        def frame_by_frame(step):
            weights = jax.tree.map(lambda x, dx: x + step * dx, point, direction)
            return jax.vmap(score, (None, 0))(weights, jax.tree.map(lambda x: x[:, None], tokens)).sum()

        expected = (frame_by_frame(1e-6) - frame_by_frame(-1e-6)) / 2e-6
        _, forward = jax.jit(lambda: jax.jvp(score, (point,), (direction,)))()
        reverse = sum(jax.tree.leaves(jax.tree.map(np.vdot, jax.jit(jax.grad(score))(point), direction)))
        np.testing.assert_allclose([forward, reverse], expected, rtol=1e-5)
