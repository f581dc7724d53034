"""`features`, and what a stored temperature does to a model's answers."""

import dataclasses
import json

import jax
import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.data.views import evaluation_views
from egoaco_jax.description import Calibration
from egoaco_jax.models import FAMILIES
from tests.inference.helpers import describe, write_run


@pytest.mark.slow
@pytest.mark.parametrize("family", list(FAMILIES))
def test_every_family_gives_an_embedding(family):
    description = describe(f"model.family={family}")
    prediction, _ = jax.eval_shape(
        description.build_model().init_with_output, jax.random.key(0), description.abstract_inputs(2)
    )
    assert prediction.embedding.ndim == 2 and prediction.embedding.shape[0] == 2


@pytest.mark.slow
def test_embeddings_are_what_the_classifier_reads(egoaco, run, model, dataset, tmp_path):
    assert "5 clips" in egoaco("features", run, "--out", tmp_path)
    embeddings, table = np.load(tmp_path / "embeddings.npy", mmap_mode="r"), np.load(tmp_path / "clips.npz")
    assert table["id"].tolist() == [clip.id for clip in dataset.clips()]
    assert table["action"].tolist() == ["take crème", "<b> pan", "=1+1 crème", "Stir pan", ""]
    assert table["split"].tolist() == ["train", "test", "test", "test", "unlabelled"]
    assert table["start"].tolist() == [0, 1.2, 3, 4.5, 2] and set(table["video"]) == {"a.mp4"}
    layer = model.variables["params"]["head"]["classifier"]["action"]
    for clip, embedding in zip(dataset.clips(), embeddings, strict=True):
        logits = model.logits(evaluation_views(clip, model.description.views)["rgb"]).action.mean(0)
        np.testing.assert_allclose(embedding @ layer["kernel"] + layer["bias"], logits, atol=1e-4)

    whole = np.array(embeddings)
    with pytest.raises(SystemExit, match=r"embeddings\.npy exists.*--overwrite"):
        egoaco("features", run, "--split", "test", "--out", tmp_path)
    with pytest.raises(SystemExit, match="no split 'tset'"):
        egoaco("features", run, "--split", "tset", "--out", tmp_path, "--overwrite")
    np.testing.assert_array_equal(np.load(tmp_path / "embeddings.npy"), whole)
    result = egoaco_jax.features(model, tmp_path, dataset.path, "test", overwrite=True)
    np.testing.assert_allclose(np.load(result.file), whole[1:4], atol=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clips.npz", "embeddings.npy"]


def test_an_output_that_cannot_be_written_is_refused_before_the_model_is_read(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(egoaco_jax.UserError, match="cannot write in"):
        egoaco_jax.features(tmp_path / "no model", tmp_path / "file")


@pytest.mark.slow
def test_a_temperature_changes_probabilities_alone_and_only_for_its_weights(model, video, dataset, tmp_path):
    temperatures = {"verb": 2.0, "noun": 0.5, "action": 4.0}
    calibration = Calibration(temperatures, step=1, footage=("0123456789abcdef",))
    run = write_run(tmp_path / "run", dataclasses.replace(model.description, calibration=calibration))
    exported = egoaco_jax.export(run, tmp_path / "export").folder
    calibrated = egoaco_jax.load(exported)
    assert calibrated.description.calibration == calibration
    before, after = (each.predict(video, top=None) for each in (model, calibrated))
    for task, temperature in temperatures.items():
        (names, plain), (same, new) = (zip(*getattr(r, f"{task}s"), strict=True) for r in (before, after))
        powers = np.array(plain) ** (1 / temperature)
        assert same == names and new == pytest.approx(powers / powers.sum())
    (whole,) = calibrated.timeline(video, window=6)
    (plain,) = model.timeline(video, window=6)
    assert whole.action == plain.action and 1 / 4 < whole.confidence < plain.confidence

    # The one file that tells of videos can go. Then any split may be the one that set the temperatures.
    assert [file.name for file in exported.iterdir() if b"0123456789abcdef" in file.read_bytes()] == [
        "footage.json"
    ]
    (exported / "footage.json").unlink()
    assert egoaco_jax.load(exported).description.calibration == Calibration(temperatures, 1, None)

    stored = json.loads((run / "run.json").read_text())
    stored["calibration"]["step"] = 2
    (run / "run.json").write_text(json.dumps(stored))
    assert egoaco_jax.load(run).description.temperatures == {}
    stored["calibration"]["temperatures"]["verb"] = 0
    (run / "run.json").write_text(json.dumps(stored))
    with pytest.raises(egoaco_jax.UserError, match=r"run\.json is damaged \(a temperature"):
        egoaco_jax.load(run)
