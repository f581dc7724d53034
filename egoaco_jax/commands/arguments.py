"""Flags, and a way to print, that several commands share."""

import argparse
import json
from typing import TYPE_CHECKING

from egoaco_jax.console import say
from egoaco_jax.video.times import parse_time

if TYPE_CHECKING:
    from egoaco_jax.evaluation.summary import Evaluation
    from egoaco_jax.evaluation.timeline_summary import TimelineEvaluation

_PRECISIONS = "fast, float32, bfloat16 or auto"


def add_config(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "--config", required=required, help="a file, or a shipped name such as epic55/egoaco_r2d34"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting; also written --config.KEY=VALUE",
    )
    parser.add_argument(
        "--precision",
        action="append",
        dest="set",
        type="run.dtype={}".format,
        metavar="P",
        help=f"{_PRECISIONS}; the same as --config.run.dtype",
    )
    _add_plugins(parser)


def _add_plugins(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        metavar="FILE",
        help="a file or module that registers a backbone or family",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a run folder, an export, or OWNER/NAME on Hugging Face"
    )
    _add_plugins(parser)


def add_precision(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", metavar="P", help=f"{_PRECISIONS} (default: as it was trained)")


def add_split(
    parser: argparse.ArgumentParser, default: str = "the run's validation split, or else its test split"
) -> None:
    parser.add_argument("--data", metavar="DATASET", help="default: the dataset that the run was trained on")
    parser.add_argument("--split", metavar="NAME", help=f"default: {default}")


def add_time_range(parser: argparse.ArgumentParser) -> None:
    for flag in ("--start", "--stop"):
        parser.add_argument(flag, type=_seconds, metavar="S", help="in seconds or HH:MM:SS.ff")


def add_export_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="MODEL", help="a new folder")
    parser.add_argument("--overwrite", action="store_true", help="replace the model and its card in --out")


def add_json_metrics(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the metrics as one JSON object")


def add_timeline_scoring(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--timeline", action="store_true", help=help)
    parser.add_argument(
        "--window", type=float, metavar="S", help="slide a window this long, in place of the temporal head"
    )


def print_evaluation(evaluation: "Evaluation | TimelineEvaluation", as_json: bool) -> None:
    print(json.dumps(evaluation.to_json(), indent=2) if as_json else evaluation)
    for note in evaluation.caveats() if as_json else ():
        say(note)
    say(f"Saved the scores as {evaluation.file}")


def _seconds(text: str) -> float:
    try:
        return parse_time(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)
