"""What a config will cost, before any data exists."""

import dataclasses
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from egoaco_jax.config import config_from_json, config_to_json
from egoaco_jax.config_checks import check_batch, check_config
from egoaco_jax.console import say
from egoaco_jax.data.dataset import open_dataset
from egoaco_jax.description import Description
from egoaco_jax.devices import AXIS, start_jax
from egoaco_jax.errors import UserError
from egoaco_jax.store.feature_shards import REMEDY, free_bytes, store_folder
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.training.cost import count_macs, view_macs
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.step import trace_step
from egoaco_jax.training.stored_views import stored_bytes, stores_features
from egoaco_jax.training.temporal_data import watched_steps
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import Weights

# Verbs, nouns and actions, then the clips of each training split.
OFFICIAL = {
    "epic55": ((125, 352, 2513), {"train": 28472, "baradel_train": 23191}),
    "epic100": ((97, 300, 3568), {"train": 67217, "train_and_validation": 76885}),
    "egtea": ((19, 53, 106), {"train1": 8299, "train2": 8299, "train3": 8300}),
}
_ASSUMED = ((10, 20, 50), 1000)


class StageCost(NamedTuple):
    name: str
    trainable: int
    steps: int
    flops: float  # for a clip
    device_bytes: int | None
    stored_bytes: int  # of features on disk, at most


@dataclasses.dataclass(frozen=True)
class Plan:
    description: Description
    parameters: Weights  # their shapes, by the paths that a stage's `trains` matches
    view_macs: int
    devices: int
    device_kind: str
    stages: tuple[StageCost, ...]
    timeline_bytes: int  # of the temporal head's features on disk, if there is a dataset to tell by

    def __str__(self) -> str:
        description = self.description
        stored = sum(stage.stored_bytes for stage in self.stages) + self.timeline_bytes
        lines = [
            f"{description}, {description.training_clips:,} training clips",
            f"{sum(x.size for x in self.parameters.values()):,} parameters",
            f"{self.view_macs / 1e9:,.1f} GMAC a view, {description.views.test_views} views a test clip",
            f"A batch of {description.config.batch_size} on {self.devices} × {self.device_kind}\n",
            f"{'Stage':<12}{'Trainable':>14}{'Steps':>10}{'GFLOP a clip':>15}{'GB a device':>14}",
        ]
        for name, trainable, steps, flops, needed, _ in self.stages:
            memory = "" if needed is None else f"{needed / 1e9:.2f}"
            lines.append(f"{name:<12}{trainable:>14,}{steps:>10,}{flops / 1e9:>15,.1f}{memory:>14}")
        if stored:
            folder = store_folder(description.config.run.feature_store)
            lines.append(f"\nStored features take up to {stored / 1e9:,.2f} GB of disk, in {folder}.")
            if stored > (free := free_bytes(folder)):
                lines.append(f"It has only {free / 1e9:,.2f} GB to spare. {REMEDY}.")
        return "\n".join(lines)


def plan(config: ConfigDict, devices: int | None = None, memory: bool = True) -> Plan:
    """For `devices` of this machine's kind. Measuring `memory` compiles each stage."""
    check_config(config)
    start_jax()
    count = jax.device_count() if devices is None else devices
    if count < 1:
        raise UserError("--devices must be at least 1")
    check_batch(config, count)
    timeline_steps = 0
    if config.data.dir:
        data = TrainingData(config, open_dataset(config.data.dir))
        description, validation_clips = data.description, len(data.validation_clips)
        if config.timeline.train and config.cached_views:
            timeline_steps = sum(len(steps.indices) for _, steps in watched_steps(config, data.dataset))
    else:
        description, validation_clips = describe_without_data(config), 0
    weights = description.abstract_weights()
    plans = plan_stages(description, weights)

    # Devices do equal work, so one device with its share of the batch stands for all.
    share = dataclasses.replace(description, config=config_from_json(config_to_json(config)))
    share.config.batch_size //= count
    one_device = Mesh(jax.local_devices()[:1], (AXIS,))
    costs = []
    for index, each in enumerate(plans):
        model = description.build_model(each.settings)
        if all(earlier.freezes_backbone for earlier in plans[: index + 1]) and not config.init_from:
            model = model.sharing_branches()
        traced = trace_step(share, each, one_device, model)
        stored = 0
        if stores_features(description, each):
            frozen = FrozenStages(description, model, weights, each.frozen_stages)
            stored = stored_bytes(description, each, frozen, validation_clips)
        costs.append(
            StageCost(
                each.settings.name,
                sum(weights[name].size for name in each.trainable),
                len(each.steps),
                2 * count_macs(traced) / share.config.batch_size,
                _peak_bytes(traced.lower().compile()) if memory else None,
                stored,
            )
        )
    parameters = {
        name.removeprefix("params/"): x for name, x in weights.items() if name.startswith("params/")
    }
    depth, kind = len(description.backbone.stages), jax.devices()[0].device_kind
    timeline_bytes = (
        timeline_steps and timeline_steps * FrozenStages(description, model, weights, depth).piece_bytes
    )
    return Plan(description, parameters, view_macs(description), count, kind, tuple(costs), timeline_bytes)


def describe_without_data(config: ConfigDict) -> Description:
    """With placeholder classes."""
    (verbs, nouns, actions), clips = _ASSUMED
    if config.data.name in OFFICIAL:
        (verbs, nouns, actions), splits = OFFICIAL[config.data.name]
        if config.data.train_split not in splits:
            raise UserError(f"--config.data.train_split: {config.data.name} trains on {', '.join(splits)}")
        clips = splits[config.data.train_split]
    elif config.data.synthetic_clips:
        clips = config.data.synthetic_clips
    else:
        say(f"Assuming {clips:,} clips. For your own counts, pass --config.data.dir=DATASET.")
    pairs = tuple((i % verbs, i % nouns) for i in range(actions))
    vocabulary = Vocabulary(tuple(map(str, range(verbs))), tuple(map(str, range(nouns))), pairs)
    return Description(config, vocabulary, training_clips=clips)


def _peak_bytes(compiled: Any) -> int:
    use = compiled.memory_analysis()
    return (
        use.argument_size_in_bytes
        + use.temp_size_in_bytes
        + use.output_size_in_bytes
        - use.alias_size_in_bytes
    )
