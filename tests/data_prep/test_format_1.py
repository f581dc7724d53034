"""A dataset that release d3f67cf prepared from tests/faults/seven_videos.csv, with the options below."""

import hashlib
import os
import pickle
import shutil
import tarfile
from pathlib import Path

import pytest

from egoaco_jax import open_dataset
from tests.data_prep.folders import (
    FAULTS,
    assert_tfds_agrees,
    everything,
    rows_of,
    shard_files,
    small,
    videos_in,
)

# As that release reported them.
FINGERPRINT, RECORDS, HELD_OUT = "765721c42ce6f96f754713c5", "29ee03ac25a79c85", {"v4.mp4"}
SEVEN = rows_of("seven_videos")


@pytest.fixture
def out(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1_dataset.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "dataset"


@pytest.fixture
def options(tmp_path):
    videos = shutil.copytree(FAULTS / "videos", tmp_path / "videos")
    for video in videos.iterdir():
        os.utime(video, (1_700_000_000, 1_700_000_000))
    return {"videos": videos, "flow": True}


def test_it_opens_as_it_did_and_nothing_is_written(out):
    before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
    dataset = open_dataset(out, fingerprint=FINGERPRINT)
    jpegs = everything(dataset)[1]
    assert hashlib.sha256(b"".join(jpegs["rgb"] + jpegs["flow"])).hexdigest()[:16] == RECORDS
    assert videos_in(out, "validation") == HELD_OUT
    assert [clip.label for clip in dataset.clips()] == [tuple(row.split(",")[3:]) for row in SEVEN]
    assert len({clip.footage for clip in dataset.clips()}) == 7
    assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before


def test_the_same_input_keeps_shards_split_and_fingerprint(out, options):
    files, before = shard_files(out), open_dataset(out)
    assert small(out, SEVEN, **options) == FINGERPRINT
    assert shard_files(out) == files and videos_in(out, "validation") == HELD_OUT
    after = open_dataset(out)
    assert [after.former_footage[c.footage] for c in before.clips()] == [c.footage for c in after.clips()]
    assert_tfds_agrees(out)


def test_it_still_opens_by_its_fingerprint_after_a_relabelling(out, options):
    files, expected = shard_files(out), everything(open_dataset(out))
    assert small(out, [row.replace("cup", "mug") for row in SEVEN], **options) != FINGERPRINT
    assert shard_files(out) == files and videos_in(out, "validation") == HELD_OUT
    assert everything(open_dataset(out, fingerprint=FINGERPRINT)) == expected


@pytest.mark.parametrize("name", ["clips.json", "dataset.json"])
def test_a_repair_keeps_the_split(out, options, name):
    (out / name).write_bytes((out / name).read_bytes()[:100])
    small(out, SEVEN, **options)
    assert videos_in(out, "validation") == HELD_OUT


@pytest.mark.parametrize("has_receipts", [True, False])
def test_its_reader_outlives_the_upgrade(out, options, has_receipts):
    if not has_receipts:
        shutil.rmtree(out / ".egoaco-prepare")
    (out / "features.json").write_text((out / "features.json").read_text() + "\n")  # As by another TFDS.
    reader = open_dataset(out)
    expected = everything(reader)
    small(out, [row.replace(",0,", ",1,") for row in SEVEN[3:]], **options)
    assert everything(reader) == everything(pickle.loads(pickle.dumps(reader))) == expected


def test_what_it_trained_on_is_never_held_out_even_if_renamed(out, options):
    for number in range(3):
        (options["videos"] / f"v{number}.mp4").rename(options["videos"] / f"w{number}.mp4")
    rows = [*("w" + row[1:] for row in SEVEN[:9]), *(row for row in SEVEN[9:] if "v4" not in row)]
    small(out, rows, **options, overwrite=True)
    assert not videos_in(out, "validation")


def test_it_gains_background_only_when_asked_or_when_its_frames_change_anyway(out, options, capsys):
    released = open_dataset(out)
    assert not released.has_background and released.stretches("train") == []
    assert [clip.time(0) for clip in released.clips()] == [clip.start for clip in released.clips()]
    changed = shutil.copytree(out, out.with_name("changed"))
    assert small(out, SEVEN, **options) == small(out, SEVEN, workers=2, **options) == FINGERPRINT
    assert "add --background" in capsys.readouterr().err
    gained = small(out, SEVEN, background=True, **options)
    assert gained == small(out, SEVEN, **options) != FINGERPRINT
    assert open_dataset(out).has_background and videos_in(out, "validation") == HELD_OUT
    small(changed, SEVEN[1:], **options)
    assert open_dataset(changed).has_background
