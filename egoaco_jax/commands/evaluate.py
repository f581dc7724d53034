"""`egoaco evaluate`: prints a model's metrics on a split, and saves its scores."""

import argparse

from egoaco_jax import devices
from egoaco_jax.commands import arguments
from egoaco_jax.evaluation.evaluate import evaluate
from egoaco_jax.process import tune_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_split(parser)
    parser.add_argument(
        "--out", metavar="SCORES", help="default: RUN/scores/SPLIT.npz, or EXPORT-scores/SPLIT.npz"
    )
    arguments.add_json_metrics(parser)


def run(args: argparse.Namespace) -> None:
    tune_process()
    evaluation = evaluate(args.model, args.data, args.split, args.out)
    if devices.is_leader():
        arguments.print_evaluation(evaluation, args.json)
