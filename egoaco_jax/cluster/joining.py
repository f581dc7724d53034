"""Connects to the job's other processes, and starts JAX on every device that they were given."""

import collections
import os
import socket
import threading

import jax
from jax._src import xla_bridge
from jax._src.distributed import global_state
from jax.experimental import multihost_utils

from egoaco_jax.cluster import gpus
from egoaco_jax.cluster.launchers import ADDRESS, Launch, find_launch, idle_nodes
from egoaco_jax.console import say
from egoaco_jax.devices import start_jax
from egoaco_jax.errors import UserError
from egoaco_jax.failures import abort

_SECONDS_TO_MEET = 300


def join_cluster() -> None:
    """Connects to the job's other processes, if the environment names any. Call it before using JAX."""
    if jax.distributed.is_initialized():
        return
    launch = find_launch()
    if launch and xla_bridge.backends_are_initialized():
        raise UserError(
            "this process is one of several, but it used JAX before joining the others. "
            "Call egoaco_jax.join_cluster() first"
        )
    given = gpus.visible() if launch or "SLURM_GPUS_ON_NODE" in os.environ else []
    if launch:
        _connect(launch)
        gpus.take_share(given)
    elif idle := idle_nodes():
        say(f"Slurm gave this job {idle + 1} nodes, and without srun this command uses one.")
    _start_jax(expects_gpus=bool(given))
    if jax.process_count() > 1:
        _check_even()
        # Connections time out quickly while they open, so open them before one host has a long download.
        multihost_utils.sync_global_devices("joined")


def _connect(launch: Launch) -> None:
    def give_up() -> None:
        abort(
            f"the job's processes have not all met at {global_state.coordinator_address or 'its first host'} "
            f"in {_SECONDS_TO_MEET} s. Each must run this command and reach that port, without a proxy. "
            f"{ADDRESS}=HOST:PORT names another, and EGOACO_NUM_PROCESSES=1 runs this one alone"
        )

    if (
        launch.process_id == 0
        and "JAX_COORDINATOR_BIND_ADDRESS" not in os.environ
        and os.environ.get(ADDRESS)
    ):
        _check_free(int(os.environ[ADDRESS].rpartition(":")[2]))
    # At its own time limit JAX ends the process, with a stack trace and no remedy.
    timer = threading.Timer(_SECONDS_TO_MEET, give_up)
    timer.start()
    try:
        jax.distributed.initialize(**launch._asdict(), initialization_timeout=_SECONDS_TO_MEET + 60)
    finally:
        timer.cancel()


def _check_free(port: int) -> None:
    """JAX crashes at a port that is taken."""
    with socket.socket() as probe:
        probe.setsockopt(
            socket.SOL_SOCKET, socket.SO_REUSEADDR, 1
        )  # A job that has just ended is no obstacle.
        try:
            probe.bind(("", port))
        except (OSError, OverflowError) as error:
            raise UserError(f"cannot use port {port} ({error}): name another in {ADDRESS}") from None


def _start_jax(expects_gpus: bool) -> None:
    if start_jax() == "cpu" and expects_gpus:
        raise UserError(
            f"the job was given GPUs on {socket.gethostname()}, but this JAX cannot use them. "
            "Install egoaco-jax with its [cuda] extra, or set JAX_PLATFORMS=cpu to leave them idle"
        )


def _check_even() -> None:
    """Every process loads an equal part of a batch."""
    counts = collections.Counter(device.process_index for device in jax.devices())
    if len(set(counts.values())) > 1:
        each = ", ".join(str(counts[process]) for process in sorted(counts))
        raise UserError(f"the job's processes have {each} devices: give each of them as many")
