"""Contenders take turns, each warm in a process of its own.

Between its turns a contender's whole process group is stopped. So no spinning thread takes time from
another contender, and no loader works ahead unless the clock is running.
"""

import contextlib
import dataclasses
import json
import math
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.turns import Results
from benchmarks.workload import Workload
from egoaco_jax.console import say

_SECONDS_TO_END, _SECONDS_OF_SILENCE, _LOG_SHOWN = 10, 0.1, 3000


@dataclasses.dataclass(frozen=True)
class Contender:
    name: str
    function: str  # "module:function", as in an import from here. It takes `Turns` and then the `arguments`
    arguments: tuple[Any, ...] = ()
    tolerance: float = 0.0  # for its results against those of its race's first contender
    needs: tuple[str, ...] = ()  # functions that write its material, once for all who need it
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Outcome:
    """What became of a contender. With a `failure`, it has no times."""

    seconds: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # by lap, for each round
    failure: str = ""
    error: float | None = None
    warm_up: float | None = None  # seconds from its process's start to its results


def error(results: Results, expected: Results) -> float:
    """The worst among the results: the share of names that differ, or the error over the largest number."""
    errors = [0.0]
    for name, values in results.items():
        own, right = np.asarray(values), np.asarray(expected[name])
        if own.shape != right.shape:
            return math.inf
        is_text = right.dtype.kind == "U"
        errors.append(np.mean(own != right) if is_text else np.abs(own - right).max() / np.abs(right).max())
    return float(np.max(errors))


class Failure(Exception):
    """Its text takes the place of a figure."""


class Arena:
    """Runs races in a folder of shared material, until `deadline` on the monotonic clock."""

    def __init__(self, workload: Workload, folder: Path, deadline: float | None = None) -> None:
        self.workload, self.folder, self.deadline = workload, folder, deadline
        self.busy_cores: list[float] = []  # with other processes, between rounds
        self._made: dict[str, str] = {}  # by function, why it failed if it did

    def call(self, function: str) -> Any:
        """A function's results, from a process of its own."""
        with self._started(Contender(function, function)) as process:
            return self._answer(process)["results"]

    def race(self, contenders: Sequence[Contender], rounds: int) -> dict[str, Outcome]:
        """Only those who agree with the first are timed. Each round begins with another of them."""
        outcomes = {contender.name: Outcome() for contender in contenders}
        with contextlib.ExitStack() as exits:
            running = self._warm_up(contenders, outcomes, exits)
            for number in range(rounds):
                self.busy_cores.append(sum(psutil.cpu_percent(_SECONDS_OF_SILENCE, percpu=True)) / 100)
                for name in np.roll(list(running), -number).tolist():
                    try:
                        for lap, seconds in self._turn(running[name])["seconds"].items():
                            outcomes[name].seconds.setdefault(lap, []).append(seconds)
                    except Failure as failure:
                        outcomes[name].seconds, outcomes[name].failure = {}, str(failure)
                        _kill(running.pop(name))
        return outcomes

    def _warm_up(
        self, contenders: Sequence[Contender], outcomes: Mapping[str, Outcome], exits: contextlib.ExitStack
    ) -> dict[str, subprocess.Popen]:
        running, expected = {}, None
        for contender in contenders:
            outcome = outcomes[contender.name]
            try:
                if contender is not contenders[0] and expected is None:
                    raise Failure(outcomes[contenders[0].name].failure)
                with contextlib.ExitStack() as own:
                    for function in contender.needs:
                        self._make(function)
                    start = time.monotonic()
                    process = own.enter_context(self._started(contender))
                    results = self._answer(process)["results"]
                    outcome.warm_up = time.monotonic() - start
                    if expected is None:
                        expected = results
                    elif results:
                        outcome.error = error(results, expected)
                        if not outcome.error <= contender.tolerance:
                            raise Failure(f"wrong results: off by {outcome.error:.1e}")
                    exits.push(own.pop_all())
                    running[contender.name] = process
            except Failure as failure:
                outcome.failure = str(failure)
            say(f"  {contender.name}: {outcome.failure or f'warm after {outcome.warm_up:.0f} s'}")
        return running

    def _make(self, function: str) -> None:
        if function not in self._made:
            try:
                self.call(function)
                self._made[function] = ""
            except Failure as failure:
                self._made[function] = str(failure)
        if self._made[function]:
            raise Failure(self._made[function])

    @contextlib.contextmanager
    def _started(self, contender: Contender) -> Iterator[subprocess.Popen]:
        task = [contender.function, contender.arguments, dataclasses.asdict(self.workload), str(self.folder)]
        with (
            tempfile.TemporaryFile("w+", errors="replace") as log,
            # A group in this session, so that the system ends it, even stopped, if this process is killed.
            subprocess.Popen(
                [sys.executable, "-m", "benchmarks.turns", json.dumps(task)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=Path(__file__).parents[1],
                env=os.environ | self._environment() | dict(contender.environment),
                process_group=0,
            ) as process,
        ):
            try:
                yield process
            finally:
                _end(process)
                if process.returncode > 0:
                    log.seek(0)
                    say(log.read()[-_LOG_SHOWN:])

    def _environment(self) -> dict[str, str]:
        gpu = self.workload.gpu
        return {
            "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0] if gpu else "",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # contenders share the device's memory
            "HF_HUB_OFFLINE": "1",
            # Caches begin empty, and the user's are left alone.
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.folder / "cache" / "inductor"),
        } | ({} if gpu else {"JAX_PLATFORMS": "cpu"})

    def _turn(self, process: subprocess.Popen) -> dict[str, Any]:
        assert process.stdin
        _signal(process, signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):  # Its missing answer will tell.
            os.write(process.stdin.fileno(), b"\n")
        return self._answer(process)

    def _answer(self, process: subprocess.Popen) -> dict[str, Any]:
        assert process.stdout
        left = None if self.deadline is None else max(0, self.deadline - time.monotonic())
        if not select.select([process.stdout], [], [], left)[0]:
            _kill(process)
            raise Failure("out of time")
        if not (line := process.stdout.readline()):
            raise Failure(f"failed with status {process.wait()}")
        _signal(process, signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if "failure" in (message := json.loads(line)):
            raise Failure(message["failure"])
        return message


def _signal(process: subprocess.Popen, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def _kill(process: subprocess.Popen) -> None:
    _signal(process, signal.SIGKILL)
    process.wait()


def _end(process: subprocess.Popen) -> None:
    """Gently first, so that loaders free their shared memory."""
    assert process.stdin
    process.stdin.close()
    _signal(process, signal.SIGCONT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_END)
    _kill(process)
