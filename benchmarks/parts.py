"""The parts of the benchmark, and how each gets a process of its own.

A part imports only its own framework, so it has the device to itself and its peak memory is its own. It
writes each figure as it is measured, so a part that fails or runs out of time keeps what it had.
"""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import platform
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from benchmarks import timing
from benchmarks.timing import Figures
from benchmarks.workload import Workload, write_frames
from egoaco_jax.errors import UserError

FAILURE = "failure"  # the figure that says why a part's other figures are missing
BUSY_CORES = "busy cores"  # with other processes, on average, while a part ran
# PyTorch's tuning guide advises an allocator that keeps freed memory. glibc's does with these settings.
_TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}


def _set_up(workload: Workload, folder: Path) -> Figures:
    import torch

    from benchmarks.torch_contenders import write_weights

    write_weights(workload, folder)
    yield "JPEG bytes", write_frames(folder, workload)
    yield "versions", ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "torch"))
    yield "device", torch.cuda.get_device_name() if workload.gpu else f"{platform.machine()} CPU"


def _check(workload: Workload, folder: Path) -> Figures:
    from benchmarks.correctness import check

    return check(workload, folder)


def _released(workload: Workload, folder: Path) -> Figures:
    from benchmarks.torch_contenders import Released

    return timing.measure(Released(workload, folder), workload)


def _tuned(workload: Workload, folder: Path) -> Figures:
    from benchmarks.torch_contenders import Tuned

    yield "dtype", str((tuned := Tuned(workload, folder)).fast_dtype).removeprefix("torch.")
    yield from timing.measure(tuned, workload)


def _ours(workload: Workload, folder: Path) -> Figures:
    from benchmarks.jax_contender import Ours

    return timing.measure(Ours(workload, folder), workload)


def _input(workload: Workload, folder: Path) -> Figures:
    from benchmarks import torch_contenders

    yield "released", torch_contenders.input_rate(torch_contenders.Released, workload, folder)
    yield "tuned", torch_contenders.input_rate(torch_contenders.Tuned, workload, folder)
    from benchmarks import jax_contender

    yield "ours", jax_contender.input_rate(workload, folder)


def _convolution(workload: Workload, folder: Path) -> Figures:
    from benchmarks.lsta_convolution import measure

    return measure(workload)


def _prepare(workload: Workload, folder: Path) -> Figures:
    from benchmarks.prepare import compare

    yield from compare().items()


PARTS: dict[str, Callable[[Workload, Path], Figures]] = {
    "set-up": _set_up,
    "check": _check,
    "ours": _ours,
    "released": _released,
    "tuned": _tuned,
    "input": _input,
    "convolution": _convolution,
    "prepare": _prepare,
}


def _environment(part: str, workload: Workload, folder: Path) -> dict[str, str]:
    uses_gpu = workload.gpu and part not in ("input", "prepare")
    settings = {
        "JAX_PLATFORMS": "cuda" if uses_gpu else "cpu",
        "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] if uses_gpu else "",
        # Compile times are those of a first run.
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
    }
    if part in ("set-up", "check"):  # nothing is timed, and both frameworks share the device
        settings |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "OMP_WAIT_POLICY": "PASSIVE"}
    return {**os.environ, **settings, **(_TUNED_ALLOCATOR if part == "tuned" else {})}


def _cpu_seconds_of_others() -> float:
    machine, own = psutil.cpu_times(), os.times()
    return machine.user + machine.system + getattr(machine, "nice", 0) - sum(own[:4])


def run(part: str, workload: Workload, folder: Path, seconds: float | None) -> dict[str, Any]:
    """A part's figures, from a process that has at most `seconds`."""
    output = folder / f"{part}.jsonl"
    output.touch()
    command = [sys.executable, "-m", __name__, part, str(output), json.dumps(dataclasses.asdict(workload))]
    start, others = time.monotonic(), _cpu_seconds_of_others()
    process = subprocess.Popen(
        command,
        cwd=Path(__file__).parents[1],
        env=_environment(part, workload, folder),
        stdout=sys.__stderr__,
        start_new_session=True,
    )
    figures: dict[str, Any]
    try:
        status = process.wait(seconds)
        figures = {FAILURE: f"failed with status {status}"} if status else {}
    except subprocess.TimeoutExpired:
        figures = {FAILURE: "out of time"}
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with any loaders that it left
        process.wait()
    figures[BUSY_CORES] = (_cpu_seconds_of_others() - others) / (time.monotonic() - start)
    return figures | dict(map(json.loads, output.read_text().splitlines()))


def _run_here(part: str, output: Path, workload: Workload) -> None:
    with output.open("a", buffering=1) as file:
        try:
            for figure in PARTS[part](workload, output.parent):
                print(json.dumps(figure), file=file)
        except ModuleNotFoundError as error:
            print(json.dumps((FAILURE, f"needs {error.name}")), file=file)
        except UserError as error:
            print(json.dumps((FAILURE, str(error))), file=file)


if __name__ == "__main__":
    _run_here(sys.argv[1], Path(sys.argv[2]), Workload(**json.loads(sys.argv[3])))
