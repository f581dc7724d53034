"""`egoaco predict`: names the action in each video, or every action along it."""

import argparse
import functools
import sys
from pathlib import Path

from egoaco_jax.commands import arguments, draft_files
from egoaco_jax.commands.new_files import NewFiles
from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.inference.videos import predict
from egoaco_jax.process import tune_process
from egoaco_jax.reports.predictions import RANKING_WRITERS, TIMELINE_WRITERS, summaries_as_csv

_FORMATS = (*TIMELINE_WRITERS, *draft_files.FORMATS)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_precision(parser)
    parser.add_argument(
        "videos", nargs="+", type=Path, metavar="VIDEO", help="video files, or folders of them"
    )
    arguments.add_time_range(parser)
    parser.add_argument("--top", type=arguments.positive, default=5, help="classes to list (default: 5)")
    parser.add_argument("--format", choices=_FORMATS, help="default: by --out's suffix, or else text")
    parser.add_argument("--json", action="store_const", dest="format", const="json", help="--format json")
    parser.add_argument("--out", type=Path, metavar="FILE", help="a new file, or a folder for .eaf files")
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
    timeline.add_argument(
        "--summary", type=Path, metavar="CSV", help="a new file of each action's count and time by video"
    )
    draft_files.add_arguments(parser)


def _chosen_format(args: argparse.Namespace, windows: dict[str, float]) -> str:
    suffix = args.out.suffix.lower().lstrip(".") if args.out else ""
    chosen = args.format or (suffix if suffix in _FORMATS else "text")
    for_timeline = [f"--{name}" for name in windows] + [chosen] * (chosen not in RANKING_WRITERS)
    for_timeline += ["--summary"] * bool(args.summary)
    if for_timeline and not args.timeline:
        raise UserError(f"{for_timeline[0]} is for a timeline: add --timeline")
    return chosen


def run(args: argparse.Namespace) -> None:
    windows = {
        name: x for name in ("window", "stride", "threshold") if (x := getattr(args, name)) is not None
    }
    chosen = _chosen_format(args, windows)
    clip = args.start, args.stop
    command = repr([args.model, args.videos, clip, windows, chosen])
    writers = TIMELINE_WRITERS if args.timeline else RANKING_WRITERS
    outputs = draft_files.outputs(args, chosen) or {"--out": draft_files.Output(args.out, writers[chosen])}
    paths = {flag: output.path for flag, output in outputs.items()}
    files = NewFiles(paths | {"--summary": args.summary}, command, resumes=args.timeline)
    tune_process()
    keep = files.kept.folder if files.kept else None
    result = predict(args.model, args.videos, *clip, args.top, args.timeline, keep, args.precision, **windows)
    videos, failed = result.videos, result.failed
    if chosen == "vtt" and len(videos) > 1:
        raise UserError(f"a subtitle file is for one video, not {len(videos)}: run the command for each")
    for path, write in outputs.values():
        if path:
            files.add(path, functools.partial(write, result))
        else:
            write(result, sys.stdout)
    if args.summary:
        files.add(args.summary, functools.partial(summaries_as_csv, result))
    if len(failed) < len(videos):
        for written in files.write(is_complete=not failed):
            (print if args.out else say)(str(written))  # Standard output may hold a CSV or JSON.
    if failed:
        again = "\nThe same command tries only those again." * bool(keep and len(failed) < len(videos))
        raise UserError(f"{len(failed)} of {len(videos)} videos failed: {', '.join(map(str, failed))}{again}")
