"""What this host has, found without starting JAX, and what the whole job runs on."""

import collections
import importlib.util
import socket
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

_LONGEST_HOST_NAME = 255


def has_accelerator() -> bool:
    """Found without JAX, whose threads would take their own heaps as it starts."""
    return has_tpu() or has_nvidia_driver()


def has_nvidia_driver() -> bool:
    return Path("/dev/nvidiactl").exists()


def has_tpu() -> bool:
    chips = [*Path("/dev").glob("accel[0-9]*"), *Path("/dev/vfio").glob("[0-9]*")]
    return bool(chips) and importlib.util.find_spec("libtpu") is not None


def may_use(*platforms: str) -> bool:
    """Whether JAX_PLATFORMS, if it is set, has JAX work on one of these."""
    allowed = jax.config.values["jax_platforms"]
    return not allowed or allowed.split(",")[0] in platforms


def hardware_in_words() -> str:
    """The whole job's hosts and devices. Every process must call it, once it has joined."""
    hosts, processes = 1, jax.process_count()
    if processes > 1:
        name = np.frombuffer(socket.gethostname().encode().ljust(_LONGEST_HOST_NAME), np.uint8)
        hosts = len(np.unique(multihost_utils.process_allgather(name), axis=0))
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    each = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    return f"{hosts} host{'s' * (hosts > 1)}, {processes} process{'es' * (processes > 1)}, {each}"
