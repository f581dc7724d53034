"""What is installed, which devices JAX has, and whether they reach one another."""

import importlib.metadata
import os
import platform
import re
from pathlib import Path

import jax
import numpy as np
from jax import lax
from jax.sharding import PartitionSpec

from egoaco_jax import cluster, devices
from egoaco_jax.checkup.findings import Finding
from egoaco_jax.cores import usable_cores

_SHOWN = ("egoaco-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "av")
_FOR_ACCELERATORS = r"jax-(cuda|rocm)\d+-plugin|libtpu"
_IN_JSON = rf"numpy|array-record|simplejpeg|opencv-.*|onnx.*|nvidia-(cudnn|cublas|nccl).*|{_FOR_ACCELERATORS}"
_HIDING = ("CUDA_VISIBLE_DEVICES", "JAX_PLATFORMS", "JAX_PLATFORM_NAME")
_SETTINGS = (*_HIDING, "JAX_DEFAULT_MATMUL_PRECISION", "JAX_ENABLE_X64", "NVIDIA_TF32_OVERRIDE", "XLA_FLAGS")
_GOOGLE, _TPU_CHIPS = "0x1ae0", {"0x0027", "0x0056", "0x005e", "0x0062", "0x0063", "0x006f", "0x0076"}
_NUMBERS_SUMMED = 1 << 20
ROOT = Path("/")

_REMEDIES = {  # without JAX's plug-in, and with it
    "an NVIDIA GPU": (
        'Install JAX for the GPU: pip install -U "jax[cuda13]", or "jax[cuda12]" if nvidia-smi shows a '
        "driver before 580.",
        "See that nvidia-smi lists the GPU, with driver 580 or later for CUDA 13. Unset LD_LIBRARY_PATH, "
        'which can hide pip\'s CUDA libraries. pip install -U "jax[cuda13]" makes the plug-in match jaxlib. '
        "JAX_PLATFORMS=cuda makes JAX say what it lacks.",
    ),
    "a TPU": (
        'Install JAX for the TPU: pip install -U "jax[tpu]".',
        'End any other process that holds the TPU. pip install -U "jax[tpu]" makes libtpu match jaxlib. '
        "JAX_PLATFORMS=tpu makes JAX say what it lacks.",
    ),
}


def settings() -> dict[str, str]:
    return {name: os.environ[name] for name in _SETTINGS if name in os.environ}


def installed() -> dict[str, str]:
    """The versions of the packages that matter."""
    every = {re.sub(r"[_.]", "-", str(each.name).lower()): each for each in _distributions()}
    names = [name for name in _SHOWN if name in every] + sorted(n for n in every if re.fullmatch(_IN_JSON, n))
    return {name: every[name].version for name in names}


def _distributions() -> list[importlib.metadata.Distribution]:
    """The one that is imported comes last."""
    return list(importlib.metadata.distributions())[::-1]


def versions() -> Finding:
    found = {"Python": platform.python_version()} | installed()
    shown = (name for name in found if name in ("Python", *_SHOWN) or re.fullmatch(_FOR_ACCELERATORS, name))
    return Finding("versions", "ok", ", ".join(f"{name} {found[name]}" for name in shown), figures=found)


def hardware() -> Finding:
    """Joins the job's other processes."""
    cluster.join_cluster()
    device = jax.local_devices()[0]
    figures = {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": usable_cores(),
        "processes": jax.process_count(),
        "devices": jax.device_count(),
        "device_kind": device.device_kind,
        "device_bytes": (device.memory_stats() or {}).get("bytes_limit"),
        "runtime": device.client.platform_version,
    }
    summary = f"{cluster.hardware_in_words()}; {figures['cores']} cores of {figures['processor']}"
    if device.platform != "cpu" or not (idle := _accelerator_present()):
        return Finding("devices", "ok", summary, figures=figures)
    summary += f". This machine has {idle}, which JAX does not use"
    if hiding := _hiding_accelerators():
        return Finding("devices", "warning", summary, f"To train on {idle}, unset {hiding}.", figures)
    plugin = "libtpu" if idle == "a TPU" else "jax-cuda"
    has_plugin = any(name.startswith(plugin) for name in installed())
    return Finding("devices", "failed", summary, _REMEDIES[idle][has_plugin], figures)


def _processor() -> str:
    info = ROOT / "proc/cpuinfo"
    named = re.search(r"model name\s*: (.+)", info.read_text() if info.exists() else "")
    return named[1] if named else platform.machine()


def _accelerator_present() -> str | None:
    """By what the system shows, whatever is installed."""
    if any(ROOT.glob("dev/nvidia[0-9]*")) or (ROOT / "usr/lib/wsl/lib/libcuda.so.1").exists():
        return "an NVIDIA GPU"
    for card in ROOT.glob("sys/bus/pci/devices/*"):
        vendor, kind = ((card / name).read_text().strip() for name in ("vendor", "device"))
        if vendor == _GOOGLE and kind in _TPU_CHIPS:
            return "a TPU"
    return None


def _hiding_accelerators() -> str:
    """The settings by which the user has asked for the CPU."""
    asking = [name for name in _HIDING[1:] if os.environ.get(name, "").startswith("cpu")]
    return " and ".join(asking + [_HIDING[0]] * (os.environ.get(_HIDING[0]) in ("", "-1")))


def collective() -> Finding:
    """Sums an array from every device, as a step sums its gradients."""
    mesh, count = devices.data_mesh(), jax.device_count()
    pattern = np.arange(_NUMBERS_SUMMED, dtype=np.float32) % 3  # small, so that every sum is exact
    own = np.array(devices.host_rows(count), np.float32)[:, None] + pattern
    by_device = PartitionSpec(devices.AXIS)
    total = jax.shard_map(
        lambda x: lax.psum(x, devices.AXIS), mesh=mesh, in_specs=by_device, out_specs=by_device
    )
    sums = devices.jit(total)(devices.shard(own, mesh)).addressable_shards
    if all(np.array_equal(each.data[0], sum(range(count)) + count * pattern) for each in sums):
        return Finding("collective", "ok", f"A sum over {count} device{'s' * (count > 1)} is exact")
    return Finding("collective", "failed", f"A sum over {count} devices is wrong", LINK_REMEDY)


LINK_REMEDY = (
    "See that every host is running and that no firewall lies between them. On NVIDIA GPUs, NCCL_DEBUG=INFO "
    "shows the links, NCCL_SOCKET_IFNAME names the network, and NCCL_P2P_DISABLE=1 avoids a faulty PCI link."
)
