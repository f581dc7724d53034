"""`egoaco prepare`: turns videos and annotations into a dataset."""

import argparse
import inspect
import re
from typing import Any

from egoaco_jax.data_prep.convert import Options
from egoaco_jax.data_prep.kinds import KINDS, Kind
from egoaco_jax.data_prep.preparation import prepare
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings

_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
_NAMES: dict[str, Any] = {**_SEVERAL, "default": [], "metavar": "NAME"}
# Each kind of a user's own annotations takes some of these.
_OWN_FLAGS: dict[str, dict[str, Any]] = {
    "columns": {**_NAMES, "metavar": "OURS=HEADING", "help": "as in video=File start=Onset"},
    "encoding": {"help": "of a text table, as in cp1251"},
    "sheet": {"help": "the name of a workbook's sheet"},
    "tier": {**_NAMES, "help": "the tiers or tags that hold the labels, or the verbs"},
    "noun_tier": {**_NAMES, "help": "those that hold their nouns, in the same order"},
    "subject": {**_NAMES, "help": "take only these subjects' states (default: all)"},
    "observation": {**_NAMES, "help": "take only these observations (default: all)"},
    "modifier": {"type": int, "metavar": "N", "help": "the modifier that is the noun, or 0 for no nouns"},
    "camera": {"type": int, "metavar": "N", "help": "which of the videos that play side by side, from 1"},
    "frame_rate": {"type": float, "metavar": "RATE", "help": "the frameRate of the labelling config"},
    "annotator": {**_NAMES, "help": "whose annotations, by number or email, in order of preference"},
    "drafts": {"action": "store_true", "help": "also take a model's drafts that nobody has corrected"},
    "pairs": {"action": "store_true", "help": "each folder is a verb, and holds a folder for each noun"},
    "fps": {"type": float, "help": "frames stored a second (default: the video's)"},
}


class _Once(argparse.Action):
    """Refuses a second folder, where argparse would drop the first."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: Any = None) -> None:
        if getattr(namespace, self.dest) not in (None, value):
            raise argparse.ArgumentError(self, "takes one folder: give one that holds everything")
        setattr(namespace, self.dest, value)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", metavar="KIND", required=True)
    for name, kind in KINDS.items():
        subparser = kinds.add_parser(name, help=kind.summary, description=kind.summary, allow_abbrev=False)
        if kind.read:
            _add_own_inputs(subparser, kind)
        else:
            _add_official_inputs(subparser)
        _add_options(subparser)


def _add_own_inputs(parser: argparse.ArgumentParser, kind: Kind) -> None:
    add = parser.add_argument
    if "annotations" in kind.arguments:
        add("--annotations", required=True, **_SEVERAL, metavar="FILE", help=kind.files)
    add("--videos", action=_Once, required=True, help="the folder that holds the videos")
    for name, flag in _OWN_FLAGS.items():
        if name in kind.arguments:
            add(f"--{name.replace('_', '-')}", **flag)


def _add_official_inputs(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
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
