"""`egoaco crossval`: trains with each part of the recordings held out, and prints the pooled metrics."""

import argparse

from egoaco_jax import devices
from egoaco_jax.commands import arguments
from egoaco_jax.config import load_config
from egoaco_jax.process import tune_process
from egoaco_jax.training.cross_validation import crossval


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser, required=True)
    parser.add_argument(
        "--workdir", required=True, metavar="DIR", help="for each fold's run. The same command resumes there"
    )
    parser.add_argument(
        "--folds", type=int, metavar="N", help="default: one for each recording, or 5 if there are over 10"
    )
    arguments.add_json_metrics(parser)


def run(args: argparse.Namespace) -> None:
    tune_process()
    result = crossval(load_config(args.config, args.set), args.workdir, args.folds)
    if devices.is_leader():
        arguments.print_evaluation(result, args.json)
