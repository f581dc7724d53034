"""What `fast` and `--int8` cost in accuracy: on the synthetic demo, and on a dataset's folds.

python -m benchmarks.precisions data/gtea runs/precisions
"""

import argparse
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import egoaco_jax
from benchmarks.report import table
from egoaco_jax.config import load_config
from egoaco_jax.data_prep import kitchen
from egoaco_jax.evaluation.metrics import Figure
from egoaco_jax.evaluation.summary import Evaluation

TASKS = ("verb", "noun", "action")
Train = Callable[[str], list[Path]]  # from a precision to the runs that were trained in it


def _demo(out: Path) -> Train:
    def train(precision: str) -> list[Path]:
        config = load_config("demo", [f"run.dtype={precision}", "timeline.train=false"])
        return [Path(egoaco_jax.train_and_evaluate(config, out / precision).folder)]

    return train


def _larger_kitchen(out: Path) -> Path:
    """The demo's test split, carried on to ten times its length, since one of its 64 clips is 1.6 points."""
    labels = kitchen.render(out / "videos", train_clips=32, test_sets=10)
    prepared = egoaco_jax.prepare(
        annotations=labels, videos=labels.parent, out=out / "kitchen", short_side=kitchen.HEIGHT
    )
    return Path(prepared.path)


def _folds(dataset: str, backbone: str, out: Path) -> Train:
    def train(precision: str) -> list[Path]:
        settings = [f"data.dir={dataset}", f"model.backbone={backbone}", f"run.dtype={precision}"]
        egoaco_jax.crossval(load_config("laptop", settings), out / precision)
        return sorted((out / precision).glob("fold-*"))

    return train


def _exported(run: Path, data: Path | None) -> tuple[Evaluation, Evaluation]:
    cost = egoaco_jax.export(run, run / "export", int8=True, overwrite=True, data=data).int8
    shutil.rmtree(run / "export")
    assert cost
    return cost.float32, cost.int8


def _pooled(parts: Sequence[Evaluation]) -> str:
    clips = [each.clips for each in parts]
    top1 = np.average([[each.metrics[f"{task}_top1"] for task in TASKS] for each in parts], 0, clips)
    low, high = Figure(top1[-1], sum(clips)).interval
    return " / ".join(f"{x:.1f}" for x in top1) + f" ({low:.0f}–{high:.0f})"


def _cells(train: Train, data: Path | None = None) -> list[str]:
    runs = train("float32")
    exact, int8 = zip(*(_exported(run, data) for run in runs), strict=True)
    asked = [egoaco_jax.evaluate(run, data, out=run / "fast.npz", precision="fast") for run in runs]
    trained = [egoaco_jax.evaluate(run, data) for run in train("fast")]
    return [str(sum(each.clips for each in exact)), *map(_pooled, (exact, asked, trained, int8))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("out", type=Path)
    parts: dict[str, Callable[[], list[str]]] = {
        "demo": lambda: _cells(_demo(args.out / "demo")),
        "larger_demo": lambda: _cells(_demo(args.out / "demo"), _larger_kitchen(args.out)),
        "dinov2_small": lambda: _cells(_folds(args.dataset, "dinov2_small", args.out / "dinov2_small")),
        "resnet34": lambda: _cells(_folds(args.dataset, "resnet34", args.out / "resnet34")),
    }
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    args = parser.parse_args()
    egoaco_jax.tune_process()
    rows = [[name, *parts[name]()] for name in args.only]
    header = ["Model", "Clips", "`float32`", "Scored in `fast`", "Also trained in `fast`", "`--int8`"]
    print(table("Top-1 of verbs / nouns / actions, with the actions' 95% interval", header, rows))


if __name__ == "__main__":
    main()
