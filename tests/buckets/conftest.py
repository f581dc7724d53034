"""Fixtures for the `emulated_*.py` files, which only test_buckets.py may run."""

import asyncio
import logging
import os
import types
from pathlib import Path

import pytest

from egoaco_jax import leases
from tests.buckets.test_buckets import ANONYMOUS

NO_PAUSES = types.SimpleNamespace(sleep=lambda _: asyncio.sleep(0))  # between gcsfs's own attempts


@pytest.fixture(scope="session")
def emulator():
    assert ANONYMOUS.items() <= os.environ.items(), "run these through test_buckets.py"
    import gcsfs.retry

    from tests.buckets.emulator import running

    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)
    with pytest.MonkeyPatch.context() as patch, running() as started:
        patch.setattr(gcsfs.retry, "asyncio", NO_PAUSES)
        yield started


@pytest.fixture
def bucket(emulator, tmp_path, monkeypatch):
    """The emulator on a good network, seen from a machine that has no copies."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(leases, "LEASE_SECONDS", 3)
    monkeypatch.chdir(tmp_path)
    emulator.drop(0)
    emulator.requests.clear()
    emulator.faults.clear()
    yield emulator
    emulator.drop(0)
    assert not [*tmp_path.rglob("gs:"), *Path(__file__).parents[2].glob("gs:"), *Path("/").glob("gs")]
