"""Trains every model family, scaled down, on the synthetic kitchen, and ensembles them.

python -m benchmarks.families runs/families

Each run is a shipped config with all of its stages, on ResNet-18, with short Adam schedules. Half of the
verbs are the other half played backwards, so a model that is blind to time gets about 50% of them.
"""

import argparse
from pathlib import Path

from benchmarks.commands import egoaco, overrides
from egoaco_jax.data_prep import kitchen
from egoaco_jax.evaluation.metrics import compute_metrics
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.vocabulary import PAIR_TASKS

SMALL = {
    "model.backbone": "resnet18",
    "model.formulation": "stable",
    "model.memory_planes": 32,
    "model.dropout": 0.2,
    "data.frames": 4,
    "data.size": 96,
    "data.train_scales": 1,
    "data.test_scale": 1,
    "data.ten_crop": False,
    "data.flow_stack": 2,
    "batch_size": 16,
    "cached_views": 1,
}
# For each stage: its epochs, its learning rate and what it trains.
FAMILIES: dict[str, list[tuple[float, float, str]]] = {
    "lsta_r2d34": [(15, 3e-3, "head"), (0.2, 1e-5, "head,conv5_x*")],
    "lsta_gru_r2d34_lsta": [(15, 3e-3, "head"), (2, 3e-4, "head")],
    "tsn_r2d50": [(15, 3e-3, "head")],
    "hf_tsn_r2d50": [(12, 7e-4, "head,conv4_x/hf*,conv5_x*/hf*,conv5_x*/scale")],
    "flow_r2d34": [(5, 3e-3, "flow_verbs"), (15, 3e-3, "head")],
    "two_stream_r2d34": [(2, 3e-4, "head")],
}
STARTS_FROM = {"hf_tsn_r2d50": ["tsn_r2d50"], "two_stream_r2d34": ["lsta_r2d34", "flow_r2d34"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    dataset = kitchen.prepared(out / "kitchen", 480, flow=True)
    files = {}
    for name, stages in FAMILIES.items():
        settings = SMALL | {"data.dir": dataset}
        for i, (epochs, rate, trains) in enumerate(stages):
            stage = {"epochs": epochs, "learning_rate": rate, "trains": trains, "optimizer": "adam"}
            stage |= {"schedule": "cosine", "weight_decay": 0}
            settings |= {f"stages.{i}.{key}": value for key, value in stage.items()}
        settings["init_from"] = ",".join(str(out / earlier) for earlier in STARTS_FROM.get(name, ()))
        egoaco("--config", f"epic55/{name}", "--workdir", out / name, *overrides(settings))
        egoaco("evaluate", out / name, "--split", "test")
        files[name] = out / name / "scores" / "test.npz"
    egoaco("ensemble", *files.values(), "--out", out / "ensemble.npz")

    print("\n| Top-1 | Verb | Noun | Action |\n| --- | --- | --- | --- |")
    for name, file in (files | {"ensemble": out / "ensemble.npz"}).items():
        metrics = compute_metrics(Scores.load(file))
        print(f"| {name} | " + " | ".join(f"{metrics[f'{task}_top1']:.0f}" for task in PAIR_TASKS) + " |")


if __name__ == "__main__":
    main()
