"""`egoaco inspect`: shows a dataset's splits, classes and lengths, draws some clips, and verifies it."""

import argparse
import os
from pathlib import Path

from egoaco_jax import console
from egoaco_jax.data.dataset import open_dataset
from egoaco_jax.data.index import CONTACT_SHEET
from egoaco_jax.errors import UserError
from egoaco_jax.reports.survey import contact_sheet, summarise, verify

_SHEET_CLIPS = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", help="the --out folder of `egoaco prepare`")
    parser.add_argument("--split", help="show only this split")
    parser.add_argument("--verify", action="store_true", help="read and decode every record")
    parser.add_argument(
        "--sheet", type=Path, help="the picture to write (default: DATASET/contact-sheet.jpg)"
    )


def run(args: argparse.Namespace) -> None:
    if args.sheet and args.sheet.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UserError(f"--sheet {args.sheet} must end in .jpg or .png")
    dataset = open_dataset(args.dataset)
    print(summarise(dataset, [args.split] if args.split else list(dataset)), end="\n\n", flush=True)
    if args.verify:
        print(f"All {verify(dataset):,} records are sound.")
    if not args.sheet and not os.access(dataset.path, os.W_OK):
        console.say(f"{dataset.path} is read-only: give --sheet FILE for a contact sheet.")
        return
    path = args.sheet or dataset.path / CONTACT_SHEET
    path.parent.mkdir(parents=True, exist_ok=True)
    contact_sheet(dataset[args.split] if args.split else dataset.clips(), _SHEET_CLIPS).save(path, quality=90)
    print(f"Contact sheet: {path}")
