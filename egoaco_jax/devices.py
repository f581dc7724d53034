"""Devices and hosts: joining a cluster, the data mesh, and moving arrays onto it."""

import contextlib
import errno
import importlib.util
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from egoaco_jax.errors import UserError

AXIS = "data"
# The CPU's default order prepares every kernel at once, which triples the memory and gains little time.
_FRUGAL = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
_QUICK = {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}


def jit(function: Callable[..., Any], quick: bool = True, **options: Any) -> Any:
    """`jax.jit` for a whole program, with the compiler options that suit the platform.

    On a CPU, `quick` compiles a repeated convolution once. It saves a third of the wait but changes
    the rounding.
    """
    if jax.default_backend() == "cpu":
        options["compiler_options"] = _FRUGAL | (_QUICK if quick else {})
    return jax.jit(function, **options)


def join_cluster() -> None:
    """Connects to the job's other processes, if the environment names any. Call it before using JAX."""
    if jax.distributed.is_initialized():
        return
    env = os.environ
    if "EGOACO_NUM_PROCESSES" in env:
        if missing := {"JAX_COORDINATOR_ADDRESS", "EGOACO_PROCESS_ID"} - env.keys():
            raise UserError(f"EGOACO_NUM_PROCESSES is set, so {' and '.join(sorted(missing))} must be too")
        jax.distributed.initialize(
            num_processes=int(env["EGOACO_NUM_PROCESSES"]),
            process_id=int(env["EGOACO_PROCESS_ID"]),
            cluster_detection_method="deactivate",
        )
    elif int(env.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        jax.distributed.initialize(cluster_detection_method="slurm")
    elif _has_tpu():
        jax.distributed.initialize()
    if jax.process_count() > 1:
        # Connections time out quickly while they open, so open them before one host has a long download.
        multihost_utils.sync_global_devices("joined")


def has_accelerator() -> bool:
    """Found without JAX, whose threads would take their own heaps as it starts."""
    return _has_tpu() or Path("/dev/nvidiactl").exists()


def _has_tpu() -> bool:
    chips = [*Path("/dev").glob("accel[0-9]*"), *Path("/dev/vfio").glob("[0-9]*")]
    return bool(chips) and importlib.util.find_spec("libtpu") is not None


def is_leader() -> bool:
    """Whether this is the one process that downloads, writes files and reports."""
    return jax.process_index() == 0


def from_leader(tree: Any, like: Any) -> Any:
    """The leader's arrays on every host. The others pass None, and take the shapes from `like`."""
    if jax.process_count() == 1:
        return tree
    if not is_leader():
        tree = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), like)
    return multihost_utils.broadcast_one_to_all(tree)


def text_from_leader(text: str, most_bytes: int = 64) -> str:
    padded = np.frombuffer(text.encode().ljust(most_bytes), np.uint8)
    return np.asarray(from_leader(padded, like=padded), np.uint8).tobytes().decode().rstrip()


def on_any_host(holds: bool) -> bool:
    """Every host must ask, and all get the same answer."""
    return (
        holds if jax.process_count() == 1 else bool(multihost_utils.process_allgather(np.int32(holds)).any())
    )


def data_mesh() -> Mesh:
    # In order of process, so that each host's part of a batch is one run of rows.
    devices = sorted(jax.devices(), key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))


def host_rows(batch_size: int) -> range:
    share = batch_size // jax.process_count()
    return range(jax.process_index() * share, (jax.process_index() + 1) * share)


def shard(host_part: Any, mesh: Mesh) -> Any:
    """A global batch, divided among the devices, from this host's rows of it."""
    return jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec(AXIS)), host_part)


def replicate(tree: Any, mesh: Mesh) -> Any:
    return jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec()), tree)


@contextlib.contextmanager
def named_failures() -> Iterator[None]:
    """Explains the runtime's failures, and keeps a failed process from waiting for the other hosts."""
    try:
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError, MemoryError, OSError) as error:
            raise _explained(error) from None
    except Exception as error:
        if not jax.distributed.is_initialized():
            raise
        abort(str(error) if isinstance(error, UserError | OSError) else traceback.format_exc())


def _explained(error: Exception) -> Exception:
    text = str(error).partition("\n")[0]
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return UserError(f"the disk is full ({text}). What was saved is whole: make room, and run it again")
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in text or "out of memory" in text.lower():
        return UserError(
            f"out of memory ({text}). Double --config.run.micro_batches, or set --config.run.remat=true: "
            "neither changes the result. `egoaco plan` shows what each stage needs"
        )
    if jax.distributed.is_initialized() and any(name in text.lower() for name in ("gloo", "nccl")):
        return UserError(
            f"lost another host ({text}). Start the job again: it resumes from its last checkpoint"
        )
    return error


def abort(message: str) -> NoReturn:
    """Ends the process from any thread, without the exit handlers that would wait for other hosts."""
    print(f"error: {message}", file=sys.stderr, flush=True)
    os._exit(1)
