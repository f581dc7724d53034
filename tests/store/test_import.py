import numpy as np
import pytest
import safetensors.numpy

import egoaco_jax
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.metrics import compute_metrics
from egoaco_jax.reports.page import pick_examples
from egoaco_jax.store.authors import Checkpoint
from egoaco_jax.vocabulary import PAIR_TASKS
from tests.evaluation.helpers import KITCHEN, random_scores

torch = pytest.importorskip("torch")
torch_released = pytest.importorskip("benchmarks.torch_released")

SIZES = {"memory": 6, "entries": 10, "memory_entries": 5, "grid": 2}


@pytest.fixture(scope="module")
def network():
    """With batch norms that do something, and conv5_x copies that differ."""
    torch.manual_seed(0)
    network = torch_released.EgoACO("resnet18", (3, 2, 4), **SIZES).eval()
    for name, tensor in network.state_dict().items():
        if tensor.ndim == 1 and name.startswith("base_model"):
            tensor.uniform_(*((0.7, 1.3) if name.endswith(("weight", "var")) else (-0.2, 0.2)))
        elif name.endswith("_bias"):
            tensor.normal_()
    return network


@pytest.fixture
def convert(egoaco, network, tmp_path):
    def run(*flags, **changes):
        state = {key: tensor.numpy() for key, tensor in network.state_dict().items()} | changes
        safetensors.numpy.save_file(
            {k: v for k, v in state.items() if v is not None}, tmp_path / "in.safetensors"
        )
        egoaco("import", tmp_path / "in.safetensors", "--out", tmp_path / "model", *flags)
        return egoaco_jax.load(tmp_path / "model")

    return run


@pytest.mark.slow
def test_an_imported_model_gives_pytorchs_logits(egoaco, network, tmp_path):
    state = {f"module.{key}": tensor for key, tensor in network.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": state}, tmp_path / "best.pth")
    egoaco("import", tmp_path / "best.pth", "--out", tmp_path / "model", "--frames", 3)
    model = egoaco_jax.load(tmp_path / "model")
    frames = np.random.default_rng(0).integers(0, 256, (2, 3, 64, 64, 3), np.uint8)
    normalised = (frames / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        expected = network(torch.tensor(normalised, dtype=torch.float32).permute(0, 1, 4, 2, 3))
    for task in PAIR_TASKS:
        np.testing.assert_allclose(
            getattr(model.logits(frames), task), getattr(expected, task), rtol=1e-4, atol=1e-4
        )

    assert model.vocabulary.actions[3] == "action 3" and model.description.views.frames == 3
    scores = random_scores(vocabulary=model.vocabulary)
    assert {"verb_top1", "product_top1"} <= compute_metrics(
        scores
    ).keys() and "action_top1" not in compute_metrics(scores)
    assert len(pick_examples(scores, 2)["Most confident mistakes"]) == 2


@pytest.mark.parametrize("backbone", ["resnet34", "resnet50", "resnet101"])
def test_the_backbone_is_inferred(backbone):
    with torch.device("meta"):
        shapes = torch_released.EgoACO(backbone).state_dict()
    state = {key: np.broadcast_to(np.float32(0), tensor.shape) for key, tensor in shapes.items()}
    config = Checkpoint(state, "file").config()
    assert (config.model.backbone, config.model.memory_planes, config.data.size) == (backbone, 512, 224)
    with pytest.raises(UserError, match="no ResNet"):
        Checkpoint({key: value for key, value in state.items() if "layer3.5" not in key}, "file").config()


def test_class_names(convert, tmp_path):
    files = {
        "verbs": "\ufefftake\r\n<b>\r\n=1+1\r\n\r\n",
        "nouns": "crème\npan",
        "actions": "Noun;Verb\ncrème;Take\npan;take\npan;<b>\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    flags = [word for name in files for word in (f"--{name}", tmp_path / name)]
    for last_row, message in [
        ("", "lists 3 actions"),
        ("pan;<b>", "number 4 repeats"),
        ("pot;take", "row 5: 'pot'"),
    ]:
        (tmp_path / "actions").write_bytes((files["actions"] + last_row).encode())
        with pytest.raises(SystemExit, match=message):
            convert(*flags)
    (tmp_path / "actions").write_bytes((files["actions"] + "crème;=1+1").encode())
    assert convert(*flags).vocabulary == KITCHEN


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("base_model.fc.weight", np.zeros(1), "also has base_model.fc.weight"),
        ("consensus.lsta.conv_i_c.bias", np.zeros(6), "also has consensus.lsta.conv_i_c.bias"),
        ("base_model.layer4_noun.1.bn2.running_var", None, "lacks base_model.layer4_noun.1.bn2.running_var"),
        ("consensus.noun_classifier.bias", np.array([0, np.nan]), "not finite"),
        ("consensus.lsta.coupling_fc.weight", None, "lacks consensus.lsta.coupling_fc.weight"),
        ("consensus.noun_classifier.bias", np.zeros(9), r"noun/bias has shape \(9,\)"),
    ],
)
def test_unknown_missing_and_misshapen_keys_are_errors(convert, tmp_path, key, value, message):
    with pytest.raises(SystemExit, match=message):
        convert(**{key: value})
    assert not (tmp_path / "model").exists()
