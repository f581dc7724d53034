"""`egoaco predict`: names the action in each video, or every action along it."""

import argparse
import io
import sys
from pathlib import Path

from etils import epath

from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.files import check_writable, write_new
from egoaco_jax.inference.videos import predict
from egoaco_jax.process import tune_process
from egoaco_jax.reports.predictions import RANKING_WRITERS, TIMELINE_WRITERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument(
        "videos", nargs="+", type=Path, metavar="VIDEO", help="video files, or folders of them"
    )
    arguments.add_time_range(parser)
    parser.add_argument("--top", type=arguments.positive, default=5, help="classes to list (default: 5)")
    parser.add_argument("--format", choices=TIMELINE_WRITERS, help="default: by --out's suffix, or else text")
    parser.add_argument("--json", action="store_const", dest="format", const="json", help="--format json")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file, in place of standard output")
    timeline = parser.add_argument_group("untrimmed videos")
    timeline.add_argument(
        "--timeline", action="store_true", help="list the actions in order, with their times"
    )
    timeline.add_argument(
        "--window", type=float, metavar="S", help="default: a typical training clip's length"
    )
    timeline.add_argument("--stride", type=float, metavar="S", help="default: a quarter of the window")
    timeline.add_argument(
        "--threshold", type=float, metavar="P", help="leave out less likely actions (0 to 1)"
    )


def _chosen_format(args: argparse.Namespace, windows: dict[str, float]) -> str:
    suffix = args.out.suffix.lower().lstrip(".") if args.out else ""
    chosen = args.format or (suffix if suffix in TIMELINE_WRITERS else "text")
    for_timeline = [f"--{name}" for name in windows] + [chosen] * (chosen not in RANKING_WRITERS)
    if for_timeline and not args.timeline:
        raise UserError(f"{for_timeline[0]} is for a timeline: add --timeline")
    return chosen


def run(args: argparse.Namespace) -> None:
    windows = {
        name: x for name in ("window", "stride", "threshold") if (x := getattr(args, name)) is not None
    }
    chosen = _chosen_format(args, windows)
    if args.out:
        if args.out.exists():  # It may hold a timeline that has been corrected by hand since.
            raise UserError(f"--out {args.out} exists: choose another name, or delete it")
        check_writable(args.out.parent)
    tune_process()
    result = predict(args.model, args.videos, args.start, args.stop, args.top, args.timeline, **windows)
    videos, failed = result.videos, result.failed
    if chosen == "vtt" and len(videos) > 1:
        raise UserError(f"a subtitle file is for one video, not {len(videos)}: run the command for each")
    text = io.StringIO()
    (TIMELINE_WRITERS if args.timeline else RANKING_WRITERS)[chosen](result, text if args.out else sys.stdout)
    if args.out and len(failed) < len(videos):
        written = write_new(epath.Path(args.out), text.getvalue().encode())
        if written.name != args.out.name:
            say(f"Something else wrote {args.out} meanwhile, so these results have another name.")
        print(written)
    if failed:
        raise UserError(f"{len(failed)} of {len(videos)} videos failed: {', '.join(map(str, failed))}")
