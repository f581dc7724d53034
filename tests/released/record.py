"""Records what a release stores, and the results that it gets from it, for every later release to open.

Run it from the root of a checkout of that release:  python PATH/TO/record.py VIDEOS ARCHIVE.tar.xz
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

sys.path.insert(0, "")
import egoaco_jax

ACTIONS = ("take,cup", "pour,milk", "take,milk")
SPLITS = {"v0": "train", "v1": "train", "v2": "validation", "v3": "test"}
SMALL = {"data.size": 32, "data.flow_stack": 2, "model.memory_planes": 4, "run.checkpoint_minutes": 0}
EXPORTS = ("egoaco", "hf_tsn", "lsta_gru", "two_stream")


def egoaco(*words):
    return subprocess.check_output([sys.executable, "-m", "egoaco_jax.main", *map(str, words)], text=True)


def record(videos, folder):
    rows = [
        f"{video}.mp4,{2 * i},{2 * i + 0.4},{action},{split}"
        for video, split in SPLITS.items()
        for i, action in enumerate(ACTIONS)
    ]
    table, dataset = folder / "segments.csv", folder / "dataset"
    table.write_text("\n".join(["video,start,stop,verb,noun,split", *rows]))
    flags = "--annotations", table, "--videos", videos, "--out", dataset
    egoaco("prepare", "csv", *flags, "--short-side", 32, "--flow")
    clips = egoaco_jax.open_dataset(dataset)["test"]
    arrays = {"frames": clips[1].frames(), "flow": clips[1].flow([0, 2], 2)}
    results = {}
    for family in EXPORTS:
        settings = SMALL | {"data.dir": dataset, "model.family": family, "stages.2.epochs": 2}
        if family != "egoaco":
            settings |= {"stages.0.epochs": 0, "stages.2.epochs": 0}
        run = folder / ("run" if family == "egoaco" else "other")
        egoaco("--config", "tiny", "--workdir", run, *(f"--config.{k}={v}" for k, v in settings.items()))
        egoaco("export", run, "--out", folder / family)
        results[family] = egoaco_jax.load(run).predict(clips[1], top=None).to_json()
        shutil.rmtree(folder / "other", ignore_errors=True)
    results["best"] = egoaco_jax.load(folder / "run/best").predict(clips[1], top=None).to_json()
    results["metrics"] = json.loads(egoaco("evaluate", folder / "run", "--split", "test", "--json"))
    shutil.rmtree(folder / "run/tensorboard")  # its file is named after the machine
    np.savez(folder / "pixels.npz", **arrays)
    (folder / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        record(sys.argv[1], Path(name))
        with tarfile.open(sys.argv[2], "w:xz") as archive:
            archive.add(name, ".")
