"""Scores `laptop`'s timelines: on GTEA, with half of its labels, and on the synthetic workshop.

python -m benchmarks.timelines gtea/segments.csv gtea/videos runs/timelines

The table has a train and a test split. It resumes where it stopped, and `halves` needs ffmpeg.
"""

import argparse
import csv
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import egoaco_jax
from benchmarks import workshop
from benchmarks.report import table
from egoaco_jax.config import load_config
from egoaco_jax.files import absolute
from egoaco_jax.store.runs import own_description
from egoaco_jax.video.probe import probe

SEEDS = range(3)
MEASURES = ("frame_accuracy", "edit", "f1_50")
Row = tuple[str, Sequence[dict[str, Any]]]  # a title, and each seed's figures


def _trained(data: Path, out: Path) -> list[Path]:
    runs = [out / f"seed-{seed}" for seed in SEEDS]
    for seed, run in zip(SEEDS, runs, strict=True):
        egoaco_jax.train_and_evaluate(load_config("laptop", [f"data.dir={data}", f"seed={seed}"]), run)
    return runs


def _tested(runs: list[Path], data: Path, window: float | None = None) -> list[dict[str, Any]]:
    return [egoaco_jax.evaluate(run, data, "test", timeline=True, window=window).to_json() for run in runs]


def _usual_window(run: Path) -> float:
    description = own_description(absolute(run))
    assert description
    return round(description.clip_seconds, 2)


def _test_videos(data: Path, out: Path) -> Iterator[Row]:
    runs = _trained(data, out)
    yield "The test videos", _tested(runs, data)
    yield "The same, by a sliding window", _tested(runs[:1], data, _usual_window(runs[0]))


def _in_turn(data: Path, out: Path) -> Iterator[Row]:
    def scored(seed: int, window: float | None = None) -> dict[str, Any]:
        config = load_config("laptop", [f"data.dir={data}", f"seed={seed}"])
        return egoaco_jax.crossval(config, out / f"seed-{seed}", timeline=True, window=window).to_json()

    yield "Each video left out in turn", [scored(seed) for seed in SEEDS]
    yield "The same, by a sliding window", [scored(0, _usual_window(out / "seed-0" / "fold-1"))]


def _halves(annotations: Path, videos: Path, data: Path, out: Path) -> Iterator[Row]:
    with annotations.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    middles = {row["video"]: probe(videos / row["video"]).end / 2 for row in rows}
    (out / "videos").mkdir(parents=True, exist_ok=True)
    for video, middle in middles.items():
        if not (cut := out / "videos" / video).exists():
            command = ["ffmpeg", "-v", "error", "-i", videos / video, "-t", str(middle), "-c", "copy", cut]
            subprocess.run(list(map(str, command)), check=True)
    with (out / "halves.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row in (row for row in rows if float(row["start"]) < middles[row["video"]] - 0.5):
            writer.writerow(row | {"stop": min(float(row["stop"]), middles[row["video"]])})
    for title, folder in ("Second halves unlabelled", videos), ("Second halves cut off", out / "videos"):
        own = out / title.split()[-1]
        egoaco_jax.prepare(annotations=out / "halves.csv", videos=folder, out=own / "data")
        yield title, _tested(_trained(own / "data", own), data)


def _workshop(out: Path) -> Iterator[Row]:
    annotations = out / "segments.csv" if (out / "segments.csv").exists() else workshop.render(out)
    data = egoaco_jax.prepare(annotations=annotations, videos=out, out=out / "data").path
    rows = *_test_videos(data, out), *_in_turn(data, out / "turn")
    return ((f"Synthetic workshop. {title}", figures) for title, figures in rows)


def _cells(title: str, seeds: Sequence[dict[str, Any]]) -> list[str]:
    def figures(task: str) -> str:
        if f"{task}_edit" not in seeds[0]:
            return ""
        each = np.array([[seed[f"{task}_{measure}"] for measure in MEASURES] for seed in seeds])
        spread = f" (±{np.ptp(each, axis=0).max() / 2:.0f})" if len(seeds) > 1 else ""
        return " / ".join(f"{x:.1f}" for x in each.mean(0)) + spread

    mean_ap = np.mean([seed["action_map"] for seed in seeds])
    background = seeds[0]["background_frame_accuracy"]
    return [title, str(len(seeds)), figures("verb"), figures("action"), f"{mean_ap:.0f}", f"{background:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("annotations", "videos", "out"):
        parser.add_argument(name, type=Path)
    names = ["test", "turn", "halves", "workshop"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    egoaco_jax.tune_process()
    data = egoaco_jax.prepare(annotations=args.annotations, videos=args.videos, out=args.out / "data").path
    parts = {
        "test": lambda out: _test_videos(data, out),
        "turn": lambda out: _in_turn(data, out),
        "halves": lambda out: _halves(args.annotations, args.videos, data, out),
        "workshop": _workshop,
    }
    rows = [_cells(*row) for name in args.only for row in parts[name](args.out / name)]
    header = ["", "Seeds", "Verbs", "Actions", "Action mAP", "Always background"]
    print(table("Frame accuracy / edit / F1@50, in percent (half the seeds' widest range)", header, rows))


if __name__ == "__main__":
    main()
