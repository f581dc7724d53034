"""`egoaco inspect`: shows a dataset's splits, classes and lengths, draws some clips, and verifies it."""

import argparse

from egoaco_jax.reports.survey import inspect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="the --out folder of `egoaco prepare`")
    parser.add_argument("--split", help="show only this split")
    parser.add_argument("--verify", action="store_true", help="read and decode every record")
    parser.add_argument("--sheet", help="the picture to write (default: DATASET/contact-sheet.jpg)")
    parser.add_argument("--overwrite", action="store_true", help="replace another file at --sheet")


def run(args: argparse.Namespace) -> None:
    print(
        inspect(
            args.dataset, split=args.split, verify=args.verify, sheet=args.sheet, overwrite=args.overwrite
        )
    )
