"""`egoaco plan`: what a config will cost, before any data exists."""

import argparse

from clu import parameter_overview

from egoaco_jax.commands import arguments
from egoaco_jax.config import load_config
from egoaco_jax.process import tune_process
from egoaco_jax.training.planning import plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser, required=True)
    parser.add_argument("--devices", type=int, help="plan for this many devices of this machine's kind")
    parser.add_argument("--no-memory", action="store_true", help="skip the compilation that measures memory")
    parser.add_argument(
        "--weights", action="store_true", help="list every weight, as stages' `trains` names them"
    )


def run(args: argparse.Namespace) -> None:
    tune_process()
    result = plan(load_config(args.config, args.set), args.devices, memory=not args.no_memory)
    if args.weights:
        print(parameter_overview.get_parameter_overview(result.parameters, include_stats=False))
    print(result)
