"""`egoaco ensemble`: the weighted mean of several score files, and its metrics."""

import argparse
import dataclasses

from etils import epath

from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.ensemble import ensemble, positions
from egoaco_jax.evaluation.metrics import print_metrics
from egoaco_jax.evaluation.scores import Scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scores", nargs="+", metavar="SCORES", help="files written by `egoaco evaluate`")
    parser.add_argument("--out", required=True, help="the score file to write")
    parser.add_argument("--weights", nargs="+", type=float, metavar="W", help="one a file (default: equal)")
    parser.add_argument(
        "--data", metavar="DATASET", help="judge by this dataset's labels, not the files' own"
    )
    parser.add_argument("--json", action="store_true", help="print the metrics as one JSON object")


def _relabelled(scores: Scores, data: str) -> Scores:
    from egoaco_jax.data.dataset import open_dataset

    dataset = open_dataset(data)
    if dataset.name != scores.dataset or scores.split not in dataset:
        raise UserError(f"--data {data} is not a {scores.dataset} dataset with a split {scores.split}.")
    ids = [clip.id for clip in dataset[scores.split]]
    rows = positions(ids, scores.ids, f"The scores and split {scores.split} of {data} have different clips.")
    logits = {task: values[rows] for task, values in scores.logits.items()}
    relabelled = Scores.of_split(dataset, scores.split, scores.vocabulary, logits)
    return dataclasses.replace(relabelled, official=scores.official, supervision=scores.supervision)


def run(args: argparse.Namespace) -> None:
    if epath.Path(args.out).resolve() in [epath.Path(path).resolve() for path in args.scores]:
        raise UserError(f"--out {args.out} is one of the files to average. Choose another name.")
    scores = ensemble(args.scores, args.weights)
    if args.data:
        scores = _relabelled(scores, args.data)
    scores.save(args.out)
    say(f"Saved the scores as {args.out}")
    print_metrics(scores, args.json)
