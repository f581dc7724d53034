"""The last part of a run: a temporal head on the finished clip model's descriptors."""

import contextlib
import dataclasses
from collections.abc import Callable

import numpy as np
from etils import epath

from egoaco_jax import devices
from egoaco_jax.console import say
from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.stretches import Stretch
from egoaco_jax.description import Description
from egoaco_jax.store.descriptions import Damaged
from egoaco_jax.store.temporal_heads import read_head, write_head
from egoaco_jax.timelines.descriptors import Describer
from egoaco_jax.training.temporal_data import (
    StepLabels,
    action_lengths,
    has_boundaries,
    suited_settings,
    watched_steps,
)
from egoaco_jax.training.temporal_fit import fit
from egoaco_jax.weights import Weights

_STEPS_BETWEEN_SIGNS = 64  # of life, and looks at signals


def train_temporal_head(
    description: Description,
    weights: Weights,
    dataset: Dataset,
    run: epath.Path,
    on_progress: Callable[[], None],
) -> None:
    """Unless `run` has it already. Every host does the same work, so that none waits long for another."""
    config = description.config
    tell = say if devices.is_leader() else lambda _: None
    if not devices.on_any_host(devices.is_leader() and not _is_trained(run, description, weights)):
        return
    watched, describer = watched_steps(config, dataset), Describer(description, weights)
    if obstacle := _obstacle(describer, dataset, [each for each, _ in watched]):
        tell(f"No temporal head is trained, since {obstacle}. Timelines will use a sliding window.")
        return
    labels = StepLabels.of(watched, description.vocabulary)
    settings = suited_settings(config, action_lengths(config, dataset), describer.length)
    total, background = len(labels.classes), np.mean(labels.classes[:, 0] == 0)
    minutes = total * settings.step_seconds / 60
    tell(
        f"Temporal head: {minutes:,.1f} minutes of video, {background:.0%} of it background, "
        f"in steps of {settings.step_seconds:g} s."
    )
    if config.cached_views:
        wanted = [(each.frames, [describer.view(steps.indices)]) for each, steps in watched]
        describer.store.fill(lambda: wanted, on_progress)
    descriptors = np.empty((total, describer.length), np.float32)
    described = (x for each, steps in watched for x in describer.descriptors(each.frames, steps.indices))
    for step, descriptor in enumerate(described):
        descriptors[step] = descriptor
        if step % _STEPS_BETWEEN_SIGNS == 0:
            on_progress()
    head = fit(
        settings,
        description.vocabulary,
        descriptors,
        labels,
        config.timeline.updates,
        config.seed,
        on_progress,
    )
    if devices.is_leader():
        write_head(run, dataclasses.replace(description, temporal=settings), weights, head)


def _obstacle(describer: Describer, dataset: Dataset, stretches: list[Stretch]) -> str | None:
    if not dataset.has_background:
        return f"{dataset.path} has trimmed clips, or was prepared without background"
    if not has_boundaries(stretches):
        return "no watched time shows where an action begins or ends"
    return None if describer.length else "this model family has no descriptor for a single RGB frame"


def _is_trained(run: epath.Path, description: Description, weights: Weights) -> bool:
    with contextlib.suppress(Damaged):
        return read_head(run, description, weights)[0] is not None
    return False
