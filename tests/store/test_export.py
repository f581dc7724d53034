import json
import os
import shutil
import subprocess
import sys

import huggingface_hub.constants
import jax
import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.inference.model import Model
from egoaco_jax.main import main
from egoaco_jax.store.exporting import stablehlo_program
from egoaco_jax.vocabulary import PAIR_TASKS
from tests.inference.helpers import describe, random_weights

FRAMES = np.random.default_rng(0).integers(0, 256, (2, 4, 64, 64, 3), np.uint8)


@pytest.fixture(scope="session")
def export(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports") / "model"
    main(["export", str(run), "--out", str(folder), "--stablehlo"])
    return folder


def test_an_export_gives_its_runs_logits(model, export):
    exported = egoaco_jax.load(export)
    assert exported.vocabulary == model.vocabulary and exported.description.frames == model.description.frames
    np.testing.assert_equal(vars(exported.logits(FRAMES)), vars(model.logits(FRAMES)))


@pytest.mark.slow
def test_the_model_cards_code_runs_the_program_without_this_package(model, export, tmp_path):
    np.save(tmp_path / "frames.npy", FRAMES)
    recipe = (export / "README.md").read_text("utf-8").split("```python")[-1].split("```")[0]
    script = (
        f"import sys, numpy; rgb = numpy.load(sys.argv[1])\n{recipe}\n"
        "assert not {'egoaco_jax', 'flax'} & set(sys.modules); numpy.savez(sys.argv[2], **logits)"
    )
    command = [sys.executable, "-c", script, tmp_path / "frames.npy", tmp_path / "logits.npz"]
    subprocess.run(command, cwd=export, check=True)
    for task in PAIR_TASKS:
        expected = getattr(model.logits(FRAMES), task)
        np.testing.assert_allclose(np.load(tmp_path / "logits.npz")[task], expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["lsta_gru", "hf_tsn", "two_stream"])
def test_other_families_programs(family):
    description = describe(f"model.family={family}")
    weights, random = random_weights(description), np.random.default_rng(0)
    inputs = {
        name: random.integers(0, 256, shape, np.uint8) for name, shape in description.views.shapes(3).items()
    }
    logits = jax.export.deserialize(bytearray(stablehlo_program(description, weights))).call(weights, inputs)
    expected = Model(description, weights).logits(inputs["rgb"], inputs.get("flow"))
    np.testing.assert_allclose(logits["action"], expected.action, atol=1e-5)


def test_an_export_holds_no_path_of_this_machine_and_no_markup(export, dataset):
    for path in (dataset.path, *egoaco_jax.__path__):
        assert not [file.name for file in export.iterdir() if os.fsencode(path) in file.read_bytes()]
    assert "take, &lt;b&gt;, =1+1" in (export / "README.md").read_text("utf-8")


def test_an_exports_scores_are_kept_beside_it(egoaco, export, dataset):
    with pytest.raises(SystemExit, match="--data"):
        egoaco("evaluate", export)
    egoaco("evaluate", export, "--data", dataset.path)
    assert (export.parent / "model-scores" / "test.npz").exists()


def test_loading_by_name_from_the_hugging_face_cache(model, export, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--kitchen--tiny", "a" * 40
    shutil.copytree(export, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for name in ("kitchen/tiny", f"hf:kitchen/tiny@{commit}"):
        np.testing.assert_equal(*jax.device_get([egoaco_jax.load(name).variables, model.variables]))
    with pytest.raises(egoaco_jax.UserError, match="kitchen/other is neither"):
        egoaco_jax.load("kitchen/other")


def test_export_replaces_nothing_unasked(egoaco, run, export, tmp_path):
    folder = shutil.copytree(export, tmp_path / "copy")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="not empty"):
        egoaco("export", run, "--out", folder)
    with pytest.raises(SystemExit, match="a file or a run"):
        egoaco("export", run, "--out", run, "--overwrite")
    egoaco("export", run, "--out", folder, "--overwrite")
    assert (folder / "notes.txt").exists() and not (folder / "model.stablehlo").exists()


def edited(**changes):
    return lambda content: json.dumps(json.loads(content) | changes).encode()


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("config.json", edited(format_version=99), "upgrade"),
        (
            "config.json",
            lambda _: b'{"architectures": ["Bert"]}',
            "config.json is damaged.*If .* is an export",
        ),
        ("classes.json", edited(verbs=["a", "b", "c", "d"]), "does not fit"),
        ("model.safetensors", lambda content: content[:-9], "damaged"),
    ],
)
def test_a_damaged_or_newer_export_is_refused(export, tmp_path, file, damage, message):
    folder = shutil.copytree(export, tmp_path / "copy")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    with pytest.raises(egoaco_jax.UserError, match=message):
        egoaco_jax.load(folder)
