"""Small random networks of the `transformers` library, from its own files and with its own preprocessing."""

import pytest

from egoaco_jax.backbones import BACKBONES
from egoaco_jax.backbones.dinov2 import dinov2
from egoaco_jax.backbones.siglip import siglip
from egoaco_jax.backbones.vjepa2 import vjepa2
from egoaco_jax.errors import UserError
from egoaco_jax.store.pretrained import load_pretrained

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
comparison = pytest.importorskip("benchmarks.backbones")

pytestmark = pytest.mark.slow

SMALL = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(backbone, net):
        torch.manual_seed(0)
        for name, weight in net.eval().named_parameters():  # the library starts gains at 1 and biases at 0
            weight.data.normal_(float("norm" in name and name.endswith("weight")), 0.25)
            weight.data /= 8 if weight.ndim > 3 else 1  # so that the patches do not drown their positions
        net.save_pretrained(tmp_path)
        monkeypatch.setitem(BACKBONES._entries, "small", backbone)
        return load_pretrained("small", str(tmp_path / "model.safetensors"))

    return load


def dinov2_net(**changes):
    return transformers.Dinov2Model(
        transformers.Dinov2Config(**SMALL | changes, image_size=70, patch_size=14)
    )


def assert_agree(pretrained, net, processor, *sizes):
    errors = list(comparison.errors(pretrained, net, processor, sizes))
    assert len(errors) == 2 and all(error < 1e-4 for error in errors), errors


def test_dinov2(load):
    # DINOv2 borrows this processor, and its published settings give it these values.
    mean, std = transformers.utils.IMAGENET_DEFAULT_MEAN, transformers.utils.IMAGENET_DEFAULT_STD
    net, processor = dinov2_net(), transformers.BitImageProcessor(image_mean=mean, image_std=std)
    assert_agree(load(dinov2(32, 3, 2, positions=5), net), net, processor, (70, 70), (42, 112))


def test_siglip_without_its_text_tower(load):
    both = SMALL | {"intermediate_size": 128}
    text = both | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
    config = transformers.SiglipConfig(text_config=text, vision_config=both | {"image_size": 64})
    net = transformers.SiglipModel(config)
    pretrained = load(siglip(32, 3, 2, positions=4), net)

    assert not any("text" in key for key in pretrained.state)
    assert_agree(pretrained, net.vision_model, transformers.SiglipImageProcessor(), (64, 64), (48, 112))


def test_vjepa2_without_its_predictor(load):
    predictor = {f"pred_{key}": value for key, value in SMALL.items()}
    net = transformers.VJEPA2Model(transformers.VJEPA2Config(**SMALL, **predictor, crop_size=64))
    pretrained = load(vjepa2(32, 3, 2), net)

    assert not any("predictor" in key for key in pretrained.state)
    assert_agree(pretrained, net, transformers.VJEPA2VideoProcessor(), (64, 64), (48, 112))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_size": 64}, r"has shape \(64,\), not \(32,\)"),
        ({"num_hidden_layers": 4}, r"it also has encoder\.layer\.3"),
        ({"num_hidden_layers": 2}, r"it lacks encoder\.layer\.2"),
    ],
)
def test_a_relatives_weights_are_refused(load, changes, message):
    with pytest.raises(UserError, match=f"does not hold small weights: .*{message}"):
        load(dinov2(32, 3, 2, positions=5), dinov2_net(**changes))


def test_dinov2_with_registers_is_refused(load):
    config = transformers.Dinov2WithRegistersConfig(**SMALL, image_size=70, patch_size=14)
    with pytest.raises(UserError, match=r"it also has embeddings\.register_tokens"):
        load(dinov2(32, 3, 2, positions=5), transformers.Dinov2WithRegistersModel(config))
