"""The PyTorch baseline is only worth racing if it is the authors' model."""

import copy
import functools
import random
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

pytest.importorskip("torchvision")

import torch

from benchmarks import torch_fitting, torch_heads
from benchmarks.torch_loaders import PilClips, Uint8Clips, normalised
from benchmarks.torch_released import EgoACO, Head, total_loss
from benchmarks.torch_tuned import TunedEgoACO, TunedHead
from benchmarks.workload import Clip
from egoaco_jax.config import load_config
from egoaco_jax.description import Description
from egoaco_jax.models.temporal import TEMPORAL, TemporalHead, TemporalSettings
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import nest, part_of

REFERENCE = Path(__file__).parent / "reference" / "egoaco_head.npz"
PAIR_TASKS = ("verb", "noun", "action")


def assert_close(actual, expected, name, tolerance=1e-4):
    actual, expected = (torch.as_tensor(x).detach().double() for x in (actual, expected))
    assert (actual - expected).abs().max() <= tolerance * expected.abs().max(), name


@pytest.mark.parametrize("form", [lambda head: head, TunedHead], ids=["as released", "tuned"])
def test_head_gives_the_reference_logits_loss_and_gradients(form):
    reference = np.load(REFERENCE)
    head = Head(12, (5, 7, 9), memory=8, entries=10, memory_entries=6).eval()
    weights = {k[8:]: torch.tensor(v) for k, v in reference.items() if k.startswith("weights/")}
    missing, unexpected = head.load_state_dict(weights, strict=False)
    assert (missing, unexpected) == (["attention_weights.weight"], [])
    features = {
        branch: torch.tensor(reference[f"features/{branch}"], requires_grad=True)
        for branch in ("object", "context", "action")
    }

    logits = form(head)(*(x.movedim(-1, 2) for x in features.values()))
    loss = total_loss(logits, torch.tensor(np.stack([reference[f"labels/{task}"] for task in PAIR_TASKS], 1)))
    loss.backward()

    assert_close(loss, reference["loss"], "loss")
    for task in PAIR_TASKS:
        assert_close(getattr(logits, task), reference[f"logits/{task}"], task)
    for branch, x in features.items():
        assert_close(x.grad, reference[f"feature_grads/{branch}"], branch)
    for name in weights:
        gradient = head.get_parameter(name).grad
        assert_close(0 if gradient is None else gradient, reference[f"weight_grads/{name}"], name)


@pytest.mark.parametrize(("backbone", "count"), [("resnet34", 73_686_460), ("resnet50", 114_173_628)])
def test_full_size_model_has_the_papers_parameters(backbone, count):
    with torch.device("meta"):
        parameters = dict(EgoACO(backbone).named_parameters())
    del parameters["consensus.attention_weights.weight"]
    assert sum(parameter.numel() for parameter in parameters.values()) == count


@pytest.fixture(scope="module")
def small_model():
    torch.manual_seed(0)
    model = EgoACO("resnet18", (5, 7, 9), memory=8, entries=10, memory_entries=6, grid=2).eval()
    for name, tensor in model.base_model.state_dict().items():
        if tensor.ndim == 1 and "layer4" not in name:
            tensor.uniform_(0.5, 1.0) if name.endswith(("weight", "var")) else tensor.normal_(0, 0.1)
    return model


@pytest.mark.parametrize(
    ("stage", "trained"),
    [
        (1, set()),
        (2, {"layer4", "layer4_noun", "layer4_context"}),
        (3, {"layer3", "layer4", "layer4_noun", "layer4_context"}),
    ],
)
@pytest.mark.slow
def test_both_forms_train_the_same_layers_with_the_same_gradients(small_model, stage, trained):
    clips = torch.randint(256, (1, 2, 40, 40, 3), dtype=torch.uint8, generator=torch.manual_seed(1))
    released, tuned = copy.deepcopy(small_model), TunedEgoACO(copy.deepcopy(small_model))
    for model, inputs in ((released, normalised(clips)), (tuned, clips)):
        model.freeze(stage)
        total_loss(model(inputs), torch.tensor([[1, 2, 3]])).backward()

    expected, actual = (
        {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
        for model in (released, tuned.model)
    )
    assert {name.split(".")[1] for name in expected if name.startswith("base_model.")} == trained
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name], name, tolerance=1e-3)


def test_tuned_form_runs_each_conv5_when_the_frozen_copies_differ(small_model):
    clips = torch.randint(256, (1, 2, 40, 40, 3), dtype=torch.uint8, generator=torch.manual_seed(1))
    model = copy.deepcopy(small_model).requires_grad_(False)
    model.base_model.layer4_noun[1].conv2.weight.mul_(3)
    expected = model(normalised(clips))
    tuned = TunedEgoACO(model)
    tuned.freeze(1)
    assert_close(tuned(clips).noun, expected.noun, "noun")


@pytest.mark.filterwarnings("ignore:The image decoding:DeprecationWarning")
def test_both_loaders_give_the_same_clips(tmp_path):
    y, x = np.mgrid[:64, :114]
    files = [tmp_path / f"{index}.jpg" for index in range(12)]
    for index, file in enumerate(files):
        Image.fromarray(np.dstack([2 * x, 4 * y, 0 * x + 20 * index]).astype(np.uint8)).save(file)
    loaders = [kind([Clip(files, (1, 2, 3))], 3, 56) for kind in (PilClips, Uint8Clips)]

    for seed in range(12):
        items = []
        for loader in loaders:
            random.seed(seed)
            items.append(loader[0])
        (floats, labels), (frames, _) = items
        assert frames.shape == (3, 56, 56, 3)
        assert labels.tolist() == [1, 2, 3]
        assert (floats - normalised(frames)).abs().mean() < 0.01
        assert ((frames[..., 2].float().mean((1, 2)) / 20).round() // 4).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_laptops_heads_give_our_logits_descriptors_and_scores():
    vocabulary = Vocabulary(("a", "b", "c"), ("x", "y"), ((0, 0), (0, 1), (1, 1), (2, 0)))
    config = load_config("laptop", ["data.size=84", "run.dtype=float32"])
    description = Description(config, vocabulary, temporal=TemporalSettings(0.25, 768, 8, 3, 2, 1.0))
    rng = np.random.default_rng(0)
    weights = {
        name: rng.normal(0, 0.1, like.shape).astype(np.float32)
        for name, like in description.abstract_weights().items()
        if "/rgb/" not in name
    }
    heads = torch_heads.Heads.of({name: torch.tensor(x) for name, x in weights.items()})
    grid, summary = torch.randn(6, 3, 3, 384, generator=torch.manual_seed(0)), torch.randn(6, 384)
    # Each step with its neighbours, as a timeline describes it.
    places = (np.arange(6)[:, None] + np.arange(-1, 2)).clip(0, 5)
    features = {"action": grid[places].numpy(), "summary": summary[places].numpy()}
    apply = functools.partial(description.build_model().head.apply, mutable="steps")
    prediction, noted = jax.jit(apply)(nest(part_of(weights, "head")), features)

    logits = torch_heads.guided(heads.clip, grid[places], summary[places], vocabulary.pairs)
    for task in PAIR_TASKS:
        assert_close(getattr(logits, task), np.array(getattr(prediction, task)), task)
    descriptors = torch_heads.descriptors(heads.clip, grid, summary)
    assert_close(descriptors, np.array(jax.tree.leaves(noted)[0][:, 1]), "descriptors")
    temporal = jax.jit(TemporalHead(description.temporal, vocabulary).apply)
    scores, _ = temporal(nest(part_of(weights, TEMPORAL)), descriptors[None].numpy(), np.ones((1, 6), bool))
    assert_close(heads.step_scores(descriptors, vocabulary.pairs), np.array(scores[0]), "scores")


def test_pytorch_trains_for_as_long_as_laptop():
    config = load_config("laptop")
    assert [stage.epochs for stage in config.stages if stage.epochs] == [torch_fitting.EPOCHS]
    assert config.batch_size == torch_fitting.CLIPS_A_BATCH
