"""What release 0.1 stored opens with the results that 0.1 got. `record.py` made the archive."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.evaluation.metrics import compute_metrics
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.store.runs import read_run
from tests.released.record import EXPORTS, SMALL


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("version1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    for file in tmp_path.rglob("run.json"):  # as if the runs had been trained here
        description = json.loads(file.read_text())
        assert description["format_version"] == 1
        description["config"]["data"]["dir"] = str(tmp_path / "dataset")
        file.write_text(json.dumps(description))
    return tmp_path


def results(stored):
    return json.loads((stored / "results.json").read_text())


def assert_same_ranking(model, stored, expected):
    ranking = egoaco_jax.load(model).predict(egoaco_jax.open_dataset(stored / "dataset")["test"][1], top=None)
    for kind, guesses in results(stored)[expected].items():
        assert dict(getattr(ranking, kind)) == pytest.approx(
            {g["name"]: g["probability"] for g in guesses}, 1e-5
        )


def test_a_dataset(stored):
    clip, pixels = egoaco_jax.open_dataset(stored / "dataset")["test"][1], np.load(stored / "pixels.npz")
    assert (clip.id, clip.verb, clip.noun, clip.start, clip.stop) == ("v3_1", "pour", "milk", 2, 2.4)
    np.testing.assert_array_equal(clip.frames(), pixels["frames"])
    np.testing.assert_array_equal(clip.flow([0, 2], 2), pixels["flow"])


@pytest.mark.parametrize(
    ("model", "expected"), [("run", "egoaco"), ("run/best", "best"), ("egoaco", "egoaco")]
)
def test_a_model(stored, model, expected):
    assert_same_ranking(stored / model, stored, expected)


@pytest.mark.slow
@pytest.mark.parametrize("family", EXPORTS[1:])
def test_other_families_exports(stored, family):
    assert_same_ranking(stored / family, stored, family)


def test_scores(stored, tmp_path):
    file = stored / "run/scores/test.npz"
    assert compute_metrics(Scores.load(file)) == pytest.approx(results(stored)["metrics"])
    mean = egoaco_jax.ensemble([file, file], tmp_path / "mean.npz", data=stored / "dataset")
    assert mean.metrics == pytest.approx(results(stored)["metrics"]) and mean.seen_in_training is None


@pytest.mark.slow
def test_a_run_evaluates_as_it_did_and_learns_from_its_dataset_what_it_saw(stored, faults):
    old = Scores.load(stored / "run/scores/test.npz")
    new = egoaco_jax.evaluate(stored / "run", split="test")
    np.testing.assert_allclose(new.scores.logits["action"], old.logits["action"], atol=1e-5)
    assert (new.seen_in_training, new.to_json()["step"], new.to_json()["steps"]) == (0, 7, 7)
    assert egoaco_jax.evaluate(stored / "egoaco", stored / "dataset", "train").seen_in_training == 6

    # Format 1 has no way to know the same videos in another dataset, and must not claim to.
    flags = {"videos": faults / "videos", "short_side": 32}
    egoaco_jax.prepare(annotations=stored / "segments.csv", out=stored / "other", **flags)
    unsure = egoaco_jax.evaluate(stored / "run", stored / "other", "train")
    assert unsure.seen_in_training is None and "may not be held out" in str(unsure)
    # Preparing its own dataset again tells it.
    egoaco_jax.prepare(annotations=stored / "segments.csv", out=stored / "dataset", flow=True, **flags)
    assert egoaco_jax.evaluate(stored / "run", stored / "other", "train").seen_in_training == 6


@pytest.mark.slow
@pytest.mark.parametrize("by", ["its own config", "the same command"])
def test_a_run_goes_on_from_the_middle_of_a_stage_to_the_weights_that_it_would_have_had(stored, egoaco, by):
    _, expected = read_run(stored / "run")
    shutil.rmtree(stored / "run/checkpoints/7")
    settings = SMALL | {"data.dir": stored / "dataset", "stages.2.epochs": 2}
    command = ["--config", "tiny", *(f"--config.{key}={value}" for key, value in settings.items())]
    egoaco("--workdir", stored / "run", *command * (by == "the same command"))
    description, weights = read_run(stored / "run")
    assert description.step == 7 and description.seen.spans
    for name, value in expected.items():
        np.testing.assert_allclose(weights[name], value, atol=1e-6, err_msg=name)
