"""Every way into a model in `fast`, against the same in float32."""

import json

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import pytest

import egoaco_jax
from egoaco_jax import UserError, precision
from egoaco_jax.backbones import BACKBONES, Backbone, Block
from egoaco_jax.backbones.dinov2 import dinov2
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.files import cache_folder
from egoaco_jax.inference.model import Model
from egoaco_jax.store import integer_stages, program_cache
from egoaco_jax.store.integer_stages import IntegerStages
from tests.inference.helpers import describe, drifting_colours, random_weights

pytestmark = pytest.mark.usefixtures("tiny_in_int8")
slow = pytest.mark.slow
PROCESSORS = {"Zen 3": {"avx2"}, "Zen 5": {"avx2", "avx512_bf16", "avx512_vnni"}}
_OWN_FLAGS = precision._processor_flags()


def assert_near(found, exact, share=0.05):
    """Not equal, which would mean that nothing took the quick way."""
    assert 0 < np.linalg.norm(found - exact) < share * np.linalg.norm(exact)


def clips(description, count=2):
    size, frames = description.views.size, description.views.frames * description.views.snippet
    pictures = [np.tile(drifting_colours(i / 3), (2, 1, 1))[:size, :size] for i in range(count * frames)]
    return np.reshape(pictures, (count, frames, size, size, 3))


def in_both(description):
    weights = random_weights(description)
    return (Model(description.with_precision(name), weights) for name in ("fast", "float32"))


@pytest.fixture
def backbones(monkeypatch):
    monkeypatch.setattr(BACKBONES, "_entries", dict(BACKBONES._entries))
    return BACKBONES


@pytest.fixture(scope="module")
def fast(run):
    return egoaco_jax.load(run, precision="fast")


@pytest.mark.parametrize(
    ("platform", "processor", "name", "meaning"),
    [
        ("cpu", "Zen 5", "auto", "float32"),
        ("cpu", "Zen 5", "fast", "float32 with bfloat16 products, and frozen layers in int8"),
        ("cpu", "Zen 3", "fast", "float32, and frozen layers in int8"),
        ("gpu", "Zen 5", "fast", "bfloat16"),
        ("tpu", "Zen 3", "auto", "bfloat16"),
        ("tpu", "Zen 3", "float32", "float32"),
    ],
)
def test_what_a_precision_means(platform, processor, name, meaning, monkeypatch):
    monkeypatch.setattr(precision.jax, "default_backend", lambda: platform)
    monkeypatch.setattr(precision, "_processor_flags", lambda: PROCESSORS[processor])
    assert str(precision.arithmetic(name)) == meaning


def test_a_stored_model_keeps_its_precision_unless_asked(run, model, fast, egoaco, video):
    assert (model.description.config.run.dtype, fast.description.config.run.dtype) == ("auto", "fast")
    assert model.fingerprint != fast.fingerprint
    with pytest.raises(UserError, match="'quick': choose from auto, float32, bfloat16, fast"):
        egoaco_jax.load(run, "quick")
    with pytest.raises(SystemExit, match="'int8': choose from"):
        egoaco("predict", run, video, "--precision", "int8")


@slow
@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("backbone", ["resnet18", "small_dino"])
def test_logits_are_near_float32s_whatever_else_is_in_the_batch(backbone, processor, backbones, monkeypatch):
    # bfloat16 is only slow where the processor lacks it, but weights of 8 bits would overflow.
    flags = PROCESSORS[processor] - ({"avx512_vnni"} - _OWN_FLAGS)
    monkeypatch.setattr(precision, "_processor_flags", lambda: flags)
    backbones.register("small_dino", dinov2(64, 3, 2, positions=4))
    description = describe(f"model.backbone={backbone}", "data.size=56", "model.memory_planes=64")
    description.config.model.pooling = "attentional"  # Random dictionaries' choices are near ties.
    (quick, exact), frames = in_both(description), clips(description)
    assert_near(quick.logits(frames).action, exact.logits(frames).action)
    alone, together = (quick._integers({"rgb": x})["rgb"][0] for x in (frames[:1, :2], frames))
    np.testing.assert_array_equal(alone[0, :2], together[0, :2])


@slow
def test_each_command_takes_it(run, fast, model, video, egoaco, tmp_path):
    def outputs(*flags):
        folder = tmp_path / str(len(flags))
        egoaco("evaluate", run, "--split", "test", "--out", folder / "scores.npz", *flags)
        egoaco("features", run, "--split", "test", "--out", folder, *flags)
        (ranking,) = json.loads(egoaco("predict", run, video, "--json", *flags))
        likeliest = np.array([each["probability"] for each in ranking["actions"]])
        return (
            Scores.load(folder / "scores.npz").logits["action"],
            np.load(folder / "embeddings.npy"),
            likeliest,
        )

    for found, exact in zip(outputs("--precision", "fast"), outputs(), strict=True):
        assert_near(found, exact)
    asked = next(iter(egoaco_jax.predict(model, video, precision="fast"))).result
    assert asked == fast.predict(video) != model.predict(video)


@slow
def test_a_sliding_window_gives_the_same_timeline(fast, model, video):
    found, exact = (list(each.timeline(video, window=2)) for each in (fast, model))
    assert [(each.start, each.action) for each in found] == [(each.start, each.action) for each in exact]
    assert_near(*(np.array([each.confidence for each in segments]) for segments in (found, exact)))


@slow
def test_programs_are_kept_for_their_own_weights_and_the_oldest_go(fast, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(program_cache, "_PROGRAMS_KEPT", 1)
    weights, frames = random_weights(fast.description), {"rgb": clips(fast.description)}

    def stages(weights):
        return IntegerStages.of(fast.description, fast.module, weights, depth=2)

    first = stages(weights)(frames)["rgb"]
    with monkeypatch.context() as patch:
        patch.setattr(integer_stages, "_quantised", None)
        np.testing.assert_array_equal(stages(weights)(frames)["rgb"], first)
    other = stages({name: 2 * x if "stem" in name else x for name, x in weights.items()})
    assert not np.allclose(other(frames)["rgb"], first)
    assert [file.stem for file in (cache_folder() / "int8").iterdir()] == [other.name]


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: b"P" + content[1:]])
def test_a_damaged_program_is_made_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert program_cache.cached_program("a", lambda: b"program") == b"program"
    assert program_cache.cached_program("a", lambda: b"another") == b"program"
    (file,) = (cache_folder() / "int8").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert program_cache.cached_program("a", lambda: b"another") == b"another"


@pytest.mark.parametrize("family", ["two_stream", "hf_tsn"])
def test_flow_and_gates_between_frames_stay_out_of_int8(family):
    description = describe(f"model.family={family}", "run.dtype=fast")
    assert not IntegerStages.of(description, description.build_model(), {}).depth


@slow
def test_a_backbone_that_onnx_cannot_express_still_runs(backbones, capsys):
    class Sorting(nn.Module):
        @nn.compact
        def __call__(self, x):
            return jnp.sort(nn.Dense(4)(x[:, ::16, ::16]))

    backbones.register("sorting", Backbone({"all": (Block(Sorting),)}))
    description = describe("model.backbone=sorting", "model.family=tsn")
    quick, exact = (each.logits(clips(description)).action for each in in_both(description))
    np.testing.assert_array_equal(quick, exact)
    assert "stays in float32: it uses JAX's sort" in capsys.readouterr().err
