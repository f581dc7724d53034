"""Weights from files as users have them, from a loopback server, and from the wrong place."""

import argparse
import dataclasses
import functools
import hashlib
import http.server
import ssl
import sys
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from egoaco_jax.backbones import BACKBONES
from egoaco_jax.errors import UserError
from egoaco_jax.models.encoder import Place
from egoaco_jax.store import pretrained as weights
from egoaco_jax.store.downloads import download
from egoaco_jax.store.pretrained import load_pretrained, plain_key, read_state_dict

TINY = BACKBONES["resnet_tiny"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def state():
    """`resnet_tiny` with torchvision's keys."""
    convs = {("conv1", "bn1"): (4, 3, 7, 7)}
    for level, (planes, width) in enumerate([(4, 4), (4, 8), (8, 16), (16, 32)], 1):
        block = f"layer{level}.0"
        convs[f"{block}.conv1", f"{block}.bn1"] = width, planes, 3, 3
        convs[f"{block}.conv2", f"{block}.bn2"] = width, width, 3, 3
        if level > 1:
            convs[f"{block}.downsample.0", f"{block}.downsample.1"] = width, planes, 1, 1
    shapes = {"fc.weight": (10, 32), "fc.bias": (10,)}
    for (conv, norm), shape in convs.items():
        shapes[f"{conv}.weight"] = shape
        shapes |= {f"{norm}.{key}": shape[:1] for key in ("weight", "bias", "running_mean", "running_var")}
    rng = np.random.default_rng(0)
    return {key: rng.random(shape, np.float32) for key, shape in shapes.items()}


def load_tiny(state, folder):
    safetensors.numpy.save_file(state, folder / "w.safetensors")
    return load_pretrained("resnet_tiny", str(folder / "w.safetensors"))


@pytest.mark.parametrize(
    ("stored", "plain"),
    [
        ("module.base_model.layer1.0.conv1.weight", "layer1.0.conv1.weight"),
        ("_orig_mod.model.bn1.bias", "bn1.bias"),
        ("backbone.conv1.conv.weight", "conv1.weight"),
        ("backbone.layer4.2.conv3.bn.running_var", "layer4.2.bn3.running_var"),
        ("backbone.layer2.0.downsample.conv.weight", "layer2.0.downsample.0.weight"),
        ("backbone.layer2.0.downsample.bn.bias", "layer2.0.downsample.1.bias"),
        ("cls_head.fc_cls.weight", "fc.weight"),
        ("module.new_fc.bias", "fc.bias"),
        ("Mixed_5b.branch1x1.conv.weight", "Mixed_5b.branch1x1.conv.weight"),
    ],
)
def test_usual_prefixes_and_head_names(stored, plain):
    assert plain_key(stored, TINY.published) == plain


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_files_load_as_float32(state, tmp_path, dtype):
    pretrained = load_tiny({key: value.astype(dtype) for key, value in state.items()}, tmp_path)
    kernel = pretrained.weight(Place("conv3_x", None, TINY.stages["conv3_x"][0], ("downsample", "kernel")))
    assert kernel.dtype == np.float32
    np.testing.assert_allclose(kernel[0, 0].T, state["layer2.0.downsample.0.weight"][..., 0, 0], atol=0.01)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"layer3.0.bn2.running_var": None}, "it lacks layer3.0.bn2.running_var"),
        ({"layer1.0.conv1.weight": np.zeros((4, 4, 1, 1))}, "the kernel of layer1.0.conv1 has shape"),
        ({"layer1.1.conv1.weight": np.zeros((4, 4, 3, 3))}, "it also has layer1.1.conv1.weight"),
        ({"fc.weight": np.zeros((1000, 32))}, "its classifier has 1000 classes, not 10"),
        ({"fc.weight": None}, "it lacks fc.weight"),
    ],
)
def test_another_networks_weights_are_refused(state, tmp_path, changes, message):
    state = {key: value for key, value in (state | changes).items() if value is not None}
    with pytest.raises(UserError, match=f"w.safetensors does not hold resnet_tiny weights: {message}"):
        load_tiny(state, tmp_path).classifier()


def test_missing_weights_are_never_a_random_start(tmp_path):
    with pytest.raises(UserError, match=r"pass --config\.model\.weights=FILE"):
        load_pretrained("resnet50_kinetics")
    with pytest.raises(UserError, match=r"no weights file .*absent\.pth"):
        load_pretrained("resnet34", str(tmp_path / "absent.pth"))


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
@pytest.mark.parametrize("name", ["w.safetensors", "w.pth"])
def test_a_damaged_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=name):
        read_state_dict(tmp_path / name)


def test_pickled_objects_are_not_loaded(torch, tmp_path):
    torch.save({"state_dict": {}, "args": argparse.Namespace()}, tmp_path / "w.pth")
    with pytest.raises(UserError, match="holds other Python objects"):
        read_state_dict(tmp_path / "w.pth")


def test_pth_without_pytorch_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "w.pth").touch()
    with pytest.raises(UserError, match="pip install torch"):
        read_state_dict(tmp_path / "w.pth")


def test_an_unreachable_hub_suggests_a_file(monkeypatch):
    import huggingface_hub

    def offline(*_):
        raise huggingface_hub.errors.LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"(?s)timm/resnet34\.tv_in1k.*--config\.model\.weights=FILE"):
        load_pretrained("resnet34")


@pytest.fixture
def served(torch, state, tmp_path, monkeypatch):
    """A weights file named by its hash, and its address on a loopback server."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save({key: torch.tensor(value) for key, value in state.items()}, file := tmp_path / "tiny.pth")
    file = file.rename(tmp_path / f"tiny-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}.pth")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield file, f"http://127.0.0.1:{server.server_port}/{file.name}"
        server.shutdown()


def test_simultaneous_downloads_leave_one_good_copy_that_is_reused(served, state, monkeypatch):
    file, url = served
    with ThreadPoolExecutor(4) as pool:
        (copy,) = set(pool.map(download, [url] * 4))
    assert list(copy.parent.iterdir()) == [copy]

    file.unlink()
    served_tiny = dataclasses.replace(TINY, published=TINY.published._replace(source=url))
    monkeypatch.setattr(weights, "BACKBONES", {"resnet_tiny": served_tiny})
    np.testing.assert_array_equal(load_pretrained("resnet_tiny").classifier()[1], state["fc.bias"])


@pytest.mark.parametrize(
    ("damage", "message"), [(lambda file: file.write_text("x"), "hash"), (lambda file: file.unlink(), "404")]
)
def test_a_failed_download_leaves_nothing_behind(served, tmp_path, damage, message):
    file, url = served
    damage(file)
    with pytest.raises(UserError, match=f"cannot download {url}.*{message}"):
        download(url)
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


@pytest.fixture
def published(state, tmp_path, monkeypatch):
    """The name under which `resnet_tiny` is published, without its suffix, and that file's content."""
    content = safetensors.numpy.save(state)
    name = f"tiny-{hashlib.sha256(content).hexdigest()[:8]}"
    tiny = dataclasses.replace(TINY, published=TINY.published._replace(source=f"http://127.0.0.1/{name}.pth"))
    monkeypatch.setattr(weights, "BACKBONES", {"resnet_tiny": tiny})
    return name, content


@pytest.mark.parametrize("suffix", [".pth", " (1).pth"])
def test_a_file_with_the_published_name_must_have_its_hash(published, state, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(weights, "read_state_dict", lambda *_: state)
    (file := tmp_path / f"{published[0]}{suffix}").write_bytes(published[1])
    np.testing.assert_array_equal(load_pretrained("resnet_tiny", str(file)).classifier()[1], state["fc.bias"])
    file.write_bytes(published[1][:-1] + b"?")
    with pytest.raises(UserError, match=r"has the name of the published weights.*rename it"):
        load_pretrained("resnet_tiny", str(file))


@pytest.mark.parametrize("name", ["{}-tuned.pth", "my-{}.pth", "tiny-20240101.pth", "{}.safetensors"])
def test_ones_own_weights_need_no_hash(published, state, tmp_path, monkeypatch, name):
    monkeypatch.setattr(weights, "read_state_dict", lambda *_: state)
    (file := tmp_path / name.format(published[0])).write_bytes(b"tuned, or converted")
    np.testing.assert_array_equal(load_pretrained("resnet_tiny", str(file)).classifier()[1], state["fc.bias"])


def test_a_file_put_into_the_cache_by_hand_is_checked(torch, published, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (tmp_path / "hub/checkpoints").mkdir(parents=True)
    (tmp_path / f"hub/checkpoints/{published[0]}.pth").write_bytes(published[1][:100])
    with pytest.raises(UserError, match=r"hub/checkpoints/tiny-.*Delete it"):
        load_pretrained("resnet_tiny")


def test_an_expired_certificate_is_named_and_not_got_round(torch, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    expired = urllib.error.URLError(ssl.SSLCertVerificationError("certificate has expired"))
    monkeypatch.setattr(torch.hub, "urlopen", opening := mock.Mock(side_effect=expired))
    with pytest.raises(UserError, match=r"certificate is not valid.*named bn_inception-52deb4733\.pth"):
        load_pretrained("bn_inception")
    opening.assert_called_once()
