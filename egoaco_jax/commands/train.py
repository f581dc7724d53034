"""`egoaco train`, which is also what `egoaco` does without a command."""

import argparse
import shlex
from pathlib import Path

from ml_collections import ConfigDict

from egoaco_jax import devices
from egoaco_jax.config import load_config
from egoaco_jax.config_checks import check_config
from egoaco_jax.console import say
from egoaco_jax.data.dataset import open_dataset
from egoaco_jax.evaluation.evaluate import held_out_split
from egoaco_jax.files import absolute


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", required=True, help="a file, or a shipped name such as epic55/egoaco_r2d34"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting; also written --config.KEY=VALUE",
    )


def config_from(args: argparse.Namespace) -> ConfigDict:
    config = load_config(args.config, args.set)
    check_config(config)
    return config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument(
        "--workdir", metavar="RUN", help="for checkpoints and logs (default: runs/ and the config's name)"
    )


def run(args: argparse.Namespace) -> None:
    from egoaco_jax.training.loop import train_and_evaluate

    config = config_from(args)
    name = Path(args.config).stem if Path(args.config).is_file() else args.config.removesuffix(".py")
    workdir = args.workdir or f"runs/{name}"
    if config.data.synthetic_clips and not config.data.dir:
        from egoaco_jax.data_prep import kitchen

        config.data.dir = str(
            kitchen.prepared(Path(absolute(workdir), "kitchen"), config.data.synthetic_clips)
        )
    train_and_evaluate(config, workdir)
    if devices.is_leader():
        suggestion = (
            "evaluate {}" if held_out_split(config, open_dataset(config.data.dir)) else "predict {} VIDEO"
        )
        say(f"Trained. Next: egoaco {suggestion.format(shlex.quote(workdir))}")
