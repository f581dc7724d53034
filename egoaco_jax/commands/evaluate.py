"""`egoaco evaluate`: prints a model's metrics on a split, and saves its scores."""

import argparse

from egoaco_jax import devices
from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.evaluation.evaluate import evaluate
from egoaco_jax.evaluation.timeline_summary import TimelineEvaluation
from egoaco_jax.files import write_keeping_earlier, write_new
from egoaco_jax.process import tune_process
from egoaco_jax.reports.timeline_picture import VideoTimelines, draw_timelines


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_precision(parser)
    arguments.add_split(parser)
    parser.add_argument(
        "--out", metavar="SCORES", help="default: RUN/scores/SPLIT.npz, or EXPORT-scores/SPLIT.npz"
    )
    arguments.add_timeline_scoring(parser, "score the untrimmed videos' timelines, in SPLIT-timeline.json")
    arguments.add_json_metrics(parser)


def run(args: argparse.Namespace) -> None:
    tune_process()
    evaluation = evaluate(
        args.model,
        args.data,
        args.split,
        args.out,
        timeline=args.timeline,
        window=args.window,
        precision=args.precision,
    )
    if devices.is_leader():
        arguments.print_evaluation(evaluation, args.json)
        if args.timeline:
            save_picture(evaluation, is_among_users_files=bool(args.out))


def save_picture(evaluation: TimelineEvaluation, is_among_users_files: bool) -> None:
    """Beside the scores. Only in a folder of ours does it take the name from an earlier picture."""
    assert evaluation.file
    videos = [VideoTimelines(*video) for video in evaluation.videos]
    file, picture = evaluation.file.with_suffix(".png"), draw_timelines(videos, evaluation.heading()[0])
    if is_among_users_files:
        file = write_new(file, picture)
    else:
        write_keeping_earlier(file, picture)
    say(f"Drew the timelines in {file}")
