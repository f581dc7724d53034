"""`prepare` over a dataset that is being read is killed, or meets a full disk, at each of its steps."""

import errno
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from egoaco_jax import UserError, open_dataset
from tests.data_prep.folders import (
    FAULTS,
    assert_tfds_agrees,
    everything,
    prepare_killed,
    rows_of,
    shard_bytes,
    small,
    write_table,
)

HEADER = "video,start,stop,verb,noun,split"
OLD = rows_of("relabel_before")[:6]
NEW = [*OLD[:3], "v1.mp4,1,5,wash,pan,train"]  # One shard is kept, and one is replaced.
OPTIONS = {"header": HEADER, "shard_frames": 8, "background": False}


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interruptions")
    small(folder / "old", OLD, **OPTIONS)
    small(folder / "new", NEW, **OPTIONS)
    return open_dataset(folder / "old"), open_dataset(folder / "new")


def assert_survived(out, reader, versions):
    """Returns whether the folder had switched already."""
    old, new = map(everything, versions)
    found = everything(open_dataset(out))
    assert found in (old, new)
    assert everything(reader) == everything(open_dataset(out, reader.fingerprint)) == old
    return found == new


def assert_completes(out, versions):
    small(out, NEW, **OPTIONS)
    assert everything(open_dataset(out)) == everything(versions[1])
    assert shard_bytes(out) == versions[1].num_bytes and not list(out.rglob("*.partial"))
    assert_tfds_agrees(out)


@pytest.mark.parametrize(
    ("owner", "step"),
    [
        (Path, "replace"),
        *(pytest.param(Path, step, marks=pytest.mark.slow) for step in ("write_bytes", "touch")),
        pytest.param(os, "fsync", marks=pytest.mark.slow),
    ],
)
def test_a_failure_at_any_step_loses_nothing(versions, tmp_path, monkeypatch, owner, step):
    real, switched = getattr(owner, step), []
    for limit in itertools.count():
        out = shutil.copytree(versions[0].path, tmp_path / f"dataset{limit}")
        reader, calls = open_dataset(out), itertools.count()

        def failing(*arguments, limit=limit, calls=calls, **options):
            if next(calls) >= limit:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments, **options)

        with monkeypatch.context() as patch:
            patch.setattr(owner, step, failing)
            try:
                small(out, NEW, **OPTIONS)
                break
            except UserError as error:
                assert "No space left" in str(error)
        switched.append(assert_survived(out, reader, versions))
        del reader
        assert_completes(out, versions)
    assert switched == sorted(switched) and set(switched) == {False, True}
    assert step != "replace" or limit > 10


@pytest.mark.slow
def test_a_kill_at_any_step_loses_nothing(versions, tmp_path):
    flags = ["--videos", FAULTS / "videos", "--short-side", 16, "--fps", 2, "--shard-frames", 8]
    flags.append("--no-background")
    switched = []
    for limit in itertools.count():
        out = shutil.copytree(versions[0].path, tmp_path / f"dataset{limit}")
        reader = open_dataset(out)
        if not prepare_killed(limit, "--annotations", write_table(out, NEW, HEADER), "--out", out, *flags):
            break
        switched.append(assert_survived(out, reader, versions))
        del reader
        assert_completes(out, versions)
    assert switched == sorted(switched) and set(switched) == {False, True}


@pytest.fixture
def disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=9m", "tmpfs", folder], check=False).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.slow
def test_a_disk_that_fills_at_any_step_loses_nothing(versions, disk, tmp_path):
    """The room grows a page at a time wherever the small files are written."""
    table, switched = write_table(tmp_path / "new", NEW, HEADER), []
    shard = shard_bytes(versions[1].path) // len(versions[1].records["rgb"].shard_ranges())
    for room in itertools.chain([0, 8192, shard // 2], itertools.count(shard - 4096, 4096)):
        out = shutil.copytree(versions[0].path, disk / "dataset")
        reader = open_dataset(out)
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))
        try:
            small(out, table, **OPTIONS)
            break
        except UserError as error:
            assert "room" in str(error)
        switched.append(assert_survived(out, reader, versions))
        del reader
        (disk / "ballast").unlink()
        assert_completes(out, versions)
        shutil.rmtree(out)
    assert len(switched) > 6


@pytest.mark.slow
def test_a_read_only_dataset_opens_and_is_refused_as_an_output_before_any_work(
    versions, disk, tmp_path, capsys
):
    small(out := disk / "dataset", old := write_table(tmp_path / "old", OLD, HEADER), **OPTIONS)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert small(out, old, **OPTIONS) == versions[0].fingerprint
    reader = open_dataset(out)
    capsys.readouterr()
    for folder in (out, disk / "new/dataset"):
        with pytest.raises(UserError, match=r"cannot be written \(Read-only"):
            small(folder, "seven_videos")
    assert "frames need" not in capsys.readouterr().err
    subprocess.run(["mount", "-o", "remount,rw", disk], check=True)
    small(out, NEW, **OPTIONS)
    assert assert_survived(out, reader, versions)
