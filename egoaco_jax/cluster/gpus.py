"""Divides NVIDIA GPUs among a job's processes, by what each of them sees.

A launcher's variables cannot tell: two tasks that both see "0" have one GPU or two, as Slurm is set up.
"""

import ctypes
import json
import os
import socket
from collections.abc import Sequence
from typing import NamedTuple

import jax
from jax._src.distributed import global_state

from egoaco_jax.cluster import hardware
from egoaco_jax.errors import UserError

_UUID_BYTES = 16
_EXCHANGE_MILLISECONDS = 300_000
_REMEDY = "Start one task a node, or one task a GPU, with as many GPUs on every node"


class Sight(NamedTuple):
    """A process's host, and the UUIDs of the GPUs that it may use."""

    host: str
    gpus: list[str]


def visible() -> list[str]:
    """UUIDs in CUDA's order, after CUDA_VISIBLE_DEVICES and cgroups. Asking takes no GPU's memory."""
    if not (hardware.has_nvidia_driver() and hardware.may_use("cuda", "gpu")):
        return []
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device, uuid = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(_UUID_BYTES)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(count)):
        return []
    uuids = []
    for ordinal in range(count.value):
        # The second version tells the parts of a divided GPU apart.
        if driver.cuDeviceGet(ctypes.pointer(device), ordinal) or driver.cuDeviceGetUuid_v2(uuid, device):
            raise UserError(f"GPU {ordinal} of {socket.gethostname()} does not answer: see nvidia-smi")
        uuids.append(uuid.raw.hex())
    return uuids


def take_share(gpus: list[str]) -> None:
    """Between connecting and JAX's start. Every process must call it. JAX's own rule is one GPU a task."""
    if os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return
    client, me = global_state.client, global_state.process_id
    assert client
    client.key_value_set(f"egoaco/gpus/{me}", json.dumps(Sight(socket.gethostname(), gpus)))
    client.wait_at_barrier("egoaco/gpus", _EXCHANGE_MILLISECONDS)
    told = dict(client.key_value_dir_get("egoaco/gpus/"))
    sights = [Sight(*json.loads(told[f"egoaco/gpus/{i}"])) for i in range(len(told))]
    if own := shares(sights)[me]:
        jax.config.update("jax_cuda_visible_devices", ",".join(map(str, sorted(map(gpus.index, own)))))


def shares(sights: Sequence[Sight]) -> list[list[str]]:
    """Each process's GPUs. Those that see the same ones divide them, in order."""
    alike: dict[frozenset[str], list[int]] = {}
    for process, sight in enumerate(sights):
        alike.setdefault(frozenset(sight.gpus), []).append(process)
    result: list[list[str]] = [[] for _ in sights]
    taken: set[str] = set()
    for processes in alike.values():
        host, gpus = sights[processes[0]]
        each, left_over = divmod(len(gpus), len(processes))
        if left_over:
            raise UserError(
                f"{len(processes)} tasks on {host} cannot divide {_counted(gpus)} evenly. {_REMEDY}"
            )
        if not taken.isdisjoint(gpus):
            raise UserError(
                f"tasks on {host} see some of the same GPUs, but not all. "
                "Set CUDA_VISIBLE_DEVICES alike for them, or give each task GPUs of its own"
            )
        taken.update(gpus)
        for place, process in enumerate(processes):
            result[process] = gpus[place * each : (place + 1) * each]
    for sight, share in zip(sights, result, strict=True):
        if len(share) != len(result[0]):
            raise UserError(
                f"a task on {sights[0].host} has {_counted(result[0])}, and one on {sight.host} has "
                f"{_counted(share)}. {_REMEDY}"
            )
    return result


def _counted(gpus: list[str]) -> str:
    return f"{len(gpus)} GPU{'s' * (len(gpus) != 1)}"
