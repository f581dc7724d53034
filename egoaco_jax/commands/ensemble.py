"""`egoaco ensemble`: the weighted mean of several score files, and its metrics."""

import argparse

from egoaco_jax.commands.arguments import print_evaluation
from egoaco_jax.evaluation.ensemble import ensemble


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scores", nargs="+", metavar="SCORES", help="files written by `egoaco evaluate`")
    parser.add_argument("--out", required=True, help="the score file to write")
    parser.add_argument(
        "--weights", action="extend", nargs="+", type=float, metavar="W", help="one a file (default: equal)"
    )
    parser.add_argument(
        "--data", metavar="DATASET", help="judge by this dataset's labels, not the files' own"
    )
    parser.add_argument("--json", action="store_true", help="print the metrics as one JSON object")


def run(args: argparse.Namespace) -> None:
    print_evaluation(ensemble(args.scores, args.out, args.weights, args.data), args.json)
