"""`egoaco export --onnx` and `--int8`, and the manual's script."""

import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import egoaco_jax
from egoaco_jax.data.views import evaluation_views
from egoaco_jax.description import Calibration
from egoaco_jax.evaluation.quantisation import Trial
from egoaco_jax.store.exports import write_export
from egoaco_jax.store.models import read_model
from tests.clocks import prepare_rows
from tests.store.onnx.helpers import metadata, runner

ROOT = Path(__file__).parents[2]
SCRIPTS = dict(
    re.findall(r"```python\n# python (\S+).*?\n(.*?)```", (ROOT / "docs/onnx.md").read_text("utf-8"), re.S)
)
WITHOUT_JAX = "import sys; sys.modules.update(jax=None, egoaco_jax=None, onnx=None)\n"
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def export(run, tmp_path_factory):
    """Of a model that is calibrated."""
    folder = tmp_path_factory.mktemp("onnx")
    description, weights = read_model(run)
    calibration = Calibration({"verb": 0.2, "noun": 0.5, "action": 0.1}, 1, ())
    write_export(folder / "plain", dataclasses.replace(description, calibration=calibration), weights, "card")
    return egoaco_jax.export(folder / "plain", folder / "model", onnx=True).folder


def without_jax(script, *words, cwd=None):
    return subprocess.check_output([sys.executable, "-c", WITHOUT_JAX + script, *words], cwd=cwd, text=True)


def assert_holds_no_path(folder, dataset):
    for path in (dataset.path, *egoaco_jax.__path__, sys.prefix, tempfile.gettempdir() + os.sep):
        assert not [file.name for file in folder.iterdir() if os.fsencode(path) in file.read_bytes()]


@slow
def test_the_manuals_script_names_a_video_without_jax(export, video):
    printed = without_jax(SCRIPTS["name_clip.py"], export / "model.onnx", video)
    ranking, found = egoaco_jax.load(export).predict(video), re.findall(r"(\w+): (.*) (\d+)%", printed)
    assert [task for task, *_ in found] == ["verb", "noun", "action"]
    for task, name, percent in found:
        best = getattr(ranking, f"{task}s")[0]
        assert name == best.name and int(percent) == pytest.approx(100 * best.probability, abs=3)


@slow
def test_the_model_cards_code_gives_the_runs_logits(export, model, dataset, tmp_path):
    frames = evaluation_views(dataset["test"][0], model.description.views)["rgb"]
    np.save(tmp_path / "frames.npy", frames)
    recipe = (export / "README.md").read_text("utf-8").split("```python")[-1].split("```")[0]
    script = f"import numpy; rgb = numpy.load(sys.argv[1])\n{recipe}\nprint([x.tolist() for x in logits])"
    logits = json.loads(without_jax(script, tmp_path / "frames.npy", cwd=export))
    for found, expected in zip(logits, model.logits(frames).logits.values(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@slow
def test_the_file_describes_its_model_and_not_this_machine(export, model, dataset):
    about = metadata(onnx.load(export / "model.onnx"))
    assert about["classes"] == {task: list(model.vocabulary.names(task)) for task in model.vocabulary.tasks}
    assert about["checksum"] == json.loads((export / "config.json").read_text())["checksum"]
    assert all(
        f"`{key}`" in (ROOT / "docs/onnx.md").read_text("utf-8") for key in (*about, *about["cropping"])
    )
    assert_holds_no_path(export, dataset)


@slow
def test_an_old_program_never_lies_beside_new_weights(run, export, tmp_path, monkeypatch):
    folder = shutil.copytree(export, tmp_path / "copy")
    with monkeypatch.context() as patch:  # as if it were killed before tidying up
        patch.setattr(type(export), "unlink", lambda *_, **__: None)
        egoaco_jax.export(run, folder, overwrite=True)
    assert not (folder / "model.onnx").read_bytes()
    shutil.copy(export / "model.onnx", folder)
    egoaco_jax.export(run, folder, overwrite=True)
    assert not (folder / "model.onnx").exists()


@slow
def test_int8_reports_what_the_written_file_loses(egoaco, run, model, dataset, tmp_path):
    printed = egoaco("export", run, "--out", tmp_path, "--int8")
    program, clips = onnx.load(tmp_path / "model.onnx"), list(dataset["test"])
    assert metadata(program)["precision"] == "int8" and "Split test: 3 held-out clips" in printed
    in_int8, exact = runner(program), egoaco_jax.evaluate(run, out=tmp_path.with_suffix(".npz")).metrics
    views = [evaluation_views(clip, model.description.views) for clip in clips]
    for task in ("verb", "noun"):
        names = [model.vocabulary.names(task)[in_int8(each)[task].mean(0).argmax()] for each in views]
        right = 100 * np.mean(
            [a.casefold() == getattr(b, task).casefold() for a, b in zip(names, clips, strict=True)]
        )
        before = exact[f"{task}_top1"]
        assert re.search(rf"{task} +{before:.1f} +{right:.1f} +{before - right:.1f} ", printed)
    assert printed.splitlines()[2] in (tmp_path / "README.md").read_text("utf-8")
    assert_holds_no_path(tmp_path, dataset)


@slow
def test_int8_never_calibrates_on_the_footage_that_judges_it(model, video, tmp_path):
    shutil.copytree(video.parent, tmp_path / "videos")
    rows = ["a.mp4,0,1,take,pan,train", "a.mp4,2,3.5,take,pan,train", "a.mp4,3,4,Stir,pan,test"]
    other = prepare_rows(tmp_path, rows)
    assert [clip.id for clip in Trial(model.description, other.path, None).sample_clips] == [
        other["train"][0].id
    ]
    with pytest.raises(egoaco_jax.UserError, match="no such clips apart from those that it is measured on"):
        next(Trial(model.description, other.path, "train").samples())


@slow
def test_int8_without_held_out_clips_writes_nothing(egoaco, run, export, tmp_path):
    mistakes = {
        "held-out clips, but an exported model names no dataset.*--data": (export, "--int8"),
        "split train .* no labelled clip that is new": (run, "--int8", "--split", "train"),
        "split unlabelled .* no labelled clip": (run, "--int8", "--split", "unlabelled"),
        "choose the clips for --int8": (run, "--onnx", "--split", "test"),
    }
    for message, words in mistakes.items():
        with pytest.raises(SystemExit, match=message):
            egoaco("export", *words, "--out", tmp_path / "out")
    assert not list(tmp_path.iterdir())


WATCHED = """
import logging, os, sys
import jax
import egoaco_jax

def on_import(event, details):
    if event == "import" and details[0].startswith("onnxruntime") and not os.getenv("ORT_DISABLE_TELEMETRY"):
        os._exit(3)

def state():
    return dict(os.environ), logging.root.handlers[:], logging.root.level, dict(jax.config.values)

sys.modules.update(sympy=None, torch=None)  # which the requirements do not bring
sys.addaudithook(on_import)
export = egoaco_jax.export
before = state()
assert set(export(*sys.argv[1:], int8=True).int8.lost) == {"verb", "noun", "action"}
assert state() == before
"""


@slow
def test_the_runtime_starts_without_telemetry_and_the_process_is_left_alone(run, tmp_path):
    environment = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", WATCHED, run, tmp_path], cwd=ROOT, env=environment, check=True)
