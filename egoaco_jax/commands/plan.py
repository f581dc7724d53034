"""`egoaco plan`: what a config will cost, before any data exists."""

import argparse
from typing import Any

import jax
from clu import parameter_overview
from jax.sharding import Mesh
from ml_collections import ConfigDict

from egoaco_jax import devices
from egoaco_jax.commands.train import add_config_arguments, config_from
from egoaco_jax.config_checks import check_batch
from egoaco_jax.console import say
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.training.cost import count_macs, view_macs
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.step import trace_step
from egoaco_jax.vocabulary import TASKS, Vocabulary

# Verbs, nouns and actions, then the clips of each training split.
OFFICIAL = {
    "epic55": ((125, 352, 2513), {"train": 28472, "baradel_train": 23191}),
    "epic100": ((97, 300, 3568), {"train": 67217, "train_and_validation": 76885}),
    "egtea": ((19, 53, 106), {"train1": 8299, "train2": 8299, "train3": 8300}),
}
_ASSUMED = ((10, 20, 50), 1000)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument("--devices", type=int, help="plan for this many devices of this machine's kind")
    parser.add_argument("--no-memory", action="store_true", help="skip the compilation that measures memory")
    parser.add_argument(
        "--weights", action="store_true", help="list every weight, as stages' `trains` names them"
    )


def describe_without_data(config: ConfigDict) -> tuple[Description, int]:
    """A description with placeholder classes, and the number of training clips."""
    (verbs, nouns, actions), clips = _ASSUMED
    if config.data.name in OFFICIAL:
        (verbs, nouns, actions), splits = OFFICIAL[config.data.name]
        if config.data.train_split not in splits:
            raise UserError(f"--config.data.train_split: {config.data.name} trains on {', '.join(splits)}")
        clips = splits[config.data.train_split]
    else:
        say(f"Assuming {clips:,} clips. For your own counts, pass --config.data.dir=DATASET.")
    pairs = tuple((i % verbs, i % nouns) for i in range(actions))
    vocabulary = Vocabulary(tuple(map(str, range(verbs))), tuple(map(str, range(nouns))), pairs)
    return Description(config, vocabulary), clips


def run(args: argparse.Namespace) -> None:
    config = config_from(args)
    devices.use_compilation_cache()
    count = args.devices or jax.device_count()
    if count < 1:
        raise UserError("--devices must be at least 1")
    check_batch(config, count)
    if config.data.dir:
        data = TrainingData(config)
        description, clips = data.description, len(data.clips)
    else:
        description, clips = describe_without_data(config)
    weights = description.abstract_weights()
    parameters = {
        name.removeprefix("params/"): x for name, x in weights.items() if name.startswith("params/")
    }
    if args.weights:
        print(parameter_overview.get_parameter_overview(parameters, include_stats=False))
    classes = ", ".join(f"{len(description.vocabulary.names(task)):,} {task}s" for task in TASKS)
    print(f"{config.model.family} on {config.model.backbone}: {classes}, {clips:,} training clips")
    print(f"{parameter_overview.count_parameters(parameters):,} parameters")
    print(
        f"{view_macs(description) / 1e9:,.1f} GMAC a view, {description.views.test_views} views a test clip"
    )
    print(f"A batch of {config.batch_size} on {count} × {jax.devices()[0].device_kind}\n")

    # Devices do equal work, so one device with its share of the batch stands for all.
    plans = plan_stages(config, weights, clips)
    config.batch_size //= count
    one_device = Mesh(jax.local_devices()[:1], (devices.AXIS,))
    print(f"{'Stage':<12}{'Trainable':>14}{'Steps':>10}{'GFLOP a clip':>15}{'GB a device':>14}")
    for plan in plans:
        shares_conv5 = plan is plans[0] and plan.freezes_backbone and not config.init_from
        traced = trace_step(Description(config, description.vocabulary), plan, one_device, shares_conv5)
        trainable = sum(weights[name].size for name in plan.trainable)
        gflop = 2 * count_macs(traced) / config.batch_size / 1e9
        memory = "" if args.no_memory else f"{_peak_bytes(traced.lower().compile()) / 1e9:.2f}"
        print(
            f"{plan.settings.name:<12}{trainable:>14,}{len(plan.steps):>10,}{gflop:>15,.1f}{memory:>14}",
            flush=True,
        )


def _peak_bytes(compiled: Any) -> int:
    use = compiled.memory_analysis()
    return (
        use.argument_size_in_bytes
        + use.temp_size_in_bytes
        + use.output_size_in_bytes
        - use.alias_size_in_bytes
    )
