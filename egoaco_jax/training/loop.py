"""The one training loop: every stage of every model, from the first step or from a checkpoint."""

import contextlib
import functools
import signal
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from egoaco_jax import devices
from egoaco_jax.config_checks import check_batch, check_config
from egoaco_jax.console import progress, say
from egoaco_jax.data.pipeline import prefetched
from egoaco_jax.files import absolute
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.store.lock import exclusive
from egoaco_jax.store.runs import RunFolder
from egoaco_jax.training import guards
from egoaco_jax.training.initialise import initial_weights
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.logs import Logs
from egoaco_jax.training.reporting import Reporter
from egoaco_jax.training.stages import StagePlan, plan_stages
from egoaco_jax.training.state import LiveState, abstract_optimizer
from egoaco_jax.training.step import make_step
from egoaco_jax.vocabulary import TASKS
from egoaco_jax.weights import conv5_copies_are_equal


def train_and_evaluate(config: ConfigDict, workdir: epath.PathLike) -> dict[str, float]:
    """Trains in `workdir`, or resumes there. Returns the metrics of the last validation that it ran."""
    check_config(config)
    devices.use_compilation_cache()
    devices.reuse_freed_memory()
    with devices.named_failures(), contextlib.ExitStack() as exits:
        devices.join_cluster()
        check_batch(config, jax.device_count())
        return Trainer(config, absolute(workdir), exits).train()


class Trainer:
    def __init__(self, config: ConfigDict, workdir: epath.Path, exits: contextlib.ExitStack) -> None:
        self.config, self.mesh, self.data = config, devices.data_mesh(), TrainingData(config)
        self.description = self.data.description
        self.shapes = self.description.abstract_weights()
        self.plans = plan_stages(config, self.shapes, len(self.data.clips))
        self.metrics: dict[str, float] = {}

        self.folder = self.logs = first = None
        if devices.is_leader():
            workdir.mkdir(parents=True, exist_ok=True)
            exits.enter_context(exclusive(workdir))
            self.folder = RunFolder(workdir, self.description, exits)
            first = self.folder.resume()
            first = first or Checkpoint(
                0, self.data.with_feature_means(initial_weights(self.description)), {}
            )
            self.logs = exits.enter_context(contextlib.closing(Logs(workdir, first.step)))
        self.latest = self._on_every_host(first)
        self.saved_at = time.monotonic()
        self.signals = exits.enter_context(guards.stop_requests())
        self.beat = exits.enter_context(guards.watchdog(config.run.stall_minutes))

    def _on_every_host(self, first: Any) -> Checkpoint:
        step = int(devices.from_leader(first and np.int32(first.step), like=np.int32(0)))
        under_way = [plan for plan in self.plans if step in plan.steps[1:]]
        like = self.shapes, abstract_optimizer(under_way[0], self.shapes) if under_way else {}
        return Checkpoint(step, *devices.from_leader(first and (first.weights, first.optimizer), like))

    def train(self) -> dict[str, float]:
        if self.latest.step:
            self._say(f"Resuming after step {self.latest.step} of {self.plans[-1].steps.stop}.")
        for plan in self.plans:
            if self.latest.step < plan.steps.stop:
                self._train_stage(plan)
        return self.metrics

    def _train_stage(self, plan: StagePlan) -> None:
        name, weights, batch_size = plan.settings.name, self.latest.weights, self.config.batch_size
        self._say(
            f"Stage {self.plans.index(plan) + 1} of {len(self.plans)}, {name}: "
            f"{sum(weights[key].size for key in plan.trainable):,} weights, {len(plan.steps):,} steps."
        )
        shares_conv5 = plan.freezes_backbone and conv5_copies_are_equal(weights)
        batches, start = self.data.batches(self.plans, plan, weights, shares_conv5, self._between_batches)
        step_function = make_step(self.description, plan, self.mesh, shares_conv5, start)
        state = LiveState(self.latest, plan, self.mesh, step_function)

        load = functools.partial(batches, rows=devices.host_rows(batch_size))
        workers = 0 if start else self.config.run.workers  # cached features are already in this process
        done = (state.step - plan.steps.start) * batch_size
        with (
            prefetched(load, range(state.step, plan.steps.stop), workers) as loaded,
            progress(
                name, len(plan.steps) * batch_size, "clips", initial=done, disable=not self.folder
            ) as bar,
        ):
            reporter = Reporter(plan, self.data, bar, self.logs)
            while state.step < plan.steps.stop:
                self._take_step(state, loaded, reporter)

    def _take_step(self, state: LiveState, loaded: Iterator[Any], reporter: Reporter) -> None:
        try:
            with reporter.waiting_for_input():
                batch = devices.shard(next(loaded), self.mesh)
        except Exception:
            self._save(state, reporter)  # the steps before a bad record or a dead worker are sound
            raise
        reporter.expect(state.step + 1, state.advance(batch, request_stop=bool(self.signals)))
        reporter.catch_up(leave=1)  # a step behind, so that the next batch transfers while the device works
        self.beat()

        ended = state.step == state.plan.steps.stop
        stopping = state.hosts_agree_to_stop() or self._may_stop_alone()
        if self.data.validation and (ended or self._validation_is_due(state)):
            self._validate(state, reporter)
        if ended or stopping or time.monotonic() - self.saved_at >= 60 * self.config.run.checkpoint_minutes:
            self._save(state, reporter)
        if stopping:
            self._stop()
        if self.folder:
            self.folder.checkpoints.check()

    def _validation_is_due(self, state: LiveState) -> bool:
        interval = self.config.run.validate_every_epochs * self.data.steps_per_epoch
        taken = state.step - state.plan.steps.start
        return interval > 0 and taken // interval > (taken - 1) // interval

    def _validate(self, state: LiveState, reporter: Reporter) -> None:
        reporter.catch_up()
        self.metrics = self.data.validate(state.weights, self.beat)
        top1 = {task: self.metrics[f"{task}_top1"] for task in TASKS}
        self._say(f"Validation at step {state.step}: " + ", ".join(f"{t} {v:.1f}%" for t, v in top1.items()))
        if self.folder and self.logs:
            self.logs.write(state.step, state.plan.settings.name, "validation", self.metrics)
            self.folder.offer_best(state.checkpoint(), score=top1["action"])

    def _save(self, state: LiveState, reporter: Reporter) -> None:
        reporter.catch_up()
        if state.step == self.latest.step:
            return
        self.latest, self.saved_at = state.checkpoint(), time.monotonic()
        if self.folder and self.logs:
            self.logs.flush()
            self.folder.checkpoints.save(self.latest)

    def _between_batches(self) -> None:
        self.beat()
        if self._may_stop_alone():
            self._stop()

    def _may_stop_alone(self) -> bool:
        return bool(self.signals) and jax.process_count() == 1

    def _stop(self) -> None:
        self._say(f"Stopped after step {self.latest.step}. Run the same command to go on.")
        raise guards.Stopped(self.signals[0] if self.signals else signal.SIGTERM)

    def _say(self, message: str) -> None:
        if self.folder:
            say(message)
