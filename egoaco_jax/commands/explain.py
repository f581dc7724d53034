"""`egoaco explain`: attention pictures for a video, or a report on a split."""

import argparse
from pathlib import Path

from PIL import Image, ImageFont

from egoaco_jax import devices
from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.evaluate import choose_split, evaluate
from egoaco_jax.files import absolute
from egoaco_jax.inference.model import Model, load
from egoaco_jax.reports import drawing
from egoaco_jax.reports.page import render_report
from egoaco_jax.store.exports import read_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument("video", nargs="?", type=Path, metavar="VIDEO", help="without it, report on a split")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR")
    arguments.add_time_range(parser)
    parser.add_argument(
        "--font", type=Path, metavar="TTF", help="for names beyond Latin and Cyrillic letters"
    )
    arguments.add_split(parser)
    parser.add_argument("--mistakes", type=arguments.positive, default=8, help="clips to draw (default: 8)")


def _checked_font(file: Path | None) -> str:
    if file is None:
        return drawing.DEFAULT_FONT
    try:
        ImageFont.FreeTypeFont(file)
    except OSError as error:
        raise UserError(f"--font {file} is not a TrueType font ({error})") from None
    return str(file)


def _explain_video(args: argparse.Namespace) -> list[Path]:
    font = _checked_font(args.font)
    explanation = load(args.model).explain(args.video, args.start, args.stop, top=3)
    if not explanation.attention:
        say("This model has no attention, so the pictures show only the frames that it saw.")
    title, stem = args.video.name, args.video.stem
    if args.start or args.stop:
        start, stop = f"{args.start or 0:.10g}", f"{args.stop:.10g}" if args.stop else "end"
        title, stem = f"{title}, seconds {start} to {stop}", f"{stem}_{start}-{stop}"
    heading = drawing.heading_lines(explanation, title)
    picture, video = (args.out / f"{stem}_attention{suffix}" for suffix in (".png", ".mp4"))
    args.out.mkdir(parents=True, exist_ok=True)
    Image.fromarray(drawing.draw_picture(explanation, heading, font)).save(picture)
    drawing.write_video(explanation, heading, video, font)
    return [picture, video]


def _report_on_split(args: argparse.Namespace) -> list[Path]:
    devices.use_compilation_cache()
    description, weights = read_model(args.model)
    dataset, clips = choose_split(description, args.data, args.split)
    page = args.out / f"{clips.name}_report.html"
    if page.exists() and b'content="egoaco-jax"' not in page.read_bytes():
        raise UserError(f"{page} exists and is not one of our reports: choose another --out")
    args.out.mkdir(parents=True, exist_ok=True)
    scores, model = evaluate(description, weights, dataset, clips), Model(description, weights)
    title = f"{absolute(args.model).name} on {dataset.path.name}"
    page.write_text(render_report(scores, title, lambda i: model.explain(clips[i]), args.mistakes), "utf-8")
    return [page]


def run(args: argparse.Namespace) -> None:
    if args.video and (args.split or args.data):
        raise UserError("give either a VIDEO or a --split, not both")
    if not args.video and (args.start is not None or args.stop is not None):
        raise UserError("--start and --stop are for a VIDEO, which goes right after MODEL")
    devices.reuse_freed_memory()
    print(*(_explain_video(args) if args.video else _report_on_split(args)), sep="\n")
