"""The data mesh, and moving arrays onto it and between hosts."""

import functools
import socket
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxlib import xla_client

from egoaco_jax.errors import UserError

AXIS = "data"
# The CPU's default order prepares every kernel at once, which triples the memory and gains little time.
_FRUGAL = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}
_QUICK = {"xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE"}


def start_jax() -> str:
    """Starts JAX unless it is running, and gives its platform. A job's processes have to join first."""
    try:
        return jax.default_backend()
    except (RuntimeError, AssertionError) as error:  # JAX only asserts if it is to use CUDA and has no GPU.
        cause = str(error) or "JAX_PLATFORMS names a GPU, and there is none. Unset it to use the CPU"
        raise UserError(f"JAX cannot start on {socket.gethostname()}: {cause}") from None


def jit(function: Callable[..., Any], quick: bool = True, **options: Any) -> Any:
    """`jax.jit` for a whole program, with the compiler options that suit the platform.

    On a CPU, `quick` compiles a repeated convolution once. It saves a third of the wait but changes
    the rounding.
    """
    if jax.default_backend() == "cpu":
        options["compiler_options"] = _FRUGAL | (_QUICK if quick else {})
    return jax.jit(function, **options)


@functools.cache
def cpu() -> Any:
    """This process's CPU as a device, also where JAX_PLATFORMS names an accelerator alone."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        client: Any = xla_client.make_cpu_client()
        return client.local_devices()[0]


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
