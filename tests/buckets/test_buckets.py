"""Runs the `emulated_*.py` files, each in a network namespace that has only loopback and the emulator."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.loopback import loopback_only

ANONYMOUS = {
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:9023",
    "FSSPEC_GS": '{"token": "anon"}',  # so that gcsfs looks for no credentials
    "NO_GCE_CHECK": "true",  # and for no metadata server
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parent.glob("emulated_*.py")), ids=lambda file: file.stem
)
def test_against_the_emulator(file, tmp_path):
    pytest.importorskip("gcp_storage_emulator")
    with loopback_only() as inside:
        done = subprocess.run(
            [
                *inside,
                sys.executable,
                "-m",
                "pytest",
                file,
                "-q",
                "--tb=short",
                f"--basetemp={tmp_path}/inside",
            ],
            cwd=Path(__file__).parents[2],
            env=os.environ | ANONYMOUS,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0 and "skipped" not in done.stdout.splitlines()[-1], done.stdout + done.stderr
