"""Pools within a container's limits, which mock files state, and workers of a script that has no guard."""

import os
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from proclimits import _cgroup

from egoaco_jax import cores
from egoaco_jax.data import pipeline, workers
from egoaco_jax.data.workers import Pool
from egoaco_jax.data_prep.filling import default_workers

GB = 1 << 30
BATCH = 32 * 20 * 224 * 224 * 3


@pytest.fixture(params=[1, 2], ids=["cgroup v1", "cgroup v2"])
def limit(request, tmp_path, monkeypatch):
    """Sets limits one level above the process, as Kubernetes does, on a machine of 96 cores and 512 GB."""
    if sys.platform != "linux":
        pytest.skip("only Linux has cgroups")
    root, is_v2 = tmp_path / "cgroup", request.param == 2
    (root / "pod" / "job").mkdir(parents=True)
    kind = "cgroup2 cgroup2 rw" if is_v2 else "cgroup cgroup rw,cpu,memory"
    for name, text in {
        "_PROC_SELF_CGROUP": "0::/pod/job" if is_v2 else "3:cpu,memory:/pod/job",
        "_PROC_SELF_MOUNTINFO": f"30 20 0:26 / {root} rw - {kind}",
        "_PROC_MEMINFO": f"MemTotal: {512 << 20} kB",
        "_SYS_CPU_ONLINE": "0-95",
    }.items():
        (tmp_path / name).write_text(text + "\n")
        monkeypatch.setattr(_cgroup, name, tmp_path / name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(96))
    monkeypatch.setattr(workers.shutil, "disk_usage", lambda _: types.SimpleNamespace(free=256 * GB))

    def write(cpus=None, gigabytes=None):
        quota, memory = cpus and int(cpus * 100_000), gigabytes and gigabytes * GB
        v1 = {"cpu.cfs_quota_us": quota or -1, "cpu.cfs_period_us": 100_000, "memory.usage_in_bytes": 0}
        v1 |= {"memory.limit_in_bytes": memory or 2**63 - 4096, "memory.stat": "total_inactive_file 0"}
        v2 = {"cpu.max": f"{quota or 'max'} 100000", "memory.max": memory or "max", "memory.current": 0}
        v2 |= {"memory.stat": "inactive_file 0"}
        for name, value in (v2 if is_v2 else v1).items():
            (root / "pod" / name).write_text(f"{value}\n")
        _cgroup.clear_cache()

    yield write
    _cgroup.clear_cache()


def test_pools_keep_to_the_cpu_quota(limit):
    for cpus, usable, pool in [(None, 96, (24, 4)), (16, 16, (4, 4)), (2.5, 3, (0, 3)), (0.2, 1, (0, 1))]:
        limit(cpus=cpus)
        assert cores.usable_cores() == default_workers() == usable
        assert Pool.fitting(-1, 1000, BATCH) == pool


@pytest.mark.parametrize("gigabytes", [1, 2, 16, 64])
def test_pools_leave_most_of_the_memory_limit_to_the_job(limit, gigabytes):
    limit(gigabytes=gigabytes)
    count, threads = Pool.fitting(-1, 1000, BATCH)
    held = count * (GB // 5 + (threads + 4) * BATCH) if count else threads * BATCH
    assert gigabytes * GB / 8 < held < gigabytes * GB / 4
    assert default_workers() == gigabytes


def test_a_chosen_number_of_workers_is_kept_if_there_are_batches_for_them(limit):
    limit(cpus=2, gigabytes=1)
    assert [Pool.fitting(6, batches, BATCH) for batches in (1000, 2)] == [(6, 1), (2, 1)]


@pytest.mark.parametrize("count", [0, 1, 5])
def test_every_batch_comes_once_and_in_order(count):
    with pipeline.prefetched(np.atleast_1d, range(3, 3 + count)) as loaded:
        assert [each.item() for each in loaded] == list(range(3, 3 + count))


SCRIPT = """
import os, sys, numpy as np, egoaco_jax
from egoaco_jax.data.pipeline import AugmentedFrames, prefetched
from egoaco_jax.data.views import ViewSettings

print("began", flush=True)
spec = __spec__
frames = AugmentedFrames(egoaco_jax.open_dataset(sys.argv[1])["train"], ViewSettings(frames=2, size=32), 0)
def load(i):
    return frames([i], [0])["rgb"], np.array(os.getpid())
with prefetched(load, range(4), workers=2) as loaded:
    views, pids = zip(*loaded)
assert all(np.array_equal(view, load(i)[0]) for i, view in enumerate(views)) and __spec__ is spec
print(len({int(pid) for pid in pids} - {os.getpid()}), "workers")
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", [["script.py"], ["-m", "script"], ["-c", SCRIPT], ["-"]], ids=lambda x: x[0])
def test_workers_do_not_run_an_unguarded_script_again(kitchen_dataset, tmp_path, how):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, *how, kitchen_dataset],
        input=SCRIPT,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(pipeline.__file__).parents[2])},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (done.returncode, done.stdout) == (0, "began\n2 workers\n"), done.stderr


@pytest.mark.slow
def test_the_predict_command_imports_neither_grain_nor_orbax():
    script = (
        "import sys, egoaco_jax.commands.predict; print({'grain', 'orbax.checkpoint'} & set(sys.modules))"
    )
    root = Path(pipeline.__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "set()\n"
