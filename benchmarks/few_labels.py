"""Cross-validates the paper's recipe, and the probe and EgoACO on each backbone, on one dataset.

python -m benchmarks.few_labels data/gtea runs/few-labels

It resumes where it stopped. Features go into a store of its own, so that their time is measured apart from
the heads'. An interval is that of the mean over seeds, as a share of the dataset's clips.
"""

import argparse
import json
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import egoaco_jax
from benchmarks.report import table
from egoaco_jax.config import load_config
from egoaco_jax.data.folds import ALL_FOLDS
from egoaco_jax.evaluation.metrics import Figure

PAPER = ["model.family=egoaco", "model.grid_pooling=1", "model.dictionary_size=0", "model.memory_planes=64"]
PAPER += ["model.memory_entries=300", "batch_size=8", "stages.0.epochs=40", "stages.0.optimizer=sgd"]
PAPER += ["stages.0.learning_rate=1e-2", "stages.0.weight_decay=5e-4"]
HEADS = {"The probe": ["model.family=probe"], "EgoACO, `guided`": []}
# For each backbone: what differs from `laptop`, its heads, and how many seeds they get.
BACKBONES: dict[str, tuple[list[str], dict[str, list[str]], int]] = {
    "resnet34": ([], {"EgoACO, the paper's": PAPER}, 1),
    "dinov2_small": ([], HEADS, 3),
    "siglip_base": ([], HEADS, 3),
    "dinov2_base": ([], HEADS, 3),
    "vjepa2_large": (["data.size=256", "data.frames=4"], HEADS, 3),
}


def _seconds(file: Path, work: Callable[[], object]) -> float:
    """The CPU seconds that the work took when it was first done."""
    if not file.exists():
        start = time.process_time()
        work()
        file.write_text(json.dumps(time.process_time() - start))
        for checkpoints in list(file.parent.rglob("checkpoints")):  # up to a gigabyte each
            shutil.rmtree(checkpoints)
    return json.loads(file.read_text())


def _row(settings: list[str], seeds: int, folder: Path) -> list[str]:
    results, seconds = [], []
    for seed in range(seeds):
        config, workdir = load_config("laptop", [*settings, f"seed={seed}"]), folder / f"seed-{seed}"
        seconds.append(_seconds(workdir / "seconds.json", partial(egoaco_jax.crossval, config, workdir)))
        results.append(egoaco_jax.crossval(config, workdir))
    first, figures = results[0], [result.to_json() for result in results]

    def mean(key: str) -> float:
        return float(np.mean([each[key] for each in figures]))

    top1 = (Figure(mean(f"{task}_top1"), first.clips) for task in first.scores.vocabulary.tasks)
    return [
        str(seeds),
        *("{:.0f} ({:.0f}–{:.0f})".format(figure.percent, *figure.interval) for figure in top1),
        f"{mean('action_ece'):.0f} → {mean('action_ece_calibrated'):.0f}",
        f"{np.mean(seconds) / len(first.folds):.0f} s",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", choices=BACKBONES, default=list(BACKBONES))
    args = parser.parse_args()
    egoaco_jax.tune_process()
    rows = []
    for backbone in args.only:
        own, heads, seeds = BACKBONES[backbone]
        folder = args.out / backbone
        common = [f"model.backbone={backbone}", *own, f"data.dir={args.dataset}"]
        common += [f"run.feature_store={args.out / 'features'}", "timeline.train=false", "run.dtype=float32"]
        # A short run that validates on every labelled clip stores all that the folds will read.
        every_clip = [
            "data.train_split=" + ALL_FOLDS,
            "data.validation_split=" + ALL_FOLDS,
            "stages.0.epochs=1",
        ]
        filler = load_config(
            "laptop", [*common, *next(iter(heads.values())), "model.family=probe", *every_clip]
        )
        storing = _seconds(
            folder / "seconds.json", partial(egoaco_jax.train_and_evaluate, filler, folder / "store")
        )
        for number, (head, settings) in enumerate(heads.items()):
            row = _row([*common, *settings], seeds, folder / f"head-{number}")
            rows.append([f"`{backbone}`", head, *row, f"{storing:.0f} s"])
    tasks = [task.capitalize() for task in egoaco_jax.open_dataset(args.dataset).vocabulary(ALL_FOLDS).tasks]
    header = ["Backbone", "Head", "Seeds", *tasks, "Calibration error", "A fold, CPU", "Features, CPU"]
    print(table("Top-1 in percent, with its 95% interval", header, rows))


if __name__ == "__main__":
    main()
