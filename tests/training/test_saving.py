"""Finished steps are saved before anything that can fail, and a run goes on as it began."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.config import load_config
from egoaco_jax.evaluation.scoring import Scorer
from egoaco_jax.store.runs import read_run
from egoaco_jax.training import loop

pytestmark = pytest.mark.slow
VALIDATED = {"data.validation_split": "test", "run.checkpoint_minutes": 60, "run.validate_every_epochs": 0.5}
FIRST_STAGE = {"stages.1.epochs": 0, "stages.2.epochs": 0}


def stop_after(monkeypatch, last):
    """Sends this process a SIGTERM during a step."""
    advance = loop.LiveState.advance

    def advance_and_signal(state, *arguments, **options):
        if state.step + 1 == last:
            signal.raise_signal(signal.SIGTERM)
        return advance(state, *arguments, **options)

    monkeypatch.setattr(loop.LiveState, "advance", advance_and_signal)


def test_a_damaged_validation_shard_costs_no_step(job, egoaco, faults, tmp_path):
    prepare = "prepare", "csv", "--annotations", faults / "relabel_before.csv", "--videos", faults / "videos"
    prepare += "--out", tmp_path / "data", "--short-side", 32, "--shard-frames", 20
    egoaco(*prepare)
    dataset = egoaco_jax.open_dataset(tmp_path / "data")
    shard = tmp_path / dataset.records["rgb"].path_of(dataset["validation"][-1].entry.rgb_record)
    shard.write_bytes(shard.read_bytes().replace(b"JFIF", b"JFIX"))
    flags = job.flags(FIRST_STAGE | {"data.dir": dataset.path, "run.checkpoint_minutes": 60})
    with pytest.raises(SystemExit, match=f"cannot be read from .*{shard.name}"):
        egoaco(*flags)
    assert job.steps() == [job.logged()[-1]["step"]] and not job.logged("validation")
    shard.unlink()
    egoaco(*prepare)
    egoaco(*flags)
    assert [line["step"] for line in job.logged("validation")] == job.steps()


def test_sigterm_does_not_wait_for_validation_which_the_resumed_run_makes_up(job, egoaco, monkeypatch):
    score, batches = Scorer.__call__, []

    def interrupted(scorer, weights, clips, on_batch, integers):
        assert job.steps() == [2]
        signal.raise_signal(signal.SIGTERM)
        return score(scorer, weights, clips, lambda: (batches.append(1), on_batch()), integers)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(Scorer, "__call__", interrupted)
        egoaco(*job.flags(VALIDATED | FIRST_STAGE))
    assert len(batches) == 1  # of 16
    egoaco("--workdir", job.folder)
    assert [line["step"] for line in job.logged("validation")] == [2, 4]


def test_a_stopped_run_says_so_and_goes_on_by_its_folder_alone(job, undisturbed, egoaco, monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        stop_after(patch, 1)
        egoaco(*job.flags())
    printed = egoaco("evaluate", job.folder)
    assert (
        "from step 1 of 12, in stage head: TRAINING IS UNFINISHED" in printed and "Views: 2 a clip" in printed
    )
    facts = json.loads(egoaco("evaluate", job.folder, "--json"))
    assert [facts[key] for key in ("step", "steps", "views", "clips")] == [1, 12, 2, 64]
    assert facts["verb_top1_low"] < facts["verb_top1"] < facts["verb_top1_high"]
    export = egoaco_jax.export(job.folder, job.folder.parent / "export")
    card, loaded = (export.folder / "README.md").read_text(), egoaco_jax.load(export.folder).description
    assert all("UNFINISHED" in text for text in (str(export), card, loaded.weights_in_words))

    (job.folder / "run.json").write_text("{}")
    (job.folder / "metrics.jsonl").write_text((job.folder / "metrics.jsonl").read_text() + '{"st')
    egoaco("--workdir", job.folder)
    job.assert_same_as(undisturbed)
    assert (job.folder / "damaged-run.json").read_text() == "{}"


def test_a_stopped_run_ends_on_the_labels_that_it_began_with(job, egoaco, faults, tmp_path, monkeypatch):
    def prepare(table):
        egoaco_jax.prepare(
            annotations=faults / table, out=tmp_path / "data", videos=faults / "videos", short_side=32
        )

    prepare("relabel_before.csv")
    job.settings |= FIRST_STAGE | {"data.dir": tmp_path / "data", "stages.0.epochs": 2}
    egoaco(*job.flags(), "--workdir", tmp_path / "undisturbed")
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        stop_after(patch, 1)
        egoaco(*job.flags())
    prepare("relabel_after.csv")
    egoaco(*job.flags())
    np.testing.assert_equal(job.weights(), read_run(tmp_path / "undisturbed")[1])
    with pytest.raises(
        SystemExit, match="dataset_fingerprint"
    ):  # and a finished one does not pass as retrained
        egoaco(*job.flags())


def test_another_validation_split_starts_the_best_weights_afresh(job, egoaco):
    egoaco(*job.flags(VALIDATED | FIRST_STAGE))
    (facts,) = job.folder.glob("best/checkpoints/*/facts/metadata")
    facts.write_text(json.dumps(json.loads(facts.read_text()) | {"score": 100.0}))
    egoaco("--workdir", job.folder, "--config.data.validation_split=reversed")
    best, earlier = read_run(job.folder / "best")[0], read_run(job.folder / "best-test")[0]
    assert (best.step, best.config.data.validation_split) == (4, "reversed")
    assert earlier.config.data.validation_split == "test"
    with pytest.raises(SystemExit, match="best weights"):
        egoaco("--workdir", job.folder / "best")


def test_a_stage_is_validated_and_stored_with_its_own_model(kitchen_dataset, tmp_path, monkeypatch):
    small = ["backbone=resnet_tiny", "weights=random", "formulation=stable"]
    settings = [*(f"model.{each}" for each in small), "data.size=32", "data.frames=2", "data.ten_crop=false"]
    settings += [f"data.dir={kitchen_dataset}", "data.validation_split=test", "stages.0.epochs=1"]
    config = load_config("epic55/flow_r2d34", [*settings, "stages.1.epochs=0"])
    run = egoaco_jax.train_and_evaluate(config, tmp_path)
    description, weights = read_run(tmp_path)
    silenced = weights | {name: 0 * x for name, x in weights.items() if "flow_verbs" in name}
    clips = egoaco_jax.open_dataset(kitchen_dataset)["test"]
    scorer = Scorer(description, description.build_model())
    np.testing.assert_allclose(
        scorer(weights, clips)["verb"], run.validation.scores.logits["verb"], atol=1e-6
    )
    assert not scorer(silenced, clips)["verb"].any()  # so the verbs come from the layer that the stage trains


def test_the_function_renders_the_demo_and_reports_on_a_finished_run(tmp_path):
    small = [
        "model.backbone=resnet_tiny",
        "model.weights=random",
        "model.family=tsn",
        "data.synthetic_clips=16",
    ]
    short = ["stages.0.epochs=1", "stages.1.epochs=0", "stages.2.epochs=0", "data.validation_split=test"]
    config = load_config("demo", small + short)
    first, again = (egoaco_jax.train_and_evaluate(config, tmp_path) for _ in range(2))
    assert first == again and first["clips"] == 64 and "action_top1" in first and config.data.dir == ""


def test_ctrl_c_during_imports_leaves_no_traceback(job):
    command = [sys.executable, "-X", "importtime", "-m", "egoaco_jax.main", *job.flags()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "jaxlib" in line)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
