"""The loop's own features: validation, fine-tuning, stored features, schedules, and long runs."""

import dataclasses
import json
import logging
import re
import shutil
import types

import jax
import numpy as np
import psutil
import pytest

from egoaco_jax.config import load_config
from egoaco_jax.data.dataset import open_dataset
from egoaco_jax.data.pipeline import AugmentedFrames
from egoaco_jax.data.views import write_views
from egoaco_jax.errors import UserError
from egoaco_jax.store import features
from egoaco_jax.store.feature_shards import FeatureShards
from egoaco_jax.store.features import StoredFeatures
from egoaco_jax.store.runs import read_run
from egoaco_jax.training.initialise import initial_weights
from egoaco_jax.training.logs import Logs
from tests.helpers import tiny
from tests.training.jobs import Job

pytestmark = pytest.mark.slow
ONE_STAGE = {"stages.1.epochs": 0, "stages.2.epochs": 0}


def test_the_best_weights_by_validation_are_kept_beside_the_last(job, egoaco):
    settings = {"data.validation_split": "test", "run.validate_every_epochs": 1, "stages.0.epochs": 4}
    egoaco(*job.flags(ONE_STAGE | settings))
    scores = {line["step"]: line["action_top1"] for line in job.logged("validation")}
    assert list(scores) == [4, 8, 12, 16]
    best_step = max(scores, key=scores.get)
    assert [path.name for path in job.folder.glob("best/checkpoints/*")] == [str(best_step)]
    assert json.loads(egoaco("evaluate", job.folder / "best", "--json"))["action_top1"] == pytest.approx(
        scores[best_step], abs=0.01
    )
    assert (
        next(job.folder.glob("tensorboard/events.*")).read_bytes().count(b"validation/action_top1_low") == 4
    )


def test_fine_tuning_keeps_what_fits_and_says_what_is_new(undisturbed, capsys):
    earlier, trained = read_run(undisturbed.folder)
    # As many nouns as before, but other ones: the shapes fit and the weights must not be kept.
    other_nouns = dataclasses.replace(earlier.vocabulary, nouns=("w", "x", "y", "z"))
    weights, _ = initial_weights(tiny(f"init_from={undisturbed.folder}", vocabulary=other_nouns))
    new = {name for name in weights if not np.array_equal(weights[name], trained[name])}
    layers = "action", "action_to_noun", "action_to_verb", "noun"
    assert new == {
        f"params/head/classifier/{layer}/{leaf}" for layer in layers for leaf in ("kernel", "bias")
    }
    kept, fresh = capsys.readouterr().err.splitlines()
    assert {"head/classifier/verb", "head/lsta", "head/object", "rgb"} <= set(kept.replace(",", "").split())
    assert fresh.startswith("New: " + ", ".join(f"head/classifier/{layer}" for layer in layers))
    assert not tiny().build_model().branches_are_equal(weights)  # so a fine-tuned first stage runs all three


@pytest.mark.parametrize(
    ("override", "message"),
    [("model.backbone=resnet18", "another backbone"), ("model.mean=1,2,3", "other normalisation")],
)
def test_fine_tuning_from_a_model_that_cannot_fit_is_refused(undisturbed, override, message):
    with pytest.raises(UserError, match=message):
        initial_weights(tiny(f"init_from={undisturbed.folder}", override))


def test_a_recipe_that_needs_an_earlier_run_does_not_start_without_one():
    with pytest.raises(UserError, match=r"epic55/egoaco_r2d101.*init_from"):
        initial_weights(dataclasses.replace(tiny(), config=load_config("egtea/egoaco_r2d101_split2")))


def test_published_weights_start_the_branches_the_dictionaries_and_the_flow_stem():
    from egoaco_jax.store.pretrained import load_pretrained

    published = "model.backbone=resnet18", "model.weights=published"
    entries, biases = load_pretrained("resnet18").classifier()
    weights, _ = initial_weights(tiny(*published))
    assert tiny(*published).build_model().branches_are_equal(weights)
    for dictionary in ("object", "context", "lsta/cap"):
        np.testing.assert_array_equal(weights[f"params/head/{dictionary}/entries"], entries)
        np.testing.assert_array_equal(weights[f"params/head/{dictionary}/bias"][:, 1, 0], biases)
    flow_stem = initial_weights(tiny(*published, "model.family=flow"))[0][
        "params/flow/stem/block0/conv1/kernel"
    ]
    assert flow_stem.shape == (7, 7, 10, 64)
    np.testing.assert_allclose(flow_stem[:, :, 9], weights["params/rgb/stem/block0/conv1/kernel"].mean(2))


def test_stored_features_give_the_plain_paths_result_until_the_views_repeat(job, undisturbed, egoaco):
    egoaco(*job.flags({"cached_views": 3}))
    job.assert_same_as(undisturbed, 1e-5)


def test_stored_features_train_and_validate_alike_and_a_second_run_computes_none(
    job, egoaco, tmp_path, monkeypatch
):
    settings = {"cached_views": 1, "data.validation_split": "test", "run.feature_store": tmp_path / "store"}
    settings["stages.2.epochs"] = 0
    with monkeypatch.context() as patch:
        decoded = []
        patch.setattr(features, "write_views", lambda *given: (decoded.append(1), write_views(*given)))
        egoaco(*job.flags(settings))
    # Two depths are stored, and the layers that they have in common ran once.
    counts = [sum(map(len, FeatureShards(each)._keys_by_shard.values())) for each in tmp_path.glob("store/*")]
    assert counts == [len(decoded)] * 2
    live = json.loads(egoaco("evaluate", job.folder, "--json"))
    assert all(job.logged("validation")[-1][key] == live[key] for key in live if key.endswith("top1"))

    again = Job(job.settings["data.dir"], tmp_path / "again")
    monkeypatch.setattr(StoredFeatures, "_computed", None)
    egoaco(*again.flags(settings))
    again.assert_same_as(job)


def test_two_hosts_train_one_temporal_head_and_one_of_them_reports(job):
    head = {"timeline.train": True, "timeline.members": 1, "timeline.updates": 3, "cached_views": 1}
    messages = "".join(map(job.finish, job.start_hosts(ONE_STAGE | head)))
    assert messages.count("Temporal head:") == 1 and read_run(job.folder)[0].temporal


def test_two_hosts_fill_one_store_once(job, undisturbed, tmp_path):
    hosts = job.start_hosts(ONE_STAGE | {"cached_views": 3, "run.feature_store": tmp_path / "store"})
    messages = "".join(map(job.finish, hosts))
    clips, description = open_dataset(job.settings["data.dir"])["train"], read_run(job.folder)[0]
    drawn = AugmentedFrames(clips, description.views, description.config.seed)
    distinct = sum(
        len(set(drawn.view(clip, 0).indices)) for clip in range(32)
    )  # A short clip can repeat one.
    assert sum(map(int, re.findall(r"(\d+) to compute", messages))) == distinct
    losses = ([line["loss"] for line in each.logged()[:4]] for each in (job, undisturbed))
    np.testing.assert_allclose(*losses, rtol=1e-4)


def test_features_too_large_for_the_disk_are_refused(job, egoaco, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
    with pytest.raises(SystemExit, match=r"stored features need .* lower --config\.cached_views"):
        egoaco(*job.flags({"cached_views": 1000, "run.feature_store": job.folder.parent / "store"}))
    assert not list(job.folder.parent.glob("store/*/*.array_record"))


def test_a_long_run_compiles_once_a_stage_and_holds_its_memory(job, egoaco, caplog, monkeypatch):
    resident, write = {}, Logs.write

    def write_and_measure(self, step, *rest):
        resident[step] = psutil.Process().memory_info().rss
        write(self, step, *rest)

    monkeypatch.setattr(Logs, "write", write_and_measure)
    settings = {
        "stages.0.epochs": 500,
        "run.checkpoint_minutes": 0.05,
        "run.log_every_steps": 100,
        "data.size": 32,
    }
    with caplog.at_level(logging.WARNING), jax.log_compiles():
        egoaco(*job.flags(settings | {"stages.2.epochs": 0}))
    assert sum(message.startswith("Compiling jit(step)") for message in caplog.messages) == 2
    assert resident[2000] - resident[500] < 30e6, resident


@pytest.mark.parametrize(
    ("family", "unlearned"),
    [("lsta_gru", "choice_coupling"), ("hf_tsn", "nothing"), ("two_stream", "choice_coupling")],
)
def test_other_families_train_evaluate_and_ensemble(job, undisturbed, egoaco, tmp_path, family, unlearned):
    settings = ONE_STAGE | {
        "model.family": family,
        "stages.0.trains": "head,conv5_x*",
        "stages.0.optimizer": "adam",
    }
    if family == "two_stream":
        flow_run = tmp_path / "flow"
        flow = {"model.family": "flow", "stages.0.trains": "head,conv5_x*"}
        egoaco(*job.flags(ONE_STAGE | flow), "--workdir", flow_run)
        settings["init_from"] = f"{undisturbed.folder},{flow_run}"
    egoaco(*job.flags(settings))
    description, trained = read_run(job.folder)
    start, _ = initial_weights(description)
    trainable = [
        name for name in start if name.startswith("params/") and ("head" in name or "conv5_x" in name)
    ]
    assert all(
        (unlearned in name) == np.array_equal(start[name], trained[name])
        for name in trainable
        if "kernel" in name
    )
    for run, name in ((job.folder, "ours.npz"), (undisturbed.folder, "theirs.npz")):
        egoaco("evaluate", run, "--out", tmp_path / name)
    assert (
        "verb"
        in egoaco(
            "ensemble", tmp_path / "ours.npz", tmp_path / "theirs.npz", "--out", tmp_path / "both.npz"
        ).lower()
    )


def test_a_flow_model_asks_for_a_dataset_with_flow(job, egoaco, tmp_path):
    from egoaco_jax.data_prep import kitchen

    with pytest.raises(SystemExit, match="prepare it with --flow"):
        egoaco(*job.flags({"model.family": "flow", "data.dir": kitchen.prepared(tmp_path / "plain", 1)}))
