"""Cross-validates TSN, CNN-LSTA and EgoACO by video, with the `laptop` recipe and one backbone.

python -m benchmarks.folds segments.csv videos/ runs/folds
"""

import argparse
import csv
from pathlib import Path

from benchmarks.commands import egoaco, overrides
from egoaco_jax.evaluation.metrics import compute_metrics
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.vocabulary import PAIR_TASKS

FOLDS = 3
MODELS: dict[str, dict[str, object]] = {
    "TSN": {"model.family": "tsn"},
    "CNN-LSTA": {"model.object_descriptor": "none", "model.context_descriptor": "none"},
    "EgoACO": {},
}


def _prepare(annotations: Path, videos: Path, fold: int, out: Path) -> Path:
    """Holds out every third video, in alphabetical order."""
    with annotations.open(newline="") as file:
        rows = list(csv.DictReader(file))
    held_out = sorted({row["video"] for row in rows})[fold::FOLDS]
    rows = [row | {"split": "test" if row["video"] in held_out else "train"} for row in rows]
    out.mkdir(parents=True, exist_ok=True)
    with (out / "segments.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    egoaco(
        "prepare", "csv", "--annotations", out / "segments.csv", "--videos", videos, "--out", out / "dataset"
    )
    return out / "dataset"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("annotations", "videos", "out"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    folds: dict[str, list[Scores]] = {model: [] for model in MODELS}
    for fold in range(FOLDS):
        dataset = _prepare(args.annotations, args.videos, fold, args.out / str(fold))
        for model, settings in MODELS.items():
            run = args.out / str(fold) / model
            egoaco("--config", "laptop", "--workdir", run, *overrides(settings | {"data.dir": dataset}))
            egoaco("evaluate", run, "--split", "test")
            folds[model].append(Scores.load(run / "scores" / "test.npz"))

    print("\n| Top-1 over all held-out clips | Verb | Noun | Action |\n| --- | --- | --- | --- |")
    for model, held_out in folds.items():
        counted = [(len(scores.ids), compute_metrics(scores)) for scores in held_out]
        clips = sum(count for count, _ in counted)
        top1 = (
            sum(count * metrics[f"{task}_top1"] for count, metrics in counted) / clips for task in PAIR_TASKS
        )
        print(f"| {model} | {' | '.join(f'{value:.0f}' for value in top1)} |")


if __name__ == "__main__":
    main()
