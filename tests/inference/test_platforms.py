"""A JAX_PLATFORMS that JAX cannot start with. JAX starts once, so this needs a process of its own."""

import json
import os
import subprocess
import sys

import pytest

EACH_COMMAND = """
import json, sys
from egoaco_jax.main import main

for words in json.loads(sys.argv[1]):
    try:
        main(words)
    except SystemExit as error:
        print(str(error).partition("\\n")[0])
"""


@pytest.mark.slow
def test_every_command_that_computes_names_it(run, video, dataset, tmp_path, pytestconfig):
    out = tmp_path / "out"
    commands = [
        *([name, run, video, "--out", out] for name in ("predict", "explain", "review")),
        *([name, run, "--out", out] for name in ("features", "export", "evaluate")),
        ["import", video, "--out", out],
        ["plan", "--config", "tiny"],
        ["crossval", "--config", "tiny", f"--config.data.dir={dataset}", "--workdir", out],
    ]
    printed = subprocess.check_output(
        [sys.executable, "-c", EACH_COMMAND, json.dumps(commands, default=str)],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"JAX_PLATFORMS": "abacus"},
        text=True,
    ).splitlines()
    assert len(printed) == len(commands)
    assert all(line.startswith("error: JAX cannot start") and "'abacus'" in line for line in printed), printed
    assert not out.exists()
