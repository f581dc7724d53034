"""Says what a run trains on, reports its steps in a bar and a log, and stops it if it diverges."""

import collections
import contextlib
import time
from collections.abc import Iterator

import jax
import numpy as np
from tqdm import tqdm

from egoaco_jax import devices
from egoaco_jax.cluster import hardware_in_words
from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.precision import arithmetic
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.logs import Logs
from egoaco_jax.training.stages import StagePlan
from egoaco_jax.training.state import DIVERGENCE_ADVICE
from egoaco_jax.training.step import Averages, StepReport

_MOST_CLIPS_NAMED = 8


def announce_hardware(precision: str) -> None:
    """Every process must call it."""
    hardware = hardware_in_words()
    if devices.is_leader():
        say(f"Training on {hardware}, in {arithmetic(precision)}.")


class Reporter:
    """Reads one stage's reports as the device finishes them, and averages them between log lines."""

    def __init__(self, plan: StagePlan, data: TrainingData, bar: tqdm, logs: Logs | None) -> None:
        self._plan, self._data, self._bar, self._logs = plan, data, bar, logs
        self._expected: collections.deque[tuple[int, StepReport]] = collections.deque()
        self._start_line()

    def _start_line(self) -> None:
        self._averages: Averages = {}
        self._since, self._seconds_waited = time.perf_counter(), 0.0

    @contextlib.contextmanager
    def waiting_for_input(self) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self._seconds_waited += time.perf_counter() - began

    def expect(self, step: int, report: StepReport) -> None:
        self._expected.append((step, report))

    def catch_up(self, leave: int = 0) -> None:
        """Waits for all steps but the last `leave`."""
        while len(self._expected) > leave:
            self._read(*jax.device_get(self._expected.popleft()))

    def _read(self, step: int, report: StepReport) -> None:
        if not np.isfinite([report.averages["loss"].total, report.gradient_norm]).all():
            raise self._diagnosis(step, report)
        for name, average in report.averages.items():
            self._averages[name] = self._averages[name].merge(average) if name in self._averages else average
        self._bar.update(int(report.averages["loss"].count))
        if step % self._data.config.run.log_every_steps == 0 or step == self._plan.steps.stop:
            self._log(int(step), report)

    def _log(self, step: int, report: StepReport) -> None:
        seconds = time.perf_counter() - self._since
        values = _means(self._averages) | {
            "epoch": (step - self._plan.steps.start) / self._data.steps_per_epoch,
            "learning_rate": float(report.learning_rate),
            "gradient_norm": float(report.gradient_norm),
            "clips_per_second": int(self._averages["loss"].count) / seconds,
            "input_wait": self._seconds_waited / seconds,
        }
        self._bar.set_postfix_str(f"epoch {values['epoch']:.1f}, loss {values['loss']:.3f}", refresh=False)
        if self._logs:
            self._logs.write(step, self._plan.settings.name, "train", values)
        self._start_line()

    def _diagnosis(self, step: int, report: StepReport) -> UserError:
        losses = ", ".join(
            f"{name} {value:.4g}" for name, value in _means(report.averages).items() if "_loss" in name
        )
        clips = self._data.clip_ids(int(step) - 1)
        named = ", ".join(clips[:_MOST_CLIPS_NAMED]) + ("…" if len(clips) > _MOST_CLIPS_NAMED else "")
        return UserError(
            f"the loss or its gradient is not finite at step {step}, in stage {self._plan.settings.name}: "
            f"{losses}, gradient norm {report.gradient_norm:.4g}, learning rate {report.learning_rate:.4g}, "
            f"clips {named}. {DIVERGENCE_ADVICE}"
        )


def _means(averages: Averages) -> dict[str, float]:
    return {name: float(average.compute()) for name, average in averages.items()}
