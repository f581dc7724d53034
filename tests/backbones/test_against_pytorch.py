"""Each backbone, from uint8 frames to features, against PyTorch with the weights' own preprocessing."""

import jax
import numpy as np
import pytest
from flax import traverse_util

from egoaco_jax.backbones import BACKBONES
from egoaco_jax.models.encoder import Encoder
from egoaco_jax.store.pretrained import load_pretrained

torchvision = pytest.importorskip("torchvision")
timm = pytest.importorskip("timm")
torch = pytest.importorskip("torch")
counterparts = pytest.importorskip("tests.backbones.counterparts")

pytestmark = pytest.mark.slow

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def random_frames(count, size):
    return np.random.default_rng(0).integers(256, size=(count, size, size, 3), dtype=np.uint8)


def normalised(frames, mean, std):
    return ((torch.tensor(frames) / 255 - torch.tensor(mean)) / torch.tensor(std)).permute(0, 3, 1, 2)


def assert_same_features(pretrained, frames, expected):
    encoder = Encoder(backbone := BACKBONES[pretrained.backbone], backbone.preprocessing, ("action",))
    variables = traverse_util.path_aware_map(
        lambda path, _: pretrained.weight(encoder.locate(*path[1:])),
        jax.eval_shape(encoder.init, jax.random.key(0), frames[None]),
    )
    (features,) = jax.jit(encoder.apply)(variables, frames[None])
    expected = expected.detach().permute(0, 2, 3, 1).numpy()
    np.testing.assert_allclose(features[0], expected, rtol=0, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("backbone", ["resnet34", "resnet50"])
def test_pretrained_resnet_matches_timm(backbone):
    net = timm.create_model(f"{backbone}.tv_in1k", pretrained=True).eval()
    frames, pretrained = random_frames(2, 64), load_pretrained(backbone)
    inputs = normalised(frames, net.pretrained_cfg["mean"], net.pretrained_cfg["std"])

    assert_same_features(pretrained, frames, net.forward_features(inputs))
    for ours, theirs in zip(pretrained.classifier(), net.fc.parameters(), strict=True):
        np.testing.assert_array_equal(ours, theirs.detach())


def test_pretrained_inception_v3_matches_torchvision():
    """With these weights torchvision turns `transform_input` on, and expects ImageNet's normalisation."""
    pretrained = load_pretrained("inception_v3")
    net = torchvision.models.Inception3(transform_input=True, init_weights=False, aux_logits=False).eval()
    net.load_state_dict({key: torch.tensor(pretrained.state[key]) for key in net.state_dict()})
    features = []
    net.Mixed_7c.register_forward_hook(lambda _module, _inputs, output: features.append(output))
    frames = random_frames(1, 139)
    net(normalised(frames, *IMAGENET))

    assert_same_features(pretrained, frames, features[0])


def test_r2plus1d_matches_torchvision(tmp_path):
    torch.manual_seed(0)
    net = counterparts.with_random_statistics(counterparts.r2plus1d_34())
    torch.save(net.state_dict(), tmp_path / "weights.pth")
    frames = random_frames(2 * 3, 32)
    x = normalised(frames, (0.43216, 0.394666, 0.37645), (0.22803, 0.22145, 0.216989))
    x = x.unflatten(0, (2, 3)).transpose(1, 2)
    x = net.layer4(net.layer3(net.layer2(net.layer1(net.stem(x)))))

    pretrained = load_pretrained("r2plus1d_34", str(tmp_path / "weights.pth"))
    assert x.shape[2] == 2
    assert_same_features(pretrained, frames, x.mean(2))
    assert pretrained.classifier()[0].shape == (400, 512)


def test_bn_inception_matches_pytorch(tmp_path):
    torch.manual_seed(0)
    net = counterparts.with_random_statistics(counterparts.BNInception())
    net.conv1_7x7_s2.weight /= 50  # as trained weights do, so that later biases are not lost in rounding
    state = {key: value[None] if "_bn." in key else value for key, value in net.state_dict().items()}
    torch.save(state, tmp_path / "weights.pth", _use_new_zipfile_serialization=False)
    frames = random_frames(1, 96)
    blue_green_red = torch.tensor(frames).flip(-1) - torch.tensor([104.0, 117.0, 128.0])

    pretrained = load_pretrained("bn_inception", str(tmp_path / "weights.pth"))
    assert_same_features(pretrained, frames, net(blue_green_red.permute(0, 3, 1, 2)))
    np.testing.assert_array_equal(pretrained.classifier()[0], net.last_linear.weight)


def test_kinetics_resnet_from_a_training_checkpoint_matches_torchvision(tmp_path):
    torch.manual_seed(0)
    net = counterparts.with_random_statistics(torchvision.models.resnet50(num_classes=400))
    state = {
        f"module.new_{key}" if key.startswith("fc.") else f"module.base_model.{key}": value
        for key, value in net.state_dict().items()
    }
    torch.save({"epoch": 80, "arch": "resnet50", "state_dict": state}, tmp_path / "tsn.pth.tar")
    frames = random_frames(2, 64)
    trunk = torch.nn.Sequential(*list(net.children())[:-2])

    pretrained = load_pretrained("resnet50_kinetics", str(tmp_path / "tsn.pth.tar"))
    assert_same_features(pretrained, frames, trunk(normalised(frames, *IMAGENET)))
    np.testing.assert_array_equal(pretrained.classifier()[0], net.fc.weight)
