"""What a stage's settings mean: which weights train, for which steps, and with what optimizer."""

import dataclasses
import math
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from egoaco_jax.backbones import LAYERS
from egoaco_jax.config import Stage, settings_from
from egoaco_jax.errors import UserError
from egoaco_jax.models.settings import FORMULATIONS

# It only sways a choice, so it has no gradient; and without one, PyTorch applies no decay either.
_NEVER_TRAINED = "/choice_coupling"


@dataclasses.dataclass(frozen=True)
class StagePlan:
    settings: Stage
    steps: range  # counted from the start of the run
    trainable: frozenset[str]
    schedule: optax.Schedule  # from the step within the stage
    optimizer: optax.GradientTransformation

    @property
    def freezes_backbone(self) -> bool:
        return self.frozen_layers == len(LAYERS)

    @property
    def frozen_layers(self) -> int:
        """How many of the backbones' first layers have nothing that trains."""
        trained = {name.split("/")[2] for name in self.trainable if not name.startswith("params/head/")}
        return next(
            (i for i, layer in enumerate(LAYERS) if any(t.startswith(layer) for t in trained)), len(LAYERS)
        )


def plan_stages(config: ConfigDict, weight_names: Iterable[str], clips: int) -> list[StagePlan]:
    parameters = [
        name for name in weight_names if name.startswith("params/") and not name.endswith(_NEVER_TRAINED)
    ]
    steps_per_epoch = clips / config.batch_size
    plans: list[StagePlan] = []
    for stage in (settings_from(section, Stage) for section in config.stages if section.epochs > 0):
        first = plans[-1].steps.stop if plans else 0
        steps = range(first, first + math.ceil(stage.epochs * clips / config.batch_size))
        schedule = _schedule(stage, config, steps_per_epoch, len(steps))
        optimizer = _optimizer(stage, schedule, FORMULATIONS[config.model.formulation].clip_norm)
        plans.append(StagePlan(stage, steps, _trainable(stage, parameters), schedule, optimizer))
    return plans


def _trainable(stage: Stage, parameters: list[str]) -> frozenset[str]:
    trainable = set()
    for pattern in stage.trains:
        matches = [name for name in parameters if fnmatchcase(f"{name}/", f"*/{pattern}/*")]
        if not matches:
            raise UserError(
                f"stage {stage.name} trains {pattern!r}, which matches no weight: see `egoaco plan --weights`"
            )
        trainable.update(matches)
    return frozenset(trainable)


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
