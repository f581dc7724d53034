"""`egoaco explain`: attention pictures for a video, or a report on a split."""

import argparse
from pathlib import Path

from egoaco_jax.commands import arguments
from egoaco_jax.process import tune_process
from egoaco_jax.reports.explaining import explain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_precision(parser)
    parser.add_argument("video", nargs="?", type=Path, metavar="VIDEO", help="without it, report on a split")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    arguments.add_time_range(parser)
    parser.add_argument(
        "--font", type=Path, metavar="TTF", help="for names beyond Latin and Cyrillic letters"
    )
    arguments.add_split(parser)
    parser.add_argument("--mistakes", type=arguments.positive, default=8, help="clips to draw (default: 8)")


def run(args: argparse.Namespace) -> None:
    tune_process()
    clip, split = (args.video, args.start, args.stop), (args.data, args.split, args.mistakes)
    print(*explain(args.model, args.out, *clip, args.font, *split, args.precision).files, sep="\n")
