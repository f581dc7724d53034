"""Imports run one way, backbones keep their names to themselves, and the library leaves the process alone."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import egoaco_jax
from egoaco_jax.main import COMMANDS

ROOT = Path(__file__).parents[1]
SOURCES = [path for top in ("egoaco_jax", "data_prep", "configs") for path in (ROOT / top).rglob("*.py")]
# From the bottom. A part may import only the parts before it, and none of those beside it.
ORDER = [
    *[{name} for name in ("errors", "console", "cores", "text", "buckets", "files", "leases", "uploads")],
    *[{name} for name in ("vocabulary", "weights", "plugins")],
    {"devices", "precision", "probabilities"},
    {"failures"},
    {"cluster"},
    {"ops", "video"},
    {"backbones", "data"},
    {"models", "data_prep"},
    *[{name} for name in ("config", "config_checks", "description", "configs", "store", "timelines")],
    {"evaluation"},
    {"training", "inference"},
    {"reports", "checkup"},
    *[{name} for name in ("process", "commands", "main", "__init__")],
]
LEVEL = {part: level for level, parts in enumerate(ORDER) for part in parts}


def part_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return "__init__" if parts[-1] == "__main__" else parts[parts[0] == "egoaco_jax"]


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names)
            yield from (name.split(".")[1] for name in names if name.startswith("egoaco_jax."))


def test_imports_run_one_way():
    upward = {
        f"{path.relative_to(ROOT)} imports {part}"
        for path in SOURCES
        for part in imported_parts(path)
        if part != part_of(path) and LEVEL[part] >= LEVEL[part_of(path)]
    }
    assert not upward


def test_only_backbones_and_recipes_know_a_backbones_stages():
    knowing = {part_of(path) for path in SOURCES if re.search(r"conv\d_x|\bconv5\b", path.read_text())}
    assert knowing == {"backbones", "config", "configs"}


def test_only_commands_tune_the_process():
    assert {part_of(path) for path in SOURCES if "process" in imported_parts(path)} == {
        "commands",
        "__init__",
    }


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_its_public_function(command):
    name = {"train": "train_and_evaluate", "import": "import_checkpoint"}.get(command, command)
    module = ROOT / "egoaco_jax" / f"{COMMANDS[command][0].replace('.', '/')}.py"
    assert getattr(egoaco_jax, name).__doc__ and re.search(rf"\b{name}\(", module.read_text())


WHOLE_LIBRARY = """
import ctypes, gc, json, logging, os, signal, sys, threading, warnings
import absl.logging, av, cv2, jax, numpy as np

def state():
    block = ctypes.create_string_buffer(1 << 26)  # glibc maps a block like this, unless it was told not to
    heap = next(line for line in open("/proc/self/maps") if "[heap]" in line)
    low, high = (int(end, 16) for end in heap.split()[0].split("-"))
    return {
        "allocator": low <= ctypes.addressof(block) < high,
        "hooks": [id(hook) for hook in (sys.excepthook, sys.unraisablehook, threading.excepthook)],
        "log levels": [logging.getLogger(name).level for name in ("", "absl", "jax")],
        "log handlers": len(logging.root.handlers),
        "OpenCV": cv2.getNumThreads(),
        "JAX": {key: str(value) for key, value in jax.config.values.items() if key in known},
        "signals": [str(signal.getsignal(number)) for number in (signal.SIGINT, signal.SIGTERM)],
        "rest": [gc.get_threshold(), os.getcwd(), av.logging.get_level(), np.geterr()],
    }

known = set(jax.config.values)
before = state()
import egoaco_jax
from egoaco_jax.config import load_config

faults, out = sys.argv[1:]
egoaco_jax.prepare(annotations=f"{faults}/relabel_before.csv", videos=f"{faults}/videos", out=f"{out}/data")
egoaco_jax.inspect(f"{out}/data", verify=True)
config = load_config("tiny", [f"data.dir={out}/data", "model.family=tsn"])
config.stages = config.stages[:1]
egoaco_jax.plan(config, memory=False)
egoaco_jax.train_and_evaluate(config, f"{out}/run")
egoaco_jax.ensemble([egoaco_jax.evaluate(f"{out}/run").file], f"{out}/mean.npz")
model = egoaco_jax.export(f"{out}/run", f"{out}/export", stablehlo=True).folder
list(egoaco_jax.predict(model, f"{faults}/videos/v0.mp4", timeline=True))
egoaco_jax.explain(model, f"{out}/pictures", f"{faults}/videos/v0.mp4")
after = state()
egoaco_jax.tune_process()
print(json.dumps([before, after, state()]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="looks at glibc's heap")
def test_the_library_leaves_the_process_alone_until_it_is_asked(faults, tmp_path):
    environment = {key: value for key, value in os.environ.items() if "_CACHE_" not in key}
    command = [sys.executable, "-c", WHOLE_LIBRARY, faults, tmp_path]
    printed = subprocess.check_output(command, cwd=ROOT, env=environment | {"XDG_CACHE_HOME": str(tmp_path)})
    before, after, tuned = json.loads(printed)
    assert after == before
    assert {key for key in before if tuned[key] != before[key]} >= {"hooks", "log levels", "JAX"}
    assert tuned["OpenCV"] == 1 and (tuned["allocator"] or Path("/dev/nvidiactl").exists())
