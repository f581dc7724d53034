"""Runs the parts of a check so that one's crash hides no other."""

import concurrent.futures
import contextlib
import functools
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from egoaco_jax.checkup import machine
from egoaco_jax.checkup.findings import REPORT_IT, Checkup, Finding
from egoaco_jax.checkup.hosts import with_other_hosts
from egoaco_jax.console import logging_left_alone
from egoaco_jax.errors import UserError

PRECISIONS = ("float32", "bfloat16", "fast")
# In seconds, for the parts that a bad link or driver hangs. JAX waits 300 for the other hosts to start.
_PATIENCE = {"devices": 420, "collective": 120}
_USUAL_REMEDY = f"If the error does not say what to do, {REPORT_IT}"
_REMEDIES = {
    "devices": "See that JAX_PLATFORMS, if it is set, names a platform that is here and installed, and that "
    "every process of the job has started.",
    "collective": machine.LINK_REMEDY,
}
_MOST_CHARACTERS = 500


@logging_left_alone()
def check(*, on_finding: Callable[[Finding], None] = lambda finding: None) -> Checkup:
    """Tests this machine, or all hosts of a job. A failure is in the result, and is not raised."""
    began, parts = time.monotonic(), _Parts(on_finding)
    parts.run("versions", machine.versions)
    parts.run("devices", machine.hardware)
    parts.run("collective", machine.collective, is_joint=True)
    _check_arithmetic(parts)
    with contextlib.ExitStack() as exits:
        _check_training(parts, exits)
    parts.gather()
    return Checkup(tuple(parts.findings), machine.settings(), time.monotonic() - began, parts.is_cut_short)


# These import as they run, because a library that fails to import is one of the faults to report.


def _check_arithmetic(parts: "_Parts") -> None:
    @functools.cache
    def comparison() -> Any:
        from egoaco_jax.checkup.arithmetic import Comparison

        return Comparison()

    for precision in PRECISIONS:
        parts.run(precision, functools.partial(lambda name: comparison().check(name), precision))


def _check_training(parts: "_Parts", exits: contextlib.ExitStack) -> None:
    @functools.cache
    def dataset() -> Any:
        from egoaco_jax.checkup.rehearsal import synthetic_dataset

        return synthetic_dataset(Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="egoaco-"))))

    def train() -> Finding:
        from egoaco_jax.checkup.rehearsal import rehearse

        return rehearse(dataset(), dataset().path.with_name("run"))

    def time_it() -> Finding:
        from egoaco_jax.checkup.speed import measure

        return measure(dataset())

    parts.run("training", train, is_joint=True)
    parts.run("speed", time_it, is_joint=True)


class _Parts:
    def __init__(self, on_finding: Callable[[Finding], None]) -> None:
        self.findings: list[Finding] = []
        self.is_cut_short = False
        self._on_finding, self._has_devices = on_finding, True

    def run(self, part: str, work: Callable[[], Finding], is_joint: bool = False) -> None:
        """All hosts take a joint part together, so after a crash in one they are out of step."""
        if not self._has_devices or (is_joint and self.is_cut_short):
            lack = "the other hosts" if self._has_devices else "devices that answer"
            return self._add(Finding(part, "skipped", f"It needs {lack}"))
        try:
            self._add(_within(_PATIENCE[part], work) if part in _PATIENCE else work())
        except _NoAnswer:
            self._has_devices, self.is_cut_short = False, True
            self._add(Finding(part, "failed", f"No answer in {_PATIENCE[part]} s", machine.LINK_REMEDY))
        except Exception as error:  # of any library
            self._has_devices = part != "devices"
            self.is_cut_short |= not self._has_devices or (is_joint and jax.process_count() > 1)
            self._add(
                Finding(part, "failed", "It stopped", _REMEDIES.get(part, _USUAL_REMEDY), cause=_cause(error))
            )

    def gather(self) -> None:
        if self.is_cut_short or jax.process_count() == 1:
            return
        try:
            self.findings = with_other_hosts(self.findings)
        except Exception as error:
            self.is_cut_short = True
            self._add(Finding("hosts", "failed", "One was lost", machine.LINK_REMEDY, cause=_cause(error)))

    def _add(self, finding: Finding) -> None:
        self.findings.append(finding)
        self._on_finding(finding)


class _NoAnswer(Exception):
    pass


def _within(seconds: float, work: Callable[[], Finding]) -> Finding:
    """A wait inside a driver cannot be interrupted, so it is left to a thread that the exit abandons."""
    result: concurrent.futures.Future[Finding] = concurrent.futures.Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not concurrent.futures.wait([result], seconds).done:
        raise _NoAnswer
    return result.result()


def _cause(error: Exception) -> str:
    words = " ".join(str(error).split())[:_MOST_CHARACTERS]
    if isinstance(error, UserError):
        return words
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(place.filename).name}, line {place.lineno}: {words}"
