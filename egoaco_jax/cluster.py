"""Joins the job's other processes, and says what the job runs on."""

import collections
import importlib.util
import os
import socket
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from egoaco_jax.errors import UserError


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


def hardware_in_words() -> str:
    """The whole job's hosts and devices. Every process must call it, once it has joined."""
    name = np.frombuffer(socket.gethostname().encode().ljust(255), np.uint8)
    hosts = (
        {row.tobytes() for row in multihost_utils.process_allgather(name)}
        if jax.process_count() > 1
        else {b""}
    )
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    each = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    processes = "1 process" if jax.process_count() == 1 else f"{jax.process_count()} processes"
    return f"{len(hosts)} host{'s' * (len(hosts) > 1)}, {processes}, {each}"
