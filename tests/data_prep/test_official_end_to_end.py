"""Miniature official trees through prepare, train, evaluate and submit."""

import json
import subprocess
import sys
import zipfile

import pytest

from egoaco_jax import open_dataset
from tests.clocks import prepare, prepare_rows, write_video
from tests.data_prep import miniatures

pytestmark = pytest.mark.slow

ONE_STAGE = ("--config=tiny", "--config.stages.1.epochs=0", "--config.stages.2.epochs=0")


def train(egoaco, folder, split):
    splits = f"--config.data.train_split={split}", "--config.data.validation_split="
    egoaco(*ONE_STAGE, *splits, f"--config.data.dir={folder / 'dataset'}", "--workdir", folder / "run")


def evaluate(egoaco, folder, split):
    return json.loads(egoaco("evaluate", folder / "run", "--split", split, "--json"))


@pytest.mark.parametrize(
    ("edition", "layout", "route", "splits", "files", "metric", "classes"),
    [
        (
            "epic55",
            "original",
            "--frames",
            ("baradel_train", "baradel_validation"),
            {"test_s1": "seen.json", "test_s2": "unseen.json"},
            "verb_precision",
            (125, 352),
        ),
        (
            "epic100",
            "downloader",
            "--videos",
            ("train", "validation"),
            {"test": "test.json"},
            "action_unseen_top1",
            (97, 300),
        ),
    ],
    ids=["epic55", "epic100"],
)
def test_epic_ends_in_a_submission(
    tmp_path, shared_data, egoaco, edition, layout, route, splits, files, metric, classes
):
    videos = miniatures.real_epic_rows(tmp_path / "annotations", edition, shared_data)
    root = miniatures.epic_tree(tmp_path / "tree", videos, layout)
    prepare(edition, tmp_path / "annotations", tmp_path / "dataset", route, root)
    train(egoaco, tmp_path, splits[0])
    assert 0 <= evaluate(egoaco, tmp_path, splits[1])[metric] <= 100
    for split in files:
        assert "verb_top1" not in evaluate(egoaco, tmp_path, split)

    scores = (tmp_path / f"run/scores/{split}.npz" for split in files)
    egoaco("submit", *scores, "--out", tmp_path / "submission.zip")
    with zipfile.ZipFile(tmp_path / "submission.zip") as archive:
        assert sorted(archive.namelist()) == sorted(files.values())
        for split, name in files.items():
            results = json.loads(archive.read(name))["results"]
            assert list(results) == [clip.id for clip in open_dataset(tmp_path / "dataset")[split]]
            assert {(len(result["verb"]), len(result["noun"])) for result in results.values()} == {classes}


def test_egtea_ends_in_its_metrics(tmp_path, shared_data, egoaco):
    annotations = miniatures.egtea_tree(tmp_path, shared_data)
    prepare("egtea", annotations, tmp_path / "dataset", "--videos", tmp_path / "cropped_clips")
    train(egoaco, tmp_path, "train2")
    assert {"action_top1", "action_mean_class"} <= set(evaluate(egoaco, tmp_path, "test2"))


def test_ten_thousand_clips_train_with_few_file_descriptors(tmp_path):
    write_video(tmp_path / "videos/a.mp4", seconds=40)
    times = ((n % 400 / 10 + n // 400 / 10_000, (n % 400 + 1) / 10) for n in range(10_000))
    rows = [f"a.mp4,{a:.4f},{b},verb{n % 3},noun{n % 5},train" for n, (a, b) in enumerate(times)]
    dataset = prepare_rows(tmp_path, rows, "--shard-frames", 3)
    assert len(dataset.records["rgb"].shard_ranges()) == 400
    flags = "--config.stages.0.epochs=0.1", f"--config.data.dir={dataset.path}", "--workdir", tmp_path / "run"
    command = [sys.executable, "-m", "egoaco_jax.main", *ONE_STAGE, *flags]
    command += ["--config.batch_size=50", "--config.data.size=32", "--config.data.frames=2"]
    subprocess.run(["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *command], check=True)
    assert (tmp_path / "run/metrics.jsonl").read_text()
