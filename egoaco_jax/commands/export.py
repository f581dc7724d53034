"""`egoaco export`: a run as a folder to share, without optimizer state, logs or local paths."""

import argparse

from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.inference.exporting import export
from egoaco_jax.process import tune_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_export_folder(parser)
    parser.add_argument("--stablehlo", action="store_true", help="add a program that runs with JAX alone")
    parser.add_argument("--onnx", action="store_true", help="add model.onnx")
    parser.add_argument(
        "--int8", action="store_true", help="quantise model.onnx, and measure it on --split of --data"
    )
    arguments.add_split(parser)


def run(args: argparse.Namespace) -> None:
    tune_process()
    result = export(
        args.model, args.out, args.stablehlo, args.overwrite, args.onnx, args.int8, args.data, args.split
    )
    say(str(result))
    if result.int8:
        print(result.int8)
    print(args.out)
