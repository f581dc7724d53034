"""`egoaco prepare`: turns videos and annotations into a dataset."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from egoaco_jax.cores import usable_cores
from egoaco_jax.data.dataset import open_dataset
from egoaco_jax.data_prep.convert import Options, convert
from egoaco_jax.data_prep.egtea import read_egtea
from egoaco_jax.data_prep.epic import read_epic
from egoaco_jax.data_prep.official import Request
from egoaco_jax.data_prep.own_tables import read_segment_tables
from egoaco_jax.data_prep.segments import Annotations
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.probe import MAX_FPS

_KINDS = {
    "csv": "your own videos and a CSV of segments",
    "epic55": "EPIC-KITCHENS-55",
    "epic100": "EPIC-KITCHENS-100",
    "egtea": "EGTEA Gaze+",
}
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


class _Once(argparse.Action):
    """Refuses a second folder, where argparse would drop the first."""

    def __call__(self, parser: argparse.ArgumentParser, namespace: Any, value: Any, flag: Any = None) -> None:
        if getattr(namespace, self.dest) not in (None, value):
            raise argparse.ArgumentError(self, "takes one folder: give one that holds everything")
        setattr(namespace, self.dest, value)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", metavar="KIND", required=True)
    for kind, summary in _KINDS.items():
        subparser = kinds.add_parser(kind, help=summary, description=summary, allow_abbrev=False)
        _add_inputs(subparser, kind)
        _add_options(subparser)


def _add_inputs(parser: argparse.ArgumentParser, kind: str) -> None:
    add = parser.add_argument
    if kind == "csv":
        add("--annotations", type=_path, required=True, **_SEVERAL, metavar="TABLE", help="of segments")
        add("--videos", action=_Once, type=_path, required=True, help="the folder that holds the videos")
        add("--columns", **_SEVERAL, default=[], metavar="OURS=HEADING", help="as in video=File start=Onset")
        add("--encoding", help="of a text table, as in cp1251")
        add("--sheet", help="the name of a workbook's sheet")
        add("--fps", type=_between(float, 0.1, MAX_FPS), help="frames stored a second (default: the video's)")
        return
    add(
        "--annotations",
        action=_Once,
        type=_path,
        required=True,
        help="the folder of official annotation files",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--videos", action=_Once, type=_path, help="a folder with the videos somewhere below it"
    )
    source.add_argument(
        "--frames", action=_Once, type=_path, help="the same for extracted frames, in tars or unpacked"
    )
    add("--participants", **_SEVERAL, default=[], metavar="ID", help="prepare only these, as in P01 P02")
    add("--splits", **_SEVERAL, default=[], metavar="NAME", help="prepare only these splits")
    add("--compute-flow", action="store_true", help="compute optical flow even where official flow exists")


def _add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", action=_Once, type=_path, required=True, help="the dataset's folder")
    add("--flow", action="store_true", help="also store optical flow")
    add(
        "--short-side",
        type=_between(int, 16, 2160),
        default=FrameSettings.short_side,
        help=_default("pixels"),
    )
    add(
        "--quality", type=_between(int, 1, 100), default=FrameSettings.jpeg_quality, help=_default("of JPEGs")
    )
    add(
        "--workers", type=_between(int, 1, 1024), default=usable_cores(), help="threads (default: one a core)"
    )
    add("--part", type=_part, default=Options.part, metavar="I/N", help="do part I of N, counting from 1")
    add(
        "--shard-frames", type=_between(int, 1, 10**6), default=Options.shard_frames, help=_default("roughly")
    )
    add("--skip-damaged", action="store_true", help="go on without damaged videos, and record which")
    add("--dry-run", action="store_true", help="check the input and estimate the disk needed, then stop")


def run(args: argparse.Namespace) -> None:
    args.flow = args.flow or getattr(args, "compute_flow", False)
    options = Options(args.workers, args.flow, args.shard_frames, args.part, args.skip_damaged, args.dry_run)
    if convert(_read_annotations(args), args.out, options):
        dataset = open_dataset(args.out)
        print(
            f"{args.out}: "
            + ", ".join(f"{len(split):,} {name}" for name, split in dataset.items())
            + " clips"
        )


def _read_annotations(args: argparse.Namespace) -> Annotations:
    if args.kind == "csv":
        settings = FrameSettings(args.short_side, args.quality, args.fps)
        columns = _columns(args.columns)
        return read_segment_tables(
            args.annotations, args.videos, settings, columns, args.encoding, args.sheet
        )
    request = Request(
        annotations=args.annotations,
        root=args.frames or args.videos,
        from_frames=args.frames is not None,
        settings=FrameSettings(args.short_side, args.quality),
        participants=_words(args.participants, str.upper),
        splits=_words(args.splits, str.lower),
        prefers_official_flow=args.flow and not args.compute_flow,
    )
    return read_egtea(request) if args.kind == "egtea" else read_epic(args.kind, request)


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


def _words(values: list[str], case: Callable[[str], str]) -> tuple[str, ...]:
    return tuple(sorted(set(case(" ".join(values)).replace(",", " ").split())))


def _default(meaning: str) -> str:
    return f"{meaning} (default: %(default)s)"


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _between(kind: type, lowest: float, highest: float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not lowest <= kind(text) <= highest:
            raise argparse.ArgumentTypeError(f"{text} is not between {lowest} and {highest}")
        return kind(text)

    return number


def _part(text: str) -> tuple[int, int]:
    number, _, total = text.partition("/")
    if not (number.isdecimal() and total.isdecimal() and 1 <= int(number) <= int(total)):
        raise argparse.ArgumentTypeError(f"{text} is not a part: four parts are 1/4, 2/4, 3/4 and 4/4")
    return int(number), int(total)
