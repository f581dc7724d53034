"""`egoaco export`: a run as a folder to share, without optimizer state, logs or local paths."""

import argparse

from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.process import tune_process
from egoaco_jax.store.exporting import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_export_folder(parser)
    parser.add_argument("--stablehlo", action="store_true", help="add a program that runs with JAX alone")


def run(args: argparse.Namespace) -> None:
    tune_process()
    say(str(export(args.model, args.out, args.stablehlo, args.overwrite)))
    print(args.out)
