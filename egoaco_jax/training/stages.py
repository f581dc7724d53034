"""What a stage's settings mean: which weights train, for which steps, and with what optimizer."""

import dataclasses
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any

import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from egoaco_jax.backbones import Backbone
from egoaco_jax.config import Stage, stage_steps
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.models import Recognizer
from egoaco_jax.models.settings import FORMULATIONS

# It only sways a choice, so it has no gradient; and without one, PyTorch applies no decay either.
_NEVER_TRAINED = "/choice_coupling"
_HINT = "see `egoaco plan --weights`"
_ALIASES: dict[str, Callable[[Backbone], Iterable[str]]] = {
    "@branches": lambda backbone: tuple(backbone.stages)[len(backbone.trunk) :],
    "@trunk_top": lambda backbone: backbone.trunk[-1:],
}


@dataclasses.dataclass(frozen=True)
class StagePlan:
    settings: Stage
    steps: range  # counted from the start of the run
    trainable: frozenset[str]
    schedule: optax.Schedule  # from the step within the stage
    optimizer: optax.GradientTransformation
    frozen_stages: int  # how many of the backbone's first stages have nothing that trains
    freezes_backbone: bool
    seed: int


def plan_stages(description: Description, weight_names: Collection[str]) -> list[StagePlan]:
    config, clips, model = description.config, description.training_clips, description.build_model()
    order = list(description.backbone.stages)
    plans = []
    for stage, steps in stage_steps(config, clips):
        for pattern in stage.trains:
            if pattern not in _ALIASES and not trainable_weights(model, [pattern], weight_names):
                raise UserError(f"stage {stage.name} trains {pattern!r}, which matches no weight: {_HINT}")
        if not (trainable := trainable_weights(model, stage.trains, weight_names)):
            raise UserError(f"stage {stage.name} trains no weight of this model: {_HINT}")
        schedule = _schedule(stage, config, clips / config.batch_size, len(steps))
        optimizer = _optimizer(stage, schedule, FORMULATIONS[config.model.formulation].clip_norm)
        trained = [order.index(place.stage) for place in map(model.locate, trainable) if place]
        frozen = min(trained, default=len(order))
        plans.append(
            StagePlan(stage, steps, trainable, schedule, optimizer, frozen, not trained, config.seed)
        )
    return plans


def trainable_weights(model: Recognizer, patterns: Iterable[str], names: Iterable[str]) -> frozenset[str]:
    globs = [f"*/{glob}/*" for pattern in patterns for glob in _without_alias(pattern, model)]
    parameters = (name for name in names if name.startswith("params/") and not name.endswith(_NEVER_TRAINED))
    return frozenset(name for name in parameters if any(fnmatchcase(f"{name}/", glob) for glob in globs))


def _without_alias(pattern: str, model: Recognizer) -> list[str]:
    if pattern not in _ALIASES:
        return [pattern]
    return [
        f"{stream}/{module}"
        for stream, encoder in model.encoders.items()
        for stage in _ALIASES[pattern](encoder.backbone)
        for module in encoder.module_names(stage)
    ]


def _schedule(stage: Stage, config: ConfigDict, steps_per_epoch: float, steps: int) -> optax.Schedule:
    rate = stage.learning_rate * config.learning_rate_scale
    warmup = max(1.0, config.warmup_epochs * steps_per_epoch)

    def schedule(step: Any) -> Any:
        epoch = step / steps_per_epoch
        decays = {
            "cosine": optax.cosine_decay_schedule(1.0, steps)(step),
            "step": stage.decay ** jnp.sum(epoch >= jnp.array(stage.milestones)),
            "exponential": stage.decay ** jnp.floor(epoch),
        }
        return rate * decays[stage.schedule] * jnp.minimum(1, (step + 1) / warmup)

    return schedule


def _optimizer(
    stage: Stage, schedule: optax.Schedule, clip_norm: float | None
) -> optax.GradientTransformation:
    """As in PyTorch, weight decay joins the gradient before momentum or Adam's moments."""
    return optax.chain(
        optax.clip_by_global_norm(clip_norm) if clip_norm else optax.identity(),
        optax.add_decayed_weights(stage.weight_decay),
        optax.sgd(schedule, stage.momentum)
        if stage.optimizer == "sgd"
        else optax.adam(schedule, stage.momentum),
    )
