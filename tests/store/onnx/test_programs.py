"""Whole models in ONNX Runtime, against JAX."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.backbones import BACKBONES
from egoaco_jax.backbones.dinov2 import dinov2
from egoaco_jax.backbones.siglip import siglip
from egoaco_jax.backbones.vjepa2 import vjepa2
from egoaco_jax.models import FAMILIES
from egoaco_jax.models.settings import FORMULATIONS
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import nest
from tests.helpers import random_inputs, random_like, tiny
from tests.store.onnx.helpers import metadata, operators, runner
from tests.test_extending import EXAMPLES

# isort: split
from egoaco_jax.store.onnx.int8 import quantised, rounded
from egoaco_jax.store.onnx.programs import clip_program

SHIPPED_FAMILIES = [name for name in FAMILIES if FAMILIES[name].__module__.startswith("egoaco_jax.")]
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def small_backbones(monkeypatch):
    small = {"dino": dinov2(64, 3, 2, positions=3), "siglip": siglip(16, 1, 2), "vjepa": vjepa2(24, 1, 2)}
    for name, backbone in small.items():
        monkeypatch.setitem(BACKBONES._entries, name, backbone)


def checked_program(description):
    weights, inputs = random_like(description.abstract_weights()), random_inputs(description, 3)
    expected = jax.jit(description.build_model().apply)(nest(weights), inputs).logits
    run = runner(program := clip_program(description, weights))
    for clips in (1, 3):
        logits = run({stream: x[:clips] for stream, x in inputs.items()})
        assert tuple(logits) == description.vocabulary.tasks
        for task in logits:
            np.testing.assert_allclose(logits[task], expected[task][:clips], atol=1e-4, rtol=0)
    return program


@slow
@pytest.mark.parametrize("family", SHIPPED_FAMILIES)
def test_every_family(family):
    description = tiny(f"model.family={family}")
    program = checked_program(description)
    assert ("Scan" in operators(program)) == (family in ("egoaco", "guided", "lsta_gru", "two_stream"))
    assert ("flow" in metadata(program)) == ("flow" in description.views.streams)


@slow
@pytest.mark.parametrize("formulation", sorted(set(FORMULATIONS) - {"stable"}))
def test_the_other_formulations(formulation):
    checked_program(tiny(f"model.formulation={formulation}"))


@slow
@pytest.mark.parametrize("losses", [("action",), ("verb", "noun")])
def test_heads_that_are_implied_by_others(losses):
    description = tiny("model.family=tsn")
    for stage in description.config.stages:
        stage.losses = losses
    assert description.build_model().supervised == losses
    checked_program(description)


@slow
def test_single_labels():
    checked_program(tiny("model.family=tsn", vocabulary=Vocabulary(labels=("pour", "stir"))))


@slow
@pytest.mark.parametrize("name", ["resnet50", "bn_inception", "inception_v3", "r2plus1d_34"])
def test_convolutional_backbones_become_plain_convolutions(name, monkeypatch):
    """With the first block of each kind, and for the residual ones the first that strides."""
    blocks = {}
    for block in itertools.chain(*BACKBONES[name].stages.values()):
        blocks.setdefault((block.module, block.options.get("stride")), block)
    short = dataclasses.replace(BACKBONES[name], stages={"all": tuple(blocks.values())})
    monkeypatch.setitem(BACKBONES._entries, "short", short)
    description = tiny("model.backbone=short", "data.size=75", "data.frames=1", "model.family=tsn")
    found = operators(checked_program(description), "backbone")
    assert found["Conv"] > 7 and not {"MatMul", "Scan"} & set(found)
    assert found["Transpose"] <= 2 or short.snippet > 1  # to channels first, and back


@slow
@pytest.mark.parametrize(
    ("backbone", "size", "family"), [("dino", 56, "guided"), ("siglip", 64, "probe"), ("vjepa", 64, "probe")]
)
def test_transformers_become_whole_operators(backbone, size, family):
    settings = f"model.backbone={backbone}", f"data.size={size}", f"model.family={family}"
    found = operators(checked_program(tiny(*settings, "model.grid_pooling=2")), "backbone")
    assert {"Softmax", "LayerNormalization"} <= set(found) and not {"Scan", "Erf", "Sqrt"} & set(found)


@slow
def test_the_manuals_plugins(tmp_path, monkeypatch):
    for registry in (BACKBONES, FAMILIES):
        monkeypatch.setattr(
            registry,
            "_entries",
            {k: v for k, v in registry._entries.items() if k not in ("patch_net", "peak")},
        )
    for name, code in EXAMPLES.items():
        (tmp_path / name).write_text(code)
        egoaco_jax.load_plugin(tmp_path / name)
    checked_program(tiny("model.backbone=patch_net", "model.family=peak"))


@slow
@pytest.mark.parametrize(
    ("settings", "layers"),
    [
        (["model.family=two_stream"], 22),
        (["model.family=hf_tsn"], 11),
        (["model.family=guided", "model.backbone=dino", "data.size=56"], 12),
    ],
)
def test_int8_covers_every_layer_of_the_backbone_but_the_first(settings, layers):
    description = tiny(*settings)
    exact, inputs = (
        clip_program(description, random_like(description.abstract_weights())),
        random_inputs(description, 4),
    )
    program = quantised(exact, iter([inputs]))
    kernels = {
        each.name for each in program.graph.initializer if each.data_type == each.INT8 and len(each.dims) > 1
    }
    assert len(kernels) == layers
    assert metadata(program) == metadata(exact) | {"precision": "int8"}
    expected, found = (runner(each)(inputs)["action"] for each in (exact, program))
    assert 0 < np.abs(found - expected).max() < 0.1 * np.abs(expected).max()


@pytest.mark.parametrize("window", [(3, 3), (1, 1)])
def test_rounding_keeps_sums_to_half_a_level(window):
    kernel = np.random.default_rng(0).standard_normal((5, 40, *window), np.float32)
    kernel[0] = 0
    step, result = np.abs(kernel[1:]).max((1, 2, 3), keepdims=True) / 64, rounded(kernel, 64)
    levels, errors = result[1:] / step, (result - kernel)[1:] / step
    np.testing.assert_allclose(levels, levels.round().clip(-64, 64), atol=1e-4)
    sums = errors.sum((2, 3) if window == (3, 3) else 1)
    assert np.abs(errors).max() < 1 and np.abs(sums).max() < 0.501 and not result[0].any()
