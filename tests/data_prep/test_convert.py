"""Conversion that is interrupted, divided, repeated, or meets damaged videos."""

import random
import shutil
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import pytest

from egoaco_jax import UserError, open_dataset
from egoaco_jax.data_prep.footage import Footage
from tests.clocks import all_records, prepare_rows, texture, write_video

ROWS = [f"{name}.mp4,{times},take,cup,train" for name in "abc" for times in ("0.2,1.5", "1,2.1", "3,4")]
FLAGS = ("--shard-frames", 25, "--flow", "--no-background")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    for name, rate in zip("abc", (24, 25, 30), strict=True):
        write_video(folder / f"videos/{name}.mp4", seconds=4, rate=rate)
    return prepare_rows(folder, ROWS, *FLAGS, "--workers", 1)


@pytest.fixture
def folder(undisturbed, tmp_path):
    shutil.copytree(undisturbed.path.parent / "videos", tmp_path / "videos")
    return tmp_path


@pytest.fixture
def converted(monkeypatch):
    """The name of the video of each frame that is converted."""
    names, encode = [], Footage.encode

    def spy(self, ticks, fields):
        names.extend([self.media.path.stem] * len(ticks))
        return encode(self, ticks, fields)

    monkeypatch.setattr(Footage, "encode", spy)
    return names


def assert_same(dataset, expected):
    assert dataset.fingerprint == expected.fingerprint
    assert all_records(dataset) == all_records(expected)
    assert not list(dataset.path.rglob("*.partial"))


def assert_unfinished(path):
    with pytest.raises(UserError, match="unfinished"):
        open_dataset(path)


def test_workers_and_shard_size_change_no_record(folder, undisturbed):
    dataset = prepare_rows(folder, ROWS, "--flow", "--no-background", "--workers", 5)
    assert all_records(dataset) == all_records(undisturbed)
    assert [clip.entry for clip in dataset["train"]] == [clip.entry for clip in undisturbed["train"]]


def test_a_rerun_converts_only_what_changed(folder, undisturbed, converted):
    first = prepare_rows(folder, ROWS, *FLAGS)
    converted.clear()
    assert prepare_rows(folder, ROWS, *FLAGS).fingerprint == first.fingerprint
    relabelled = prepare_rows(folder, [row.replace("cup", "pan") for row in ROWS], *FLAGS)
    assert relabelled["train"][0].noun == "pan" and relabelled.fingerprint != first.fingerprint
    assert not converted
    moved = ["a.mp4,0.1,1.5,take,cup,train", *ROWS[1:]]
    assert len(all_records(prepare_rows(folder, moved, *FLAGS))["rgb"]) > len(first.records["rgb"])
    assert set(converted) == {"a"}
    assert_same(prepare_rows(folder, ROWS, *FLAGS), undisturbed)


@pytest.mark.parametrize("change", [("--quality", 40), ("--short-side", 48), ("--fps", 10), "video"], ids=str)
def test_stale_shards_are_never_reused(folder, undisturbed, change):
    prepare_rows(folder, ROWS, *FLAGS)
    if change == "video":
        write_video(folder / "videos/b.mp4", seconds=4, rate=25, draw=lambda time: texture())
    flags = FLAGS if change == "video" else FLAGS + change
    again = prepare_rows(folder, ROWS, *flags)
    assert again.fingerprint != undisturbed.fingerprint
    assert_same(again, prepare_rows(folder, ROWS, *flags, out="fresh"))
    assert len(list(again.path.rglob("*"))) == len(list((folder / "fresh").rglob("*")))


def test_a_deleted_shard_is_made_again(folder, undisturbed, converted):
    next(prepare_rows(folder, ROWS, *FLAGS).path.glob("*rgb.array_record-00001*")).unlink()
    converted.clear()
    assert_same(prepare_rows(folder, ROWS, *FLAGS), undisturbed)
    assert 0 < len(converted) < 40


def test_parts_make_the_whole_and_the_last_one_finishes(folder, undisturbed, converted):
    for part in ("3/3", "1/3"):
        with pytest.raises(UserError, match="unfinished"):
            prepare_rows(folder, ROWS, *FLAGS, "--part", part)
    assert_same(prepare_rows(folder, ROWS, *FLAGS, "--part", "2/3"), undisturbed)
    assert len(converted) == len(undisturbed.records["rgb"])


def start_process(folder, undisturbed, *flags):
    words = ["csv", "--annotations", undisturbed.path.parent / "segments.csv", "--videos", folder / "videos"]
    words += ["--out", folder / "dataset", "--short-side", 32, *FLAGS, *flags]
    return subprocess.Popen(
        [sys.executable, "-m", "data_prep", *map(str, words)], cwd=Path(__file__).parents[2]
    )


@pytest.mark.slow
def test_kills_at_random_points_change_no_record(folder, undisturbed):
    finished = {}
    for files in sorted(random.Random(0).sample(range(2, 24), 5)):
        process = start_process(folder, undisturbed)
        while process.poll() is None and len(list(folder.glob("dataset/.*/*"))) < files:
            time.sleep(0.001)
        process.kill()
        process.wait()
        assert_unfinished(folder / "dataset")
        receipts = {
            path: path.stat().st_mtime_ns for path in folder.glob("dataset/.*/[0-9a-f]*[0-9a-f].json")
        }
        assert finished.items() <= receipts.items()
        finished = receipts
    assert finished
    assert_same(prepare_rows(folder, ROWS, *FLAGS), undisturbed)


@pytest.mark.slow
def test_parts_can_run_at_once(folder, undisturbed):
    processes = [start_process(folder, undisturbed, "--part", f"{n}/3") for n in (1, 2, 3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert_same(open_dataset(folder / "dataset"), undisturbed)


def write_busy_video(path, **options):
    return write_video(
        path, seconds=4, draw=lambda t: np.roll(texture(), round(t * t * 40), axis=1), **options
    )


def test_damaged_videos_are_all_named_and_good_work_is_kept(folder, converted, egoaco):
    (folder / "videos/b.mp4").write_bytes(b"<html>Not found</html>")
    content = bytearray(write_busy_video(folder / "videos/c.mp4").read_bytes())
    content[len(content) // 4 : len(content) // 3] = bytes(len(content) // 3 - len(content) // 4)
    (folder / "videos/c.mp4").write_bytes(content)
    with pytest.raises(SystemExit, match=r"(?s)b\.mp4 is damaged.*c\.mp4 is damaged.*--skip-damaged"):
        prepare_rows(folder, ROWS, *FLAGS)
    assert_unfinished(folder / "dataset")

    converted.clear()
    dataset = prepare_rows(folder, ROWS, *FLAGS, "--skip-damaged")
    assert dataset.skipped_videos == ("b.mp4", "c.mp4") and not converted
    assert [clip.video for clip in dataset["train"]] == ["a.mp4"] * 3
    assert "Left out as damaged: b.mp4, c.mp4" in egoaco("inspect", dataset.path)

    for name in "bc":
        write_video(folder / f"videos/{name}.mp4", seconds=4)
    assert prepare_rows(folder, ROWS, *FLAGS).skipped_videos == ()
    assert set(converted) == {"b", "c"}


@pytest.mark.parametrize("harm", ["cut", "hole"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"container": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.webm", {"codec": "libvpx", "options": {"g": "10"}}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
def test_missing_bytes_never_become_frozen_frames(tmp_path, name, options, harm):
    path = write_busy_video(tmp_path / "videos" / name, **options)
    content = path.read_bytes()
    third = len(content) // 3
    path.write_bytes(content[:third] + (b"" if harm == "cut" else bytes(third) + content[2 * third :]))
    with pytest.raises(SystemExit, match=f"{name}.*(damaged|incomplete)"):
        prepare_rows(tmp_path, [f"{name},,,take,cup,train"])


def test_other_files_are_never_overwritten(folder):
    with pytest.raises(SystemExit, match="holds other files"):
        prepare_rows(folder, ROWS, out="videos")
    assert len(list((folder / "videos").iterdir())) == 3


def test_a_job_too_large_for_the_disk_is_refused_before_it_starts(folder, converted, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=1000))
    with pytest.raises(SystemExit, match=r"needs about .* of disk"):
        prepare_rows(folder, ROWS)
    assert not converted
