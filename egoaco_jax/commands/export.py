"""`egoaco export`: a run as a folder to share, without optimizer state, logs or local paths."""

import argparse

from egoaco_jax.commands import arguments
from egoaco_jax.files import absolute
from egoaco_jax.inference.export import model_card, stablehlo_program
from egoaco_jax.store import exports as storage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_export_folder(parser)
    parser.add_argument("--stablehlo", action="store_true", help="add a program that runs with JAX alone")


def run(args: argparse.Namespace) -> None:
    out = absolute(args.out)
    storage.check_destination(out, args.overwrite)
    description, weights = storage.read_model(args.model)
    program = stablehlo_program(description, weights) if args.stablehlo else None
    storage.write_export(out, description, weights, model_card(description, weights, args.stablehlo), program)
    print(args.out)
