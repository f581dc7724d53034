"""The one training loop: every stage of every model, from the first step or from a checkpoint."""

import contextlib
import dataclasses
import functools
import signal
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from etils import epath

from egoaco_jax import devices
from egoaco_jax.console import progress, say
from egoaco_jax.data.pipeline import prefetched
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.store.features import StoredFeatures
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.store.run_folder import RunFolder
from egoaco_jax.training import guards
from egoaco_jax.training.initialise import initial_weights
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.logs import Logs
from egoaco_jax.training.reporting import Reporter
from egoaco_jax.training.resuming import check_resumable
from egoaco_jax.training.stages import StagePlan, plan_stages
from egoaco_jax.training.state import LiveState, abstract_optimizer
from egoaco_jax.training.step import make_step
from egoaco_jax.training.temporal import train_temporal_head
from egoaco_jax.training.validation import Validator, in_a_line
from egoaco_jax.weights import Weights


class Trainer:
    def __init__(self, data: TrainingData, workdir: epath.Path, exits: contextlib.ExitStack) -> None:
        self.data, self.config, self.description = data, data.config, data.description
        self.workdir = workdir
        self.mesh, self.shapes = devices.data_mesh(), self.description.abstract_weights()
        self.plans = plan_stages(self.description, self.shapes)
        self.validation: Evaluation | None = None
        self.features: StoredFeatures | None = None  # those of the stage under way
        self.integers = IntegerStages()  # its frozen layers, if they run in int8 and are not stored

        self.folder = self.logs = first = None
        if devices.is_leader():
            self.folder = RunFolder(workdir, exits)
            first = self._first_checkpoint(self.folder, workdir)
            self.logs = exits.enter_context(
                contextlib.closing(Logs(workdir, first.step, self.folder.uploads))
            )
        self.latest = self._on_every_host(first)
        self.validator = Validator(self.description, data, data.validation) if data.validation else None
        self.saved_at = time.monotonic()
        self.signals = exits.enter_context(guards.stop_requests())
        self.beat = exits.enter_context(guards.watchdog(self.config.run.stall_minutes))

    def _first_checkpoint(self, folder: RunFolder, workdir: epath.Path) -> Checkpoint:
        """Also adds to the description the footage that these weights have seen."""
        earlier, checkpoint = folder.earlier_run()
        if earlier:
            check_resumable(workdir, earlier, self.description, self.shapes)
        if checkpoint:
            seen = earlier.seen if earlier else self.description.seen
        else:
            weights, inherited = initial_weights(self.description)
            seen = inherited | self.description.footage_trained_on(self.data.dataset)
        self.description = dataclasses.replace(self.description, seen=seen).informed_by(self.data.dataset)
        folder.describe(self.description, checkpoint)
        return checkpoint or Checkpoint(0, self.data.with_feature_means(weights), {})

    def _on_every_host(self, first: Any) -> Checkpoint:
        step = int(devices.from_leader(first and np.int32(first.step), like=np.int32(0)))
        under_way = [plan for plan in self.plans if step in plan.steps[1:]]
        like = self.shapes, abstract_optimizer(under_way[0], self.shapes) if under_way else {}
        return Checkpoint(step, *devices.from_leader(first and (first.weights, first.optimizer), like))

    def train(self) -> Evaluation | None:
        """Returns the last validation."""
        first = self.latest.step
        if first:
            self._say(f"Resuming after step {first} of {self.description.steps}.")
        for plan in self.plans:
            steps = range(max(first, plan.steps.start), plan.steps.stop)
            # A checkpoint is saved before its validation, which may have been cut short.
            validates = first - 1 in plan.steps and self._validation_is_due(plan, first)
            if steps:
                self._announce(plan)
            if steps or validates:
                self.features = self.data.stored_features(
                    plan, self.latest.weights, steps, self._between_batches, self._is_stopping
                )
                self.integers = self.data.integer_stages(plan, self.latest.weights)
            if validates:
                self._validate(plan, self.latest.weights)
            if steps:
                self._train_stage(plan)
        return self.validation

    def train_temporal_head(self) -> None:
        if self.folder:
            self.folder.checkpoints.wait()  # The head can be trained again, so the clip model comes first.
        weights, dataset = self.latest.weights, self.data.dataset
        train_temporal_head(self.description, weights, dataset, self.workdir, self._between_batches)

    def _announce(self, plan: StagePlan) -> None:
        self._say(
            f"Stage {self.plans.index(plan) + 1} of {len(self.plans)}, {plan.settings.name}: "
            f"{sum(self.shapes[key].size for key in plan.trainable):,} weights, {len(plan.steps):,} steps."
        )

    def _train_stage(self, plan: StagePlan) -> None:
        name, batch_size = plan.settings.name, self.config.batch_size
        model = self.data.stage_model(plan, self.latest.weights)
        batches, start = self.data.batches(plan, self.features), (self.features or self.integers).depth
        state = LiveState(
            self.latest, plan, self.mesh, make_step(self.description, plan, self.mesh, model, start)
        )

        load = functools.partial(batches, rows=devices.host_rows(batch_size))
        workers = 0 if self.features else self.config.run.workers  # stored features need no decoding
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
                batch = next(loaded)
            batch = devices.shard(batch | {"inputs": self.integers(batch["inputs"])}, self.mesh)
        except Exception:
            self._save(state, reporter)  # the steps before a bad record or a dead worker are sound
            raise
        reporter.expect(state.step + 1, state.advance(batch, request_stop=bool(self.signals)))
        reporter.catch_up(leave=1)  # a step behind, so that the next batch transfers while the device works
        self.beat()

        stopping = state.hosts_agree_to_stop() or (bool(self.signals) and jax.process_count() == 1)
        validating = self._validation_is_due(state.plan, state.step)
        is_time = time.monotonic() - self.saved_at >= 60 * self.config.run.checkpoint_minutes
        if stopping or validating or is_time or state.step == state.plan.steps.stop:
            self._save(state, reporter)
        if stopping:
            self._stop()
        if validating:
            self._validate(state.plan, state.weights)
        if self.folder:
            self.folder.checkpoints.check()

    def _validation_is_due(self, plan: StagePlan, step: int) -> bool:
        interval = self.config.run.validate_every_epochs * self.data.steps_per_epoch
        taken = step - plan.steps.start
        is_periodic = interval > 0 and taken // interval > (taken - 1) // interval
        return self.validator is not None and (is_periodic or step == plan.steps.stop)

    def _validate(self, plan: StagePlan, weights: Weights) -> None:
        """`weights` are those of the latest checkpoint, perhaps already on the devices."""
        assert self.validator
        if self.folder:
            self.folder.checkpoints.wait()  # validation can run out of memory, which ends the process
        result = self.validator(
            plan, self.latest.step, weights, self.features, self.integers, self._between_batches
        )
        self.validation = result
        if self.folder and self.logs:
            say(in_a_line(result, plan.settings.tasks(self.description.vocabulary.tasks)))
            numbers = {key: x for key, x in result.to_json().items() if isinstance(x, int | float)}
            self.logs.write(self.latest.step, plan.settings.name, "validation", numbers)
            if not result.is_training_accuracy:
                self.folder.offer_best(self.latest, score=result.metrics["action_top1"])

    def _save(self, state: LiveState, reporter: Reporter) -> None:
        reporter.catch_up()
        if state.step == self.latest.step:
            return
        self.latest, self.saved_at = state.checkpoint(), time.monotonic()
        if self.folder and self.logs:
            self.logs.flush()
            self.folder.save(self.latest)

    def _between_batches(self) -> None:
        """For work between steps, when all of those are saved."""
        self.beat()
        if devices.on_any_host(bool(self.signals)):
            self._stop()

    def _is_stopping(self) -> bool:
        """For long work in a loader's thread, which the other hosts take no part in."""
        self.beat()
        return bool(self.signals)

    def _stop(self) -> None:
        self._say(f"Stopped after step {self.latest.step}. Run the same command to go on.")
        raise guards.Stopped(self.signals[0] if self.signals else signal.SIGTERM)

    def _say(self, message: str) -> None:
        if self.folder:
            say(message)
