"""`egoaco evaluate`: prints a model's metrics on a split, and saves its scores."""

import argparse

from etils import epath

from egoaco_jax import devices
from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.evaluation.evaluate import choose_split, evaluate
from egoaco_jax.evaluation.metrics import print_metrics
from egoaco_jax.evaluation.scores import check_destination
from egoaco_jax.files import absolute
from egoaco_jax.store.exports import is_run, read_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    arguments.add_split(parser)
    parser.add_argument(
        "--out", metavar="SCORES", help="default: RUN/scores/SPLIT.npz, or EXPORT-scores/SPLIT.npz"
    )
    parser.add_argument("--json", action="store_true", help="print the metrics as one JSON object")


def _scores_folder(model: str) -> epath.Path:
    """Scores hold clip ids and labels, so they stay out of an export, which is for sharing."""
    path = absolute(model)
    if is_run(path):
        return path / "scores"
    return (path.parent if path.exists() else absolute(".")) / f"{path.name}-scores"


def run(args: argparse.Namespace) -> None:
    devices.reuse_freed_memory()
    devices.join_cluster()
    devices.use_compilation_cache()
    with devices.named_failures():
        description, weights = read_model(args.model)
        dataset, clips = choose_split(description, args.data, args.split)
        # Another dataset's split of the same name must not replace the scores on the model's own.
        is_own = dataset.fingerprint == description.dataset_fingerprint
        name = clips.name if is_own else f"{clips.name}-{dataset.fingerprint[:8]}"
        out = absolute(args.out) if args.out else _scores_folder(args.model) / f"{name}.npz"
        check_destination(out)
        scores = evaluate(description, weights, dataset, clips)
    if devices.is_leader():
        print_metrics(scores, args.json)
        scores.save(out)
        say(f"Saved the scores as {out}")
