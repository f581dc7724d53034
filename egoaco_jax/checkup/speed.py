"""Times the paper's EgoACO in its first stage, where the step is quickest, against the loader."""

import functools
import itertools
import math
import time
from collections.abc import Callable
from typing import Any

import jax

from egoaco_jax import devices
from egoaco_jax.checkup.findings import Finding
from egoaco_jax.checkup.specimens import random_weights
from egoaco_jax.config import default_config
from egoaco_jax.cores import usable_cores
from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.pipeline import prefetched
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.stages import StagePlan, plan_stages
from egoaco_jax.training.state import LiveState
from egoaco_jax.training.step import make_step

# A device's clips, and the steps timed. Every host must take as many, so a clock cannot decide.
_ON_A_CPU, _ON_AN_ACCELERATOR = (1, 1), (4, 30)
_LOADER_SECONDS = 1.0


def measure(dataset: Dataset) -> Finding:
    """In clips a second for the whole job, if the other hosts load as fast as this one."""
    clips, steps = _ON_A_CPU if jax.default_backend() == "cpu" else _ON_AN_ACCELERATOR
    config = default_config()
    config.batch_size = clips * jax.device_count()
    data = TrainingData(config, dataset)
    shapes = data.description.abstract_weights()
    plan = plan_stages(data.description, shapes)[0]
    load = functools.partial(data.batches(plan, None), rows=devices.host_rows(config.batch_size))

    step = config.batch_size * _steps_a_second(data, plan, shapes, load(0), steps)
    loader = config.batch_size * _batches_a_second(load, config.run.workers)
    summary = (
        f"EgoACO R2D-34 in stage 1, with a batch of {config.batch_size}: "
        f"the step takes {_rounded(step)} clips a second, and the loader gives {_rounded(loader)}"
    )
    figures = {
        "batch_size": config.batch_size,
        "step_clips_per_second": step,
        "loader_clips_per_second": loader,
    }
    if loader >= step:
        return Finding("speed", "ok", summary, figures=figures)
    cores = usable_cores()
    remedy = (
        f"The devices will wait for the loader. Give each process about {math.ceil(cores * step / loader)} "
        f"cores, where it has {cores}, or store the frozen layers' output with --config.cached_views."
    )
    return Finding("speed", "warning", summary, remedy, figures)


def _steps_a_second(data: TrainingData, plan: StagePlan, shapes: Any, batch: Any, steps: int) -> float:
    """With the batch's way to the devices, as in the loop."""
    mesh, model = devices.data_mesh(), data.description.build_model(plan.settings).sharing_branches()
    step = make_step(data.description, plan, mesh, model)
    state = LiveState(Checkpoint(0, random_weights(shapes), {}), plan, mesh, step)
    jax.block_until_ready(state.advance(devices.shard(batch, mesh)))  # It compiles.
    began = time.perf_counter()
    jax.block_until_ready([state.advance(devices.shard(batch, mesh)) for _ in range(steps)])
    return steps / (time.perf_counter() - began)


def _batches_a_second(load: Callable[[int], Any], workers: int) -> float:
    with prefetched(load, range(1 << 20), workers) as loaded:
        # These were loaded while the workers started.
        for _ in itertools.islice(loaded, 3 * usable_cores()):
            pass
        began, batches = time.perf_counter(), 0
        while (seconds := time.perf_counter() - began) < _LOADER_SECONDS or batches < usable_cores():
            next(loaded)
            batches += 1
    return batches / seconds


def _rounded(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
