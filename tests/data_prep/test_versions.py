"""Preparing again into a folder that holds a dataset."""

import json
import pickle
import shutil

import pytest

from egoaco_jax import UserError, open_dataset
from tests.data_prep.folders import (
    FAULTS,
    assert_tfds_agrees,
    everything,
    rows_of,
    shard_bytes,
    shard_files,
    small,
)

SEVEN = rows_of("seven_videos")
# Other frames are stored, since each video's first half second is unwatched.
SHIFTED = [row.replace(",0,1.5", ",0.5,2") for row in SEVEN]
SHIFTED += [f"v{number}.mp4,0.5,,background," for number in range(7)]
RELABELLED = [row.replace("cup", "mug") for row in SEVEN]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    small(out := tmp_path_factory.mktemp("versions") / "dataset", "seven_videos")
    return open_dataset(out)


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original.path, tmp_path / "dataset")


def test_relabelling_touches_no_shard_and_strands_no_run(tmp_path):
    first = small(out := tmp_path / "dataset", "relabel_before")
    expected, files = everything(open_dataset(out)), shard_files(out)
    assert small(out, "relabel_after") != first
    assert shard_files(out) == files
    assert open_dataset(out)["validation"][0].action == "pour milk"
    assert everything(open_dataset(out, fingerprint=first)) == expected != everything(open_dataset(out))
    assert json.loads((out / "clips.json").read_text())["clips"][12][5:7] == ["pour", "milk"]
    assert_tfds_agrees(out)


def test_a_reader_keeps_its_version_and_the_disk_is_freed_after_it(out, original, capsys):
    reader = open_dataset(out)
    reader["train"][0].frames()
    for rows in (SEVEN[3:], SHIFTED, SHIFTED[6:]):
        small(out, rows)
        assert reader["train"][0].frames().tobytes() == original["train"][0].frames().tobytes()
        assert everything(reader) == everything(pickle.loads(pickle.dumps(reader))) == everything(original)
    assert "Keeping" in capsys.readouterr().err and shard_bytes(out) > open_dataset(out).num_bytes
    assert_tfds_agrees(out)
    del reader
    small(out, SHIFTED[6:])
    assert "Deleted" in capsys.readouterr().err and shard_bytes(out) == open_dataset(out).num_bytes
    with pytest.raises(UserError, match=f"no longer holds version {original.fingerprint}"):
        open_dataset(out, fingerprint=original.fingerprint)


def test_an_earlier_version_opens_for_as_long_as_its_shards_are_used(out, original, tmp_path):
    small(out, RELABELLED)
    small(out, SEVEN, flow=True)
    assert shard_files(out).keys().isdisjoint(shard_files(original.path))
    copy = shutil.copytree(out, tmp_path / "copy")
    assert shard_bytes(copy) == open_dataset(copy).num_bytes
    assert everything(open_dataset(copy, fingerprint=original.fingerprint)) == everything(original)


def test_a_copy_without_the_work_folder_opens_and_its_reader_is_safe(out, original):
    shutil.rmtree(out / ".egoaco-prepare")
    reader = open_dataset(out)
    small(out, SHIFTED)
    assert everything(reader) == everything(original) != everything(open_dataset(out))


def test_copies_of_a_video_may_fill_equal_shards(tmp_path):
    rows = ["v0.mp4,0,2,take,cup", "copies/v0 (1).mp4,0,2,take,cup"]
    small(out := tmp_path / "dataset", rows, shard_frames=4, background=False)
    assert len(shard_files(out)) == 2
    assert_tfds_agrees(out)


def test_a_successor_that_fails_leaves_the_dataset_whole(out, original, monkeypatch):
    with pytest.raises(UserError, match=r"bad\.mp4"):
        small(out, "one_damaged")
    usage = shutil.disk_usage(out)._replace(free=10)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(UserError, match="make room"):
        small(out, SHIFTED)
    assert everything(open_dataset(out)) == everything(original)


@pytest.mark.parametrize(
    "rows", [rows_of("chapters"), SEVEN[:9], SEVEN[::3]], ids=["other", "videos", "rows"]
)
def test_losing_most_of_a_dataset_needs_overwrite(out, original, rows):
    own_files = [out / "notes.txt", out / ".egoaco-prepare/notes.txt"]
    for path in own_files:
        path.write_text("mine")
    with pytest.raises(UserError, match=r"21 clips.*would be deleted.*--overwrite"):
        small(out, rows)
    assert everything(open_dataset(out)) == everything(original)
    small(out, rows, overwrite=True)
    assert len(open_dataset(out).clips()) == len(rows) and shard_bytes(out) == open_dataset(out).num_bytes
    assert all(path.read_text() == "mine" for path in own_files)


def test_skipping_most_videos_as_damaged_needs_overwrite(out, tmp_path):
    videos = shutil.copytree(FAULTS / "videos", tmp_path / "videos")
    for number in range(5):
        (videos / f"v{number}.mp4").write_bytes(b"")
    with pytest.raises(UserError, match=r"v4\.mp4.*\n.*--skip-damaged"):
        small(out, SEVEN, videos=videos)
    with pytest.raises(UserError, match="--overwrite"):
        small(out, SEVEN, videos=videos, skip_damaged=True)


HARMS = {
    "truncated": lambda content: content[: len(content) // 2],
    "an empty object": lambda content: b"{}",
    "another number": lambda content: content.replace(b"9", b"8").replace(b"0,", b"1,") + b" ",
    "deleted": None,
}
FILES = [
    "clips.json",
    "dataset.json",
    "dataset_info.json",
    "features.json",
    "*-00001-*",
    ".*/*.json",
    ".*/*l",
]


@pytest.mark.parametrize(
    "harm", [pytest.param(name, marks=[pytest.mark.slow] * (name != "truncated")) for name in HARMS]
)
@pytest.mark.parametrize("pattern", FILES)
def test_running_prepare_again_repairs_any_file(out, original, pattern, harm):
    path = next(out.glob(pattern))
    content = path.read_bytes()
    path.unlink()
    if HARMS[harm]:
        path.write_bytes(HARMS[harm](content))
    if pattern in FILES[:2]:
        with pytest.raises(UserError, match=r"egoaco prepare.* again"):
            open_dataset(out)
    assert small(out, "seven_videos") == original.fingerprint
    assert everything(open_dataset(out)) == everything(original)
    assert_tfds_agrees(out)
    small(out, RELABELLED)
    assert everything(open_dataset(out, fingerprint=original.fingerprint)) == everything(original)


def test_an_unfinished_successors_work_outlives_a_rerun_of_the_old_table(out, capsys):
    small(out, SHIFTED, part=(1, 2))
    small(out, "seven_videos")
    assert "up to date" in capsys.readouterr().err
    assert small(out, SHIFTED, part=(2, 2))


def test_a_newer_format_is_not_replaced(out):
    (out / "dataset.json").write_text('{"format_version": 3}')
    with pytest.raises(UserError, match=r"format 3.*upgrade"):
        small(out, SEVEN, overwrite=True)
