"""`predict`'s formats for annotation tools: their flags, and the files that each needs."""

import argparse
import collections
import functools
from pathlib import Path
from typing import NamedTuple

from egoaco_jax.console import say
from egoaco_jax.data_prep.label_studio_export import DEFAULT_RATE
from egoaco_jax.errors import UserError
from egoaco_jax.inference.videos import find_videos
from egoaco_jax.reports.elan_draft import write_eaf
from egoaco_jax.reports.label_studio_draft import write_config, write_tasks
from egoaco_jax.reports.predictions import Writer
from egoaco_jax.video.probe import MAX_FPS

FORMATS = ("eaf", "label-studio")


class Output(NamedTuple):
    path: Path | None  # None is standard output.
    write: Writer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("--format label-studio").add_argument
    add(
        "--frame-rate",
        type=float,
        metavar="RATE",
        help=f"the project's frameRate (default: {DEFAULT_RATE:g})",
    )
    add("--video-url", metavar="URL", help="where it finds the videos' folder (default: local storage)")


def outputs(args: argparse.Namespace, chosen: str) -> dict[str, Output]:
    """By the words that name each in a message. Empty for any other format."""
    if chosen == "label-studio":
        return _for_label_studio(args.out, args.frame_rate, args.video_url)
    if args.frame_rate is not None or args.video_url:
        raise UserError("--frame-rate and --video-url are for --format label-studio")
    return _for_elan(args.out, find_videos(args.videos)) if chosen == "eaf" else {}


def _for_elan(out: Path | None, videos: dict[Path, str]) -> dict[str, Output]:
    if out is None or out.suffix.lower() == ".eaf":
        if len(videos) > 1:
            raise UserError(f"an .eaf is for one video, not {len(videos)}: give --format eaf --out FOLDER")
        (video,) = videos
        return {"--out": Output(out, functools.partial(write_eaf, video=video, folder=out and out.parent))}
    if out.is_file():
        raise UserError(f"--out {out} is a file: give a folder, or a new name that ends in .eaf")
    names = {name: video for video, name in videos.items()}
    stems = collections.Counter(Path(name.casefold()).with_suffix("") for name in names)
    files = {}
    for name, video in names.items():
        has_twin = stems[Path(name.casefold()).with_suffix("")] > 1
        path = out / (f"{name}.eaf" if has_twin else Path(name).with_suffix(".eaf"))
        files[f"--out for {name}:"] = Output(
            path, functools.partial(write_eaf, video=video, folder=path.parent)
        )
    return files


def _for_label_studio(out: Path | None, rate: float | None, url: str | None) -> dict[str, Output]:
    rate = DEFAULT_RATE if rate is None else rate
    if not 1 <= rate <= MAX_FPS:
        raise UserError(f"--frame-rate {rate:g} is not a number between 1 and {MAX_FPS}")
    say(f"Counting {rate:g} frames a second. A project with another frameRate needs --frame-rate.")
    files = {"--out": Output(out, functools.partial(write_tasks, frame_rate=rate, url=url))}
    return files | (
        {"--out's labelling config": Output(out.with_suffix(".xml"), write_config)} if out else {}
    )
