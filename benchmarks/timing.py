"""The measurements that every contender goes through, written once so that all are timed alike."""

import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from benchmarks.workload import Workload

Figures = Iterator[tuple[str, Any]]  # names and values, given as soon as they are known
_ROUNDS = 3


class Contender(Protocol):
    """A result is anything that `wait` can wait for."""

    def start(self, job: str) -> tuple[Callable[[Any], Any], Any]:
        """The job's step, which may return before the device is done, and the random batch on the device."""

    def wait(self, result: Any) -> None: ...

    def action_logits(self, result: Any) -> np.ndarray: ...

    def seconds_from_disk(self, job: str, step: Callable[[Any], Any]) -> float:
        """For the workload's `steps_from_disk`, after its `steps_to_settle`, with a new loader."""

    def peak_device_bytes(self) -> int: ...

    def matrix_product(self) -> Callable[[], Any]:
        """A product of two square matrices of the workload's `matrix_side`, in the device's fastest type."""


def seconds_for(steps: int, step: Callable[[], Any], wait: Callable[[Any], None]) -> float:
    """Keeps one step ahead of the device, as a training loop that logs its loss does."""
    start = time.perf_counter()
    previous = step()
    for _ in range(steps - 1):
        latest = step()
        wait(previous)
        previous = latest
    wait(previous)
    return time.perf_counter() - start


def typical_seconds(step: Callable[[], Any], wait: Callable[[Any], None], steps: int = 1) -> float:
    """For one step, in the median round."""
    return statistics.median(seconds_for(steps, step, wait) for _ in range(_ROUNDS)) / steps


def seconds_on(
    batches: Iterator[Any], step: Callable[[Any], Any], wait: Callable[[Any], None], workload: Workload
) -> float:
    """Takes `batches_needed` batches. Always staying one batch ahead keeps the loader's start-up out."""
    coming = [next(batches)]

    def step_and_fetch() -> Any:
        result = step(coming.pop())
        coming.append(next(batches))
        return result

    if workload.steps_to_settle:
        seconds_for(workload.steps_to_settle, step_and_fetch, wait)
    return seconds_for(workload.steps_from_disk, step_and_fetch, wait)


def batches_needed(workload: Workload) -> int:
    return 1 + workload.steps_to_settle + workload.steps_from_disk


def matrix_rate(product: Callable[[], Any], wait: Callable[[Any], None], workload: Workload) -> float:
    return 2 * workload.matrix_side**3 / min(seconds_for(4, product, wait) / 4 for _ in range(4))


def measure(contender: Contender, workload: Workload) -> Figures:
    yield "matrix rate", matrix_rate(contender.matrix_product(), contender.wait, workload)
    for job in workload.jobs:
        for name, value in _measure_job(contender, job, workload):
            yield f"{job}/{name}", value


def _measure_job(contender: Contender, job: str, workload: Workload) -> Figures:
    step, batch = contender.start(job)
    start = time.perf_counter()
    contender.wait(result := step(batch))
    first = time.perf_counter() - start
    if job == "inference":
        yield "logits", contender.action_logits(result)[0].tolist()

    each = typical_seconds(lambda: step(batch), contender.wait, workload.steps_alone)
    yield "alone", workload.batch / each
    yield "compile", max(0.0, first - each)
    try:
        yield "from disk", workload.batch * workload.steps_from_disk / contender.seconds_from_disk(job, step)
    except ModuleNotFoundError as error:
        yield "from disk", f"needs {error.name}"
    yield "memory", contender.peak_device_bytes() if workload.gpu else _peak_resident_bytes()


def _peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def frames_a_cpu_second(load_all: Callable[[], int], workload: Workload) -> float:
    """The better of two passes, by the CPU time of all threads. `load_all` returns its count of batches."""
    rates = []
    for _ in range(2):
        start = time.process_time()
        rates.append(load_all() * workload.batch * workload.frames / (time.process_time() - start))
    return max(rates)
