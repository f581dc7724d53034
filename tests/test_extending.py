"""The manual's own examples, outside the package, through every command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import egoaco_jax
from egoaco_jax.backbones import BACKBONES, Backbone, register_backbone
from egoaco_jax.training.initialise import initial_weights
from egoaco_jax.training.stages import plan_stages
from tests.helpers import tiny

ROOT = Path(__file__).parents[1]
EXAMPLES = dict(
    re.findall(r"```python\n# (\w+\.py)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
)
CHOICES = {
    "patch_net.py": ["--config.model.backbone=patch_net"],
    "peak_head.py": ["--config.model.family=peak", "--config.model.peak.width=8"],
}


@pytest.fixture
def examples(tmp_path):
    for name, code in EXAMPLES.items():
        (tmp_path / name).write_text(code)
    return tmp_path


def in_a_new_process(*words, path=""):
    command = [sys.executable, "-m", "egoaco_jax.main", *map(str, words)]
    environment = os.environ | {"PYTHONPATH": str(path)}
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.slow
@pytest.mark.parametrize("file", CHOICES)
def test_an_example_trains_evaluates_predicts_and_exports(egoaco, examples, kitchen_dataset, file):
    plugin, run, export = ("--plugin", examples / file), examples / "run", examples / "export"
    video = kitchen_dataset.parent / "videos/test0.mp4"
    settings = *CHOICES[file], f"--config.data.dir={kitchen_dataset}"
    egoaco(*plugin, "--config", "tiny", *settings, "--workdir", run)
    assert json.loads(egoaco("evaluate", run, *plugin, "--json"))["clips"] == 64
    egoaco("export", run, *plugin, "--out", export, "--stablehlo")
    weights = safetensors.numpy.load_file(export / "model.safetensors")
    own = {"patch_net.py": "rgb/merge_object/block0/Conv_0/bias", "peak_head.py": "head/Dense_0/bias"}[file]
    assert weights[f"params/{own}"].shape == (32 if file == "patch_net.py" else 8,)
    assert weights[f"params/{own}"].any()  # it starts at zero
    expected = egoaco("predict", run, video, *plugin)
    assert in_a_new_process("predict", export, video, *plugin).stdout == expected

    # Code in a model's folder is never run. An installed plug-in is found without a flag.
    (export / file).write_text(EXAMPLES[file])
    refusal = in_a_new_process("predict", export, video)
    name = CHOICES[file][0].partition("=")[2]
    assert refusal.returncode == 1 and re.fullmatch(
        rf"error: there is no .*'{name}'.*--plugin FILE\n", refusal.stderr
    )
    (examples / "mine-1.dist-info").mkdir()
    (examples / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (examples / "mine-1.dist-info/entry_points.txt").write_text(f"[egoaco_jax.plugins]\nmine = {file[:-3]}\n")
    assert in_a_new_process("predict", export, video, path=examples).stdout == expected


def test_the_example_backbone_reads_pytorchs_weights_into_every_branch(examples):
    egoaco_jax.load_plugin(examples / "patch_net.py")
    shapes = {"0.weight": (16, 3, 8, 8), "0.bias": (16,), "2.weight": (32, 16, 2, 2), "2.bias": (32,)}
    state = {f"features.{k}": np.random.default_rng(0).random(s, np.float32) for k, s in shapes.items()}
    safetensors.numpy.save_file(state, examples / "w.safetensors")
    weights, _ = initial_weights(tiny("model.backbone=patch_net", f"model.weights={examples}/w.safetensors"))
    for branch in ("action", "object", "context"):
        kernel = weights[f"params/rgb/merge_{branch}/block0/Conv_0/kernel"]
        np.testing.assert_array_equal(kernel[1, 0].T, state["features.2.weight"][:, :, 1, 0])


def test_a_config_can_hold_a_family_and_other_models_do_not_depend_on_it(egoaco, examples):
    get_config = """
from egoaco_jax.config import load_config

def get_config():
    config = load_config("tiny")
    config.model.family, config.model.peak.width = "peak", 5
    return config
"""
    (examples / "config.py").write_text(EXAMPLES["peak_head.py"] + get_config)
    printed = egoaco("plan", "--config", examples / "config.py", "--weights", "--no-memory")
    assert re.search(r"head/Dense_0/kernel +\| \(32, 5\)", printed)
    assert "peak" not in json.dumps(tiny().to_json())


@pytest.mark.parametrize(
    ("copied", "second_stage", "third_stage"),
    [
        (0, set(), {"conv5_x"}),
        (2, {f"conv{n}_x_{b}" for n in (4, 5) for b in ("action", "object", "context")}, {"conv3_x"}),
    ],
)
def test_the_backbone_decides_what_the_branches_copy_and_a_recipe_trains(copied, second_stage, third_stage):
    register_backbone(f"copies_{copied}", Backbone(BACKBONES["resnet_tiny"].stages, copied))
    description = tiny(f"model.backbone=copies_{copied}", clips=8)
    plans = plan_stages(description, description.abstract_weights())
    trained = [{name.split("/")[2] for name in plan.trainable if "/rgb/" in name} for plan in plans]
    assert trained == [set(), second_stage, second_stage | third_stage]


def test_a_shipped_name_cannot_be_taken():
    with pytest.raises(egoaco_jax.UserError, match="'resnet34' cannot name a new backbone"):
        register_backbone("resnet34", BACKBONES["resnet_tiny"])
