"""Reads from the environment how this process was started, and how it finds the others."""

import os
from typing import NamedTuple

import jax
from jax._src.clusters import GceTpuCluster

from egoaco_jax.cluster import hardware
from egoaco_jax.errors import UserError

ADDRESS = "JAX_COORDINATOR_ADDRESS"
_NAME_THE_ADDRESS = f"set {ADDRESS}=HOST:PORT for every process, with the first one's host and a free port"


class Launch(NamedTuple):
    """Arguments of `jax.distributed.initialize`. The detection fills in what is None, and the address."""

    cluster_detection_method: str
    num_processes: int | None = None
    process_id: int | None = None


def find_launch() -> Launch | None:
    """None for a process that is alone. Only on a TPU host does this look beyond the environment."""
    return _by_launcher() or (_tpu_pod() if hardware.has_tpu() and hardware.may_use("tpu") else None)


def is_one_of_several() -> bool:
    """Whether a launcher started others beside this process, or it has joined some. It does not start JAX."""
    try:
        return jax.distributed.is_initialized() or _by_launcher() is not None
    except UserError:  # It only matters to a command that joins them.
        return True


def _by_launcher() -> Launch | None:
    env = os.environ
    if "EGOACO_NUM_PROCESSES" in env:
        return _numbered("deactivate", "EGOACO_NUM_PROCESSES", "EGOACO_PROCESS_ID")
    # mpirun comes before Slurm, since it starts its daemons with srun and the ranks inherit their variables.
    if "OMPI_COMM_WORLD_SIZE" in env:
        method = "ompi" if _is_beside_mpirun() else "deactivate"
        return _numbered(method, "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")
    if "MPI_LOCALNRANKS" in env:  # MPICH and its descendants
        return _numbered("deactivate", "PMI_SIZE", "PMI_RANK")
    if "SLURM_STEP_NUM_TASKS" in env:
        return _numbered("slurm", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID")
    return None


def _numbered(method: str, count_name: str, id_name: str) -> Launch | None:
    count = _number(count_name)
    if count == 1:
        return None
    index = _number(id_name)
    if index >= count:
        raise UserError(f"{id_name} counts from 0, so {index} is too much for {count_name}={count}")
    address = os.environ.get(ADDRESS)
    if not address and method == "deactivate":
        raise UserError(f"{count_name} is {count}, but not where the processes meet: {_NAME_THE_ADDRESS}")
    if address and not (":" in address and address.rpartition(":")[2].isdecimal()):
        raise UserError(f"{address} has no port: {_NAME_THE_ADDRESS}")
    return Launch(method, count, index)


def _number(name: str) -> int:
    text = os.environ.get(name, "").strip()
    if not text.isdecimal():
        raise UserError(f"to join the job's other processes, set {name} to a whole number. It is {text!r}")
    return int(text)


def _is_beside_mpirun() -> bool:
    """JAX looks for rank 0 where mpirun runs, by a variable that Open MPI 5 no longer sets."""
    mpirun, own_daemon = (os.environ.get(f"OMPI_MCA_orte_{name}_uri") for name in ("hnp", "local_daemon"))
    return bool(mpirun) and (os.environ.get("OMPI_COMM_WORLD_RANK") != "0" or own_daemon == mpirun)


def _tpu_pod() -> Launch | None:
    """A host that is alone must not join: JAX would look for a coordinator that Kaggle calls "local"."""
    env = os.environ
    is_one_slice = env.get("MEGASCALE_NUM_SLICES", "1") in ("", "1")
    if is_one_slice and env.get("TPU_PROCESS_BOUNDS", env.get("TPU_HOST_BOUNDS")) == "1,1,1":
        return None
    if env.get("TPU_PROCESS_ADDRESSES_PATH"):
        return Launch("gketpu")
    if workers := env.get("TPU_PROCESS_ADDRESSES", env.get("TPU_WORKER_HOSTNAMES")):
        return None if is_one_slice and "," not in workers else Launch("gketpu")
    try:
        is_pod = GceTpuCluster.is_env_present() and GceTpuCluster.get_process_count() > 1
    except OSError:  # Without Compute Engine's metadata, the TPU's runtime finds no other host either.
        return None
    return Launch("gcetpu") if is_pod else None


def idle_nodes() -> int:
    """Those of a Slurm job whose script started this process without srun or mpirun."""
    is_started_directly = os.environ.keys().isdisjoint({"SLURM_STEP_NUM_TASKS", "EGOACO_NUM_PROCESSES"})
    return int(os.environ.get("SLURM_JOB_NUM_NODES", "1")) - 1 if is_started_directly else 0
