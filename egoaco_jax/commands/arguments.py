"""Flags that the commands on a trained model share."""

import argparse

from egoaco_jax.video.times import parse_time


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a run folder, an export, or OWNER/NAME on Hugging Face"
    )


def add_split(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", metavar="DATASET", help="default: the dataset that the run was trained on")
    parser.add_argument(
        "--split", metavar="NAME", help="default: the run's validation split, or else its test split"
    )


def add_time_range(parser: argparse.ArgumentParser) -> None:
    for flag in ("--start", "--stop"):
        parser.add_argument(flag, type=_seconds, metavar="S", help="in seconds or HH:MM:SS.ff")


def add_export_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="MODEL", help="a new folder")
    parser.add_argument("--overwrite", action="store_true", help="replace the model and its card in --out")


def _seconds(text: str) -> float:
    try:
        return parse_time(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)
