"""Refuses a config that cannot work, before anything is downloaded, compiled or written."""

from collections.abc import Collection

from ml_collections import ConfigDict

from egoaco_jax.backbones import BACKBONES
from egoaco_jax.config import head_settings
from egoaco_jax.errors import UserError
from egoaco_jax.models import FAMILIES
from egoaco_jax.models.settings import FORMULATIONS
from egoaco_jax.precision import PRECISIONS
from egoaco_jax.vocabulary import PAIR_TASKS

_DESCRIPTORS = ("object", "context", "none")
_CHOICES: dict[str, Collection[str]] = {
    "model.formulation": FORMULATIONS,
    "model.object_descriptor": _DESCRIPTORS,
    "model.context_descriptor": _DESCRIPTORS,
    "run.dtype": PRECISIONS,
}
_RANGES = {
    "seed": (0, 2**31 - 1),
    "batch_size": (1, 65536),
    "learning_rate_scale": (1e-9, 1e9),
    "warmup_epochs": (0, 1e6),
    "cached_views": (0, 1000),
    "model.memory_planes": (1, 16384),
    "model.memory_entries": (1, 1e6),
    "model.dictionary_size": (0, 1e6),
    "model.grid_pooling": (1, 4096),
    "model.dropout": (0, 0.99),
    "data.frames": (1, 1024),
    "data.size": (16, 4096),
    "data.test_scale": (0.05, 1),
    "data.flow_stack": (1, 64),
    "timeline.planes": (1, 4096),
    "timeline.members": (1, 64),
    "timeline.updates": (0, 1e7),
    "run.micro_batches": (1, 65536),
    "run.workers": (-1, 1024),
    "run.checkpoint_minutes": (0, 1e6),
    "run.validate_every_epochs": (0, 1e6),
    "run.log_every_steps": (1, 1e9),
    "run.stall_minutes": (1e-3, 1e6),
}


def check_config(config: ConfigDict) -> None:
    family, backbone = FAMILIES[config.model.family], BACKBONES[config.model.backbone]
    _check_choice("model.pooling", config.model.pooling, family.poolings)
    for key, choices in _CHOICES.items():
        _check_choice(key, config[key], choices)
    for key, limits in _RANGES.items():
        _check_range(key, config[key], *limits)
    for key, low in (("data.train_scales", 0.05), ("data.test_offsets", 0)):
        _require(bool(config[key]), key, "needs at least one value")
        for value in config[key]:
            _check_range(key, value, low, 1)
    for key in ("model.mean", "model.std"):
        _require(len(config[key]) in (0, 3), key, "needs three values, on the 0–255 scale")
    _require(all(config.model.std), "model.std", "must not be zero")
    is_flat = backbone.snippet == 1
    needs_flat = family.gate or "flow" in family.branches(head_settings(config, {}))
    _require(
        is_flat or not needs_flat,
        "model.family",
        f"needs a 2D backbone, not one that reads snippets of {backbone.snippet} frames",
    )
    if config.timeline.step_seconds:
        _check_range("timeline.step_seconds", config.timeline.step_seconds, 0.01, 60)

    _require(any(stage.epochs > 0 for stage in config.stages), "stages", "needs a stage with some epochs")
    for i, stage in enumerate(config.stages):
        _check_choice(f"stages.{i}.optimizer", stage.optimizer, ("sgd", "adam"))
        _check_choice(f"stages.{i}.schedule", stage.schedule, ("cosine", "step", "exponential"))
        _check_range(f"stages.{i}.epochs", stage.epochs, 0, 1e6)
        _check_range(f"stages.{i}.learning_rate", stage.learning_rate, 0, 1e30)
        _require(bool(stage.losses and stage.trains), f"stages.{i}", "needs `losses` and `trains`")
        unknown = ", ".join(set(stage.model) - vars(family.settings).keys())
        _require(not unknown, f"stages.{i}.model", f"has {unknown}, which is no setting of the head")
        for loss in stage.losses:
            _check_choice(f"stages.{i}.losses", loss, PAIR_TASKS)


def check_batch(config: ConfigDict, devices: int) -> None:
    parts = devices * config.run.micro_batches
    _require(
        config.batch_size % parts == 0,
        "batch_size",
        f"is {config.batch_size}, which does not divide among {devices} devices × "
        f"{config.run.micro_batches} micro-batches: use a multiple of {parts}",
    )


def _check_choice(key: str, value: str, choices: Collection[str]) -> None:
    _require(value in choices, key, f"is {value!r}: choose from {', '.join(choices)}")


def _check_range(key: str, value: float, low: float, high: float) -> None:
    _require(
        isinstance(value, int | float) and low <= value <= high, key, f"is {value}: use {low:g} to {high:g}"
    )


def _require(holds: bool, key: str, complaint: str) -> None:
    if not holds:
        raise UserError(f"--config.{key} {complaint}")
