"""`egoaco crossval`: trains with each part of the recordings held out, and prints the pooled metrics."""

import argparse

from egoaco_jax import devices
from egoaco_jax.commands import arguments
from egoaco_jax.commands.evaluate import save_picture
from egoaco_jax.config import load_config
from egoaco_jax.console import say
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
    arguments.add_timeline_scoring(parser, "also score the timelines of the held-out videos")
    arguments.add_json_metrics(parser)


def run(args: argparse.Namespace) -> None:
    tune_process()
    config = load_config(args.config, args.set)
    result = crossval(config, args.workdir, args.folds, timeline=args.timeline, window=args.window)
    if not devices.is_leader():
        return
    arguments.print_evaluation(result, args.json)
    if result.timeline:
        for note in result.timeline.caveats() if args.json else ():
            say(note)
        say(f"Saved the timelines as {result.timeline.file}")
        save_picture(result.timeline, is_among_users_files=False)
