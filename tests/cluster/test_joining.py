"""Who joins whom, and who gets which GPU. GPUs, TPUs and their metadata server are mocks."""

import os
import socket
import subprocess
import sys
import types

import jax
import portpicker
import pytest
from jax._src.clusters import cloud_tpu_cluster

from egoaco_jax import UserError
from egoaco_jax.cluster import gpus, hardware, hardware_in_words, join_cluster, joining
from egoaco_jax.cluster.gpus import Sight, shares
from egoaco_jax.cluster.launchers import find_launch
from egoaco_jax.failures import named_failures
from egoaco_jax.process import _use_compilation_cache

ADDRESS = {"JAX_COORDINATOR_ADDRESS": "127.0.0.1:1234"}
SRUN = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}
OPEN_MPI_5 = {"OMPI_COMM_WORLD_SIZE": "8", "OMPI_COMM_WORLD_RANK": "0"}
OPEN_MPI_4 = OPEN_MPI_5 | {"OMPI_MCA_orte_hnp_uri": "1.0;a", "OMPI_MCA_orte_local_daemon_uri": "1.0;a"}
MPICH = {"MPI_LOCALNRANKS": "4", "PMI_SIZE": "8", "PMI_RANK": "5"}
BY_HAND = {"EGOACO_NUM_PROCESSES": "3", "EGOACO_PROCESS_ID": "2"}


@pytest.fixture
def environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    return os.environ


@pytest.mark.parametrize(
    ("variables", "launch"),
    [
        ({}, None),
        (SRUN, ("slurm", 2, 1)),
        (SRUN | {"PMI_SIZE": "2", "PMI_RANK": "1"}, ("slurm", 2, 1)),
        ({"SLURM_NTASKS": "16", "SLURM_PROCID": "0"}, None),  # a batch script, without srun
        (SRUN | {"EGOACO_NUM_PROCESSES": "1"}, None),
        (SRUN | OPEN_MPI_4, ("ompi", 8, 0)),
        (SRUN | OPEN_MPI_4 | {"OMPI_COMM_WORLD_SIZE": "1"}, None),
        (OPEN_MPI_5 | ADDRESS, ("deactivate", 8, 0)),
        (SRUN | MPICH | ADDRESS, ("deactivate", 8, 5)),
        (SRUN | BY_HAND | ADDRESS, ("deactivate", 3, 2)),
    ],
)
def test_the_innermost_launcher_counts(environment, variables, launch):
    environment |= variables
    assert find_launch() == launch


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (BY_HAND, "set JAX_COORDINATOR_ADDRESS=HOST:PORT"),
        (OPEN_MPI_5, "set JAX_COORDINATOR_ADDRESS=HOST:PORT"),
        (OPEN_MPI_4 | {"OMPI_MCA_orte_local_daemon_uri": "1.1;b"}, "set JAX_COORDINATOR_ADDRESS=HOST:PORT"),
        (MPICH, "set JAX_COORDINATOR_ADDRESS=HOST:PORT"),
        (BY_HAND | {"JAX_COORDINATOR_ADDRESS": "localhost"}, "localhost has no port"),
        (ADDRESS | {"EGOACO_NUM_PROCESSES": "2"}, "set EGOACO_PROCESS_ID to a whole number"),
        (ADDRESS | BY_HAND | {"EGOACO_NUM_PROCESSES": "two"}, "EGOACO_NUM_PROCESSES .* 'two'"),
        (ADDRESS | BY_HAND | {"EGOACO_PROCESS_ID": "3"}, "EGOACO_PROCESS_ID counts from 0"),
        (ADDRESS | BY_HAND, r"Call egoaco_jax.join_cluster\(\) first"),
    ],
)
def test_a_launch_that_cannot_work_is_refused(environment, variables, message):
    jax.devices()
    environment |= variables
    with pytest.raises(UserError, match=message):
        join_cluster()


def test_a_port_that_is_taken_is_named(environment, monkeypatch):
    monkeypatch.setattr(joining.xla_bridge, "backends_are_initialized", lambda: False)
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        environment |= BY_HAND | {"EGOACO_PROCESS_ID": "0", "JAX_COORDINATOR_ADDRESS": f"127.0.0.1:{port}"}
        with pytest.raises(UserError, match=f"cannot use port {port}"):
            join_cluster()


def test_a_batch_script_without_srun_is_told_of_its_idle_nodes(environment, capsys):
    environment["SLURM_JOB_NUM_NODES"] = "4"
    join_cluster()
    assert "4 nodes, and without srun this command uses one" in capsys.readouterr().err
    assert hardware_in_words() == "1 host, 1 process, 1 x cpu"


@pytest.fixture
def metadata(environment, monkeypatch):
    """A TPU host, with this in place of its metadata server. While it is empty, nothing answers."""
    attributes = {}

    def get(key):
        if not attributes:
            raise ConnectionError
        return attributes[key], 200

    monkeypatch.setattr(cloud_tpu_cluster, "get_metadata", get)
    monkeypatch.setattr(cloud_tpu_cluster, "running_in_cloud_tpu_vm", True)
    monkeypatch.setattr(hardware, "has_tpu", lambda: True)
    monkeypatch.setattr(hardware, "may_use", lambda *platforms: "tpu" in platforms)
    return attributes


@pytest.mark.parametrize(
    ("variables", "workers", "slices", "method"),
    [
        ({}, 0, 1, None),
        ({}, 1, 1, None),
        ({}, 4, 1, "gcetpu"),
        ({}, 1, 2, "gcetpu"),
        ({"TPU_PROCESS_BOUNDS": "1,1,1"}, 4, 1, None),  # one host of a pod, used alone
        ({"TPU_PROCESS_ADDRESSES": "local", "TPU_SKIP_MDS_QUERY": "1"}, 0, 1, None),  # Kaggle
        ({"TPU_WORKER_HOSTNAMES": "localhost"}, 0, 1, None),
        ({"TPU_WORKER_HOSTNAMES": "a,b"}, 0, 1, "gketpu"),
        (
            {"TPU_WORKER_HOSTNAMES": "a", "TPU_HOST_BOUNDS": "1,1,1", "MEGASCALE_NUM_SLICES": "2"},
            0,
            2,
            "gketpu",
        ),
    ],
)
def test_a_tpu_host_joins_only_a_pod(environment, metadata, variables, workers, slices, method):
    environment |= variables
    if workers:
        metadata["agent-worker-number"], metadata["tpu-env"] = "0", f"MEGASCALE_NUM_SLICES: '{slices}'"
        metadata["worker-network-endpoints"] = ",".join(["name:id:127.0.0.1"] * workers)
    assert find_launch() == (method and (method, None, None))
    if method:
        (detection,) = (each for each in jax._src.clusters.ClusterEnv._cluster_types if each.name == method)
        assert detection.is_env_present()


def test_a_pods_host_stays_alone_on_its_cpu(environment, monkeypatch):
    monkeypatch.setattr(hardware, "has_tpu", lambda: True)
    environment["TPU_WORKER_HOSTNAMES"] = "a,b"
    assert jax.config.values["jax_platforms"] == "cpu" and find_launch() is None


def seeing(*tasks):
    """Each task as "host:gpus", with a letter for each GPU."""
    return [Sight(host, list(letters)) for host, letters in (task.split(":") for task in tasks)]


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        (["x:abcd", "y:efgh"], ["abcd", "efgh"]),  # one task a node
        (["x:ab", "x:ab", "y:cd", "y:cd"], ["a", "b", "c", "d"]),  # one task a GPU
        (["x:ab", "y:cd", "x:ab", "y:cd"], ["a", "c", "b", "d"]),  # dealt out in turn
        (["x:a", "x:b"], ["a", "b"]),  # --gpus-per-task 1
        (["x:abcd", "x:abcd"], ["ab", "cd"]),
        (["x:ab", "x:ba"], ["a", "b"]),
        (["x:ab", "x:ab", "y:c"], ["a", "b", "c"]),
        (["x:", "y:"], ["", ""]),
    ],
)
def test_every_gpu_goes_to_one_task(tasks, expected):
    assert ["".join(share) for share in shares(seeing(*tasks))] == expected


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        (["x:a", "x:a"], "2 tasks on x cannot divide 1 GPU evenly"),
        (["x:abc", "x:abc"], "2 tasks on x cannot divide 3 GPUs evenly"),
        (["x:ab", "x:bc"], "some of the same GPUs"),
        (["x:ab", "y:c"], "on x has 2 GPUs, and one on y has 1 GPU"),
        (["x:", "y:c"], "on x has 0 GPUs"),
    ],
)
def test_gpus_that_do_not_divide_are_refused(tasks, message):
    with pytest.raises(UserError, match=message):
        shares(seeing(*tasks))


def test_a_slurm_job_does_not_leave_its_gpus_idle(environment, monkeypatch):
    def put(pointer, value):
        pointer.contents.value = value

    driver = types.SimpleNamespace(
        cuInit=lambda flags: 0,
        cuDeviceGetCount=lambda count: put(count, 2),
        cuDeviceGet=lambda device, ordinal: put(device, 7 + ordinal),
        cuDeviceGetUuid_v2=lambda uuid, device: setattr(uuid, "raw", bytes([0, device.value]) * 8),
    )
    monkeypatch.setattr(gpus.ctypes, "CDLL", {"libcuda.so.1": driver}.get)
    monkeypatch.setattr(hardware, "has_nvidia_driver", lambda: True)
    environment["SLURM_GPUS_ON_NODE"] = "2"
    join_cluster()  # JAX_PLATFORMS=cpu asks for that
    monkeypatch.setattr(hardware, "may_use", lambda *_: True)
    assert gpus.visible() == ["0007" * 8, "0008" * 8]
    with pytest.raises(UserError, match=r"this JAX cannot use them.*\[cuda\]"):
        join_cluster()


def test_processes_with_unequal_devices_are_refused(monkeypatch):
    monkeypatch.setattr(jax, "devices", lambda: [types.SimpleNamespace(process_index=i) for i in (0, 0, 1)])
    with pytest.raises(UserError, match="have 2, 1 devices"):
        joining._check_even()


def test_gpus_that_slurm_hides_from_nccl_are_named(monkeypatch):
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr("egoaco_jax.failures.abort", sys.exit)
    with pytest.raises(SystemExit, match="--gpu-bind=none"), named_failures():
        raise jax.errors.JaxRuntimeError("INTERNAL: NCCL failed: Cuda failure 101 'invalid device ordinal'")


@pytest.mark.parametrize(
    ("variables", "has_gpu", "home", "is_cached"),
    [
        ({}, True, "new", True),
        (SRUN, False, "new", True),
        (SRUN, True, "new", False),
        (MPICH, True, "new", False),
        ({}, False, "file", False),
    ],
)
def test_programs_are_cached_only_where_that_is_safe(
    environment, monkeypatch, tmp_path, variables, has_gpu, home, is_cached
):
    (tmp_path / "file").touch()
    environment |= variables | {"XDG_CACHE_HOME": str(tmp_path / home)}
    settings = {"jax_compilation_cache_dir": None}
    config = types.SimpleNamespace(values=settings, update=settings.__setitem__)
    monkeypatch.setattr("egoaco_jax.process.jax", types.SimpleNamespace(config=config))
    monkeypatch.setattr("egoaco_jax.process.has_nvidia_driver", lambda: has_gpu)
    _use_compilation_cache()
    assert bool(settings["jax_compilation_cache_dir"]) == is_cached


@pytest.mark.slow
def test_a_process_that_waits_in_vain_says_where(pytestconfig):
    address = f"127.0.0.1:{portpicker.pick_unused_port()}"
    script = "from egoaco_jax.cluster import joining; joining._SECONDS_TO_MEET = 2; joining.join_cluster()"
    env = os.environ | BY_HAND | {"EGOACO_PROCESS_ID": "0"}
    env |= {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and f"error: the job's processes have not all met at {address}" in done.stderr
