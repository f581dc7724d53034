"""`egoaco predict`: names the action in each video, or every action along it."""

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TextIO, TypeVar

from egoaco_jax import devices
from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.data_prep.locate import VIDEO_SUFFIXES, walk
from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute, write_atomically
from egoaco_jax.inference.model import Model, load
from egoaco_jax.inference.segments import WRITERS

Result = TypeVar("Result")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument(
        "videos", nargs="+", type=Path, metavar="VIDEO", help="video files, or folders of them"
    )
    arguments.add_time_range(parser)
    parser.add_argument("--top", type=arguments.positive, default=5, help="classes to list (default: 5)")
    parser.add_argument("--format", choices=WRITERS, help="default: by --out's suffix, or else text")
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


def _find_videos(given: list[Path]) -> dict[Path, str]:
    """Each video, and its name within the folder that holds all that was given: `prepare`'s --videos."""
    videos = []
    for path in given:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        found = [f for f in walk(path) if f.suffix.lower() in VIDEO_SUFFIXES] if path.is_dir() else [path]
        if not found:
            raise UserError(f"{path} holds no videos ({' '.join(sorted(VIDEO_SUFFIXES))})")
        videos += found
    folders = [os.path.normpath((path if path.is_dir() else path.parent).absolute()) for path in given]
    root = os.path.commonpath(folders)
    return {video: os.path.relpath(video, root) for video in videos}


def _chosen_format(args: argparse.Namespace, videos: int) -> str:
    suffix = args.out.suffix.lower().lstrip(".") if args.out else ""
    chosen = args.format or (suffix if suffix in WRITERS else "text")
    for_timeline = [
        f"--{name}" for name in ("window", "stride", "threshold") if getattr(args, name) is not None
    ]
    for_timeline += [chosen] if chosen in ("csv", "vtt") else []
    if for_timeline and not args.timeline:
        raise UserError(f"{for_timeline[0]} is for a timeline: add --timeline")
    if chosen == "vtt" and videos > 1:
        raise UserError(f"a subtitle file is for one video, not {videos}: run the command for each")
    return chosen


def _each(
    videos: Iterable[Path], work: Callable[[Path], Iterable[Result]], failed: list[Path]
) -> Iterator[Result]:
    """One bad video does not cost the others their results."""
    for video in videos:
        try:
            yield from work(video)
        except UserError as error:
            say(f"error: {error}")
            failed.append(video)


def _write_rankings(
    model: Model, videos: Iterable[Path], args: argparse.Namespace, file: TextIO
) -> list[Path]:
    failed: list[Path] = []
    rankings = _each(
        videos, lambda video: [(video, model.predict(video, args.start, args.stop, args.top))], failed
    )
    if args.format == "json":
        times = {"start": args.start, "stop": args.stop}
        records = [{"video": str(video), **times, **ranking.to_json()} for video, ranking in rankings]
        print(json.dumps(records, indent=2, ensure_ascii=False), file=file)
    else:
        for video, ranking in rankings:
            print(video, *str(ranking).splitlines(), sep="\n  ", file=file, flush=True)
    return failed


def _write_timelines(
    model: Model, videos: dict[Path, str], args: argparse.Namespace, file: TextIO
) -> list[Path]:
    failed: list[Path] = []
    options = args.start, args.stop, args.window, args.stride, args.threshold or 0.0
    rows = _each(videos, lambda video: ((videos[video], s) for s in model.timeline(video, *options)), failed)
    WRITERS[args.format](rows, file)
    return failed


def run(args: argparse.Namespace) -> None:
    videos = _find_videos(args.videos)
    args.format = _chosen_format(args, len(videos))
    if args.out and args.out.exists():  # It may hold a timeline that has been corrected by hand since.
        raise UserError(f"--out {args.out} exists: choose another name, or delete it")
    devices.reuse_freed_memory()
    model = load(args.model)
    write = _write_timelines if args.timeline else _write_rankings
    text = io.StringIO()
    failed = write(model, videos, args, text if args.out else sys.stdout)
    if args.out and len(failed) < len(videos):
        write_atomically(absolute(args.out), text.getvalue().encode())
        print(args.out)
    if failed:
        raise UserError(f"{len(failed)} of {len(videos)} videos failed: {', '.join(map(str, failed))}")
