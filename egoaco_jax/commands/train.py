"""`egoaco train`, which is also what `egoaco` does without a command."""

import argparse
import shlex
from pathlib import Path

from egoaco_jax import devices
from egoaco_jax.commands import arguments
from egoaco_jax.config import load_config
from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.process import tune_process
from egoaco_jax.training.run import run_config, train_and_evaluate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_config(parser, required=False)
    parser.add_argument(
        "--workdir",
        metavar="RUN",
        help="for checkpoints and logs (default: runs/ and the config's name). Alone, it resumes that run",
    )


def run(args: argparse.Namespace) -> None:
    if not args.config and not args.workdir:
        raise UserError("start a run with --config, or go on with one with --workdir")
    tune_process()
    config = load_config(args.config, args.set) if args.config else run_config(args.workdir, args.set)
    workdir = args.workdir or _default_workdir(args.config)
    result = train_and_evaluate(config, workdir)
    if devices.is_leader():
        suggestion = "evaluate {}" if result.held_out_split else "predict {} VIDEO"
        say(f"Trained. Next: egoaco {suggestion.format(shlex.quote(workdir))}")


def _default_workdir(config: str) -> str:
    return f"runs/{Path(config).stem if Path(config).is_file() else config.removesuffix('.py')}"
