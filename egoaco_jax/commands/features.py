"""`egoaco features`: writes each clip's embedding for NumPy."""

import argparse

from egoaco_jax.commands import arguments
from egoaco_jax.inference.embeddings import CLIPS_FILE, EMBEDDINGS_FILE, features
from egoaco_jax.process import tune_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_precision(parser)
    arguments.add_split(parser, default="every clip")
    parser.add_argument("--out", required=True, metavar="DIR", help=f"for {EMBEDDINGS_FILE} and {CLIPS_FILE}")
    parser.add_argument("--overwrite", action="store_true", help="replace those two files in --out")


def run(args: argparse.Namespace) -> None:
    tune_process()
    print(features(args.model, args.out, args.data, args.split, args.overwrite, args.precision))
