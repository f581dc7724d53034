"""`egoaco submit`: score files in, a challenge's zip out."""

import argparse

from egoaco_jax.console import say
from egoaco_jax.evaluation.submission import submit

_LEVELS = {
    "sls_pt": "pretraining: 1 is public images, 2 is public video",
    "sls_tl": "training labels: 3 is start and stop times",
    "sls_td": "training data: 2 is at most a quarter of train, 3 is all of it, 4 is train and validation",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scores",
        nargs="+",
        metavar="SCORES",
        help="one score file for each test split, or one file of timelines",
    )
    parser.add_argument("--out", required=True, help="the zip to write")
    parser.add_argument(
        "--actions", choices=["head", "product"], help="rank actions by the head (default) or by verb × noun"
    )
    parser.add_argument("--partial", action="store_true", help="allow missing clips; the server will not")
    levels = parser.add_argument_group("EPIC-KITCHENS-100's supervision levels (default: from the model)")
    for key, meaning in _LEVELS.items():
        levels.add_argument(f"--{key.replace('_', '-')}", type=int, choices=range(6), help=meaning)


def run(args: argparse.Namespace) -> None:
    levels = {key: getattr(args, key) for key in _LEVELS}
    say(str(submit(args.scores, args.out, args.actions, args.partial, **levels)))
    print(args.out)
