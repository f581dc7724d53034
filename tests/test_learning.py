"""The recipes for users' videos learn single labels, left and right, and the edges."""

import csv
import io
import json

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.config import load_config
from tests.clocks import write_video

pytestmark = pytest.mark.slow
HEIGHT, WIDTH, FRAMES = 72, 128, 4
COLOURS = {"tomato": (230, 30, 30), "leaf": (30, 200, 30)}
ACTIONS = [(verb, noun) for verb in ("turn left", "turn right") for noun in COLOURS]
# The recipe as it is, on a small network that needs no download.
SMALL = ["model.backbone=resnet_tiny", "model.weights=random", "model.grid_pooling=1", "data.size=96"]
SMALL += ["data.frames=2", "stages.0.epochs=60", "stages.0.learning_rate=1e-2"]


def scene(verb, noun, random):
    """A wedge that is its other verb's mirror image, and a colour that a central square would miss."""
    frame = np.full((HEIGHT, WIDTH, 3), random.integers(90, 130), np.uint8)
    top, left = random.integers(14, 30), random.integers(44, 56)
    wedge = np.linspace(0, 255, 28)[:: 1 if verb == "turn left" else -1]
    frame[top : top + 28, left : left + 28] = wedge[:, None]
    frame[20:52, slice(4, 24) if random.random() < 0.5 else slice(-24, -4)] = COLOURS[noun]
    return frame


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("wedges"), np.random.default_rng(0)
    for name in ("train", "test"):
        scenes = [scene(*action, random) for action in ACTIONS * 8]
        write_video(
            folder / f"{name}.mp4", len(scenes), FRAMES, lambda time, scenes=scenes: scenes[int(time)]
        )
    return folder


def prepared(egoaco, videos, folder, columns, separator):
    rows = [
        f"{name}.mp4,{i},{i + 1},{separator.join(action)},{name}"
        for name in ("train", "test")
        for i, action in enumerate(ACTIONS * 8)
    ]
    (folder / "table.csv").write_text("\n".join([f"video,start,stop,{columns},split", *rows]))
    flags = "--videos", videos, "--short-side", HEIGHT
    egoaco("prepare", "csv", "--annotations", folder / "table.csv", "--out", folder / "data", *flags)
    return [*SMALL, f"data.dir={folder / 'data'}"]


def test_laptop_learns_left_from_right_and_nouns_at_the_edges(egoaco, videos, tmp_path):
    config = load_config("laptop", prepared(egoaco, videos, tmp_path, "verb,noun", ","))
    config.timeline.train = False  # It has no part in a clip's figures.
    egoaco_jax.train_and_evaluate(config, tmp_path / "run")
    metrics = egoaco_jax.evaluate(tmp_path / "run").metrics
    assert min(metrics[f"{task}_top1"] for task in ("verb", "noun", "action")) >= 90


def test_single_labels_are_learned_and_go_through_every_command(egoaco, videos, tmp_path):
    settings = [f"--config.{each}" for each in prepared(egoaco, videos, tmp_path, "label", " ")]
    run, export, video = tmp_path / "run", tmp_path / "export", videos / "test.mp4"
    assert "4 actions" in egoaco("inspect", tmp_path / "data")
    assert ": 4 actions, 32 training clips" in egoaco("plan", "--config", "laptop", *settings, "--no-memory")
    egoaco("--config", "laptop", *settings, "--workdir", run)
    figures = json.loads(egoaco("evaluate", run, "--json"))
    assert figures["action_top1"] >= 90 and not [
        key for key in figures if key.startswith(("verb", "product"))
    ]
    assert "verb" not in egoaco("ensemble", *[run / "scores/test.npz"] * 2, "--out", tmp_path / "mean.npz")
    with pytest.raises(SystemExit, match="scores of epic55 or of epic100"):
        egoaco("submit", tmp_path / "mean.npz", "--out", tmp_path / "submission.zip")

    folds = json.loads(
        egoaco("crossval", "--config", "laptop", *settings, "--workdir", tmp_path / "folds", "--json")
    )
    assert folds["clips"] == 64 and folds["action_top1"] >= 90
    egoaco("features", run, "--out", tmp_path / "vectors")
    assert len(np.load(tmp_path / "vectors/embeddings.npy")) == 64

    egoaco("export", run, "--out", export, "--stablehlo")
    (record,) = json.loads(egoaco("predict", export, video, "--start", 1, "--stop", 2, "--json"))
    assert record["actions"][0]["name"] == "turn left leaf" and "verbs" not in record
    logits = egoaco_jax.load(export).logits(np.zeros((1, 2, 96, 96, 3), np.uint8))
    assert logits.verb is None and logits.action.shape == (1, 4)
    assert len(egoaco("explain", run, video, "--out", tmp_path).splitlines()) == 2
    egoaco("explain", run, "--out", tmp_path)
    page = (tmp_path / "test_report.html").read_text()
    assert "turn right tomato" in page and "<dt>verb" not in page

    draft = egoaco("predict", export, video, "--timeline", "--stride", 1, "--format", "csv")
    assert next(csv.reader(io.StringIO(draft))) == ["video", "start", "stop", "label", "confidence"]
    (tmp_path / "draft.csv").write_text(draft)
    egoaco_jax.prepare(
        annotations=tmp_path / "draft.csv", out=tmp_path / "more", videos=videos, short_side=HEIGHT
    )
    assert {clip.action for clip in egoaco_jax.open_dataset(tmp_path / "more")["train"]} == set(
        map(" ".join, ACTIONS)
    )
