"""`egoaco review`: a page in which to watch a model's timelines and correct them."""

import argparse
from pathlib import Path

from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.process import tune_process
from egoaco_jax.reports.review.reviewing import review


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_precision(parser)
    parser.add_argument(
        "videos", nargs="+", type=Path, metavar="VIDEO", help="video files, or folders of them"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder, or an earlier review's")
    parser.add_argument("--data", metavar="DATASET", help="for true labels (default: the model's dataset)")


def run(args: argparse.Namespace) -> None:
    tune_process()
    page, drafted, failed = review(args.model, args.videos, args.out, args.data, args.precision)
    if page:
        say(f"New drafts: {len(drafted)}. Open this page in a browser, or reload it:")
        print(page)
    if failed:
        raise UserError(f"these videos failed: {', '.join(map(str, failed))}")
