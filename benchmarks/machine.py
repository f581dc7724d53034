"""Names the machine and the libraries, and finds out whether both frameworks see a GPU."""

import importlib.metadata
import platform
from pathlib import Path

from benchmarks.turns import Results, Turns
from benchmarks.workload import CORES
from egoaco_jax.errors import UserError

# By Linux's names for them, on x86 and then on Arm.
_INSTRUCTION_SETS = (
    *("avx2", "avx512f", "avx512_bf16", "avx512_fp16", "avx512_vnni", "avx_vnni", "amx_bf16", "amx_int8"),
    *("asimddp", "i8mm", "bf16", "sve", "sve2"),
)
_LIBRARIES = ("jax", "flax", "torch", "torchvision", "transformers", "onnxruntime", "openvino", "av")
_CPU_INFO = Path("/proc/cpuinfo")


def processor(cpu_info: str) -> str:
    """A virtual machine may give no more than the brand, so the family and the model are added."""
    lines = (line.partition(":") for line in cpu_info.splitlines())
    fields = {name.strip(): value.strip() for name, _, value in lines}
    numbers = [f"{name} {fields[name]}" for name in ("cpu family", "model", "CPU part") if name in fields]
    flags = fields.get("flags", fields.get("Features", "")).split()
    details = ", ".join(numbers), ", ".join(name for name in _INSTRUCTION_SETS if name in flags)
    name = fields.get("model name", platform.machine())
    return f"{name} ({'; '.join(filter(None, details))})" if any(details) else name


def in_words(gpu: str) -> str:
    installed = {each.name: each.version for each in importlib.metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in _LIBRARIES if name in installed)
    cores = f"{CORES} cores of {processor(_CPU_INFO.read_text() if _CPU_INFO.exists() else '')}"
    return f"{gpu and f'One {gpu} and '}{cores}. Python {platform.python_version()}, {versions}."


def find_gpu(turns: Turns) -> Results:
    """Its name, or "" if there is none."""
    import jax
    import torch

    by_jax, by_torch = jax.default_backend() == "gpu", torch.cuda.is_available()
    if by_torch and not by_jax:
        raise UserError(
            "PyTorch sees a GPU and JAX does not. Install JAX for it with `pip install '.[cuda,reference]'` "
            "and unset JAX_PLATFORMS, or race on the processor with --device cpu"
        )
    if by_jax and not by_torch:
        raise UserError(
            "JAX sees a GPU and PyTorch does not. Install a CUDA build of torch, "
            "or race on the processor with --device cpu"
        )
    return {"name": torch.cuda.get_device_name() if by_torch else ""}
