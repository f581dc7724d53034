"""A network namespace that has only loopback, for tests that start servers."""

import contextlib
import os
import shutil
import subprocess

import pytest


@contextlib.contextmanager
def loopback_only():
    """Yields the words to put before a command to run it in a new namespace, or skips the test.

    Commands with the same words reach each other at 127.0.0.1, and nothing else. The words keep the
    command's process id. The test's own process stays outside, and stops what it starts.
    """
    if missing := [program for program in ("unshare", "nsenter", "ip") if not shutil.which(program)]:
        pytest.skip(f"needs {' and '.join(missing)} for a network namespace")
    is_root = os.geteuid() == 0
    unshare = ["unshare", "--net", *([] if is_root else ["--map-root-user"])]
    hold = "ip link set lo up && echo up && exec cat"  # until its input closes, even if the test is killed
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*unshare, "sh", "-c", hold], text=True, **pipes) as holder:
        if not holder.stdout.readline():
            pytest.skip(f"cannot make a network namespace: {holder.stderr.read().strip()}")
        as_user = [] if is_root else ["--user", "--preserve-credentials"]
        yield ["nsenter", f"--target={holder.pid}", "--net", *as_user]
