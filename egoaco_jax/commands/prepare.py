"""`egoaco prepare`: turns videos and annotations into a dataset."""

import argparse
import inspect
import re
from typing import Any

from egoaco_jax.data_prep.convert import Options
from egoaco_jax.data_prep.preparation import KINDS, prepare
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings

_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


class _Once(argparse.Action):
    """Refuses a second folder, where argparse would drop the first."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: Any = None) -> None:
        if getattr(namespace, self.dest) not in (None, value):
            raise argparse.ArgumentError(self, "takes one folder: give one that holds everything")
        setattr(namespace, self.dest, value)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", metavar="KIND", required=True)
    for kind, summary in KINDS.items():
        subparser = kinds.add_parser(kind, help=summary, description=summary, allow_abbrev=False)
        _add_inputs(subparser, kind)
        _add_options(subparser)


def _add_inputs(parser: argparse.ArgumentParser, kind: str) -> None:
    add = parser.add_argument
    if kind == "csv":
        add("--annotations", required=True, **_SEVERAL, metavar="TABLE", help="CSV files or workbooks")
        add("--videos", action=_Once, required=True, help="the folder that holds the videos")
        add("--columns", **_SEVERAL, default=[], metavar="OURS=HEADING", help="as in video=File start=Onset")
        add("--encoding", help="of a text table, as in cp1251")
        add("--sheet", help="the name of a workbook's sheet")
        add("--fps", type=float, help="frames stored a second (default: the video's)")
        return
    add(
        "--annotations",
        action=_Once,
        required=True,
        help="the folder of official annotation files",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--videos", action=_Once, help="a folder with the videos somewhere below it")
    source.add_argument("--frames", action=_Once, help="the same for extracted frames, in tars or unpacked")
    add("--participants", **_SEVERAL, default=[], metavar="ID", help="prepare only these, as in P01 P02")
    add("--splits", **_SEVERAL, default=[], metavar="NAME", help="prepare only these splits")
    add("--compute-flow", action="store_true", help="compute optical flow even where official flow exists")


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", action=_Once, required=True, help="the dataset's folder")
    add("--flow", action="store_true", help="also store optical flow")
    add(
        "--background",
        action=argparse.BooleanOptionalAction,
        help="store the watched time between segments, for timelines (default: for your own annotations)",
    )
    add("--short-side", type=int, default=FrameSettings.short_side, help=_default("pixels"))
    add("--quality", type=int, default=FrameSettings.jpeg_quality, help=_default("of JPEGs"))
    add("--workers", type=int, help="threads (default: one a core)")
    add("--part", type=_part, default=Options.part, metavar="I/N", help="do part I of N, counting from 1")
    add("--shard-frames", type=int, default=Options.shard_frames, help=_default("roughly"))
    add("--skip-damaged", action="store_true", help="go on without damaged videos, and record which")
    add("--dry-run", action="store_true", help="check the input and estimate the disk needed, then stop")
    add("--overwrite", action="store_true", help="replace the dataset in --out even if most of it is lost")


def run(args: argparse.Namespace) -> None:
    # Each flag is the function's argument of the same name.
    flags = {
        name: value for name, value in vars(args).items() if name in inspect.signature(prepare).parameters
    }
    prepared = prepare(**flags | {"columns": _columns(flags.get("columns", []))})
    if prepared.is_complete:
        print(prepared)


def _columns(words: list[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    # A comma separates only where another OURS= follows, since a heading may hold one.
    for pair in (pair for word in words for pair in re.split(r",\s*(?=\w+\s*=)", word.rstrip(","))):
        ours, _, heading = map(str.strip, pair.partition("="))
        if not (ours and heading):
            raise UserError(f"--columns {pair}: write OURS=HEADING, as in start=Onset, and quote any spaces")
        if columns.setdefault(ours.lower(), heading) != heading:
            raise UserError(f"--columns gives {ours} two headings: {columns[ours.lower()]} and {heading}")
    return columns


def _default(meaning: str) -> str:
    return f"{meaning} (default: %(default)s)"


def _part(text: str) -> tuple[int, int]:
    number, _, total = text.partition("/")
    if not (number.isdecimal() and total.isdecimal()):
        raise argparse.ArgumentTypeError(f"{text} is not a part: four parts are 1/4, 2/4, 3/4 and 4/4")
    return int(number), int(total)
