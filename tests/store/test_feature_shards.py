"""The folder of shards, through kills, damage, a full disk and a second writer."""

import contextlib
import os
import resource
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

from egoaco_jax.data.records import MAX_OPEN_SHARDS
from egoaco_jax.errors import UserError
from egoaco_jax.store import feature_shards
from egoaco_jax.store.feature_shards import KEY, FeatureShards, store_folder

# NumPy drops the zeros that end a string, and keys must not mind.
RECORDS = {number.to_bytes(16, "little"): bytes([number]) * 1000 for number in range(200)}
KEYS = np.frombuffer(b"".join(RECORDS), KEY)


@pytest.fixture
def shards(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_shards, "_SHARD_BYTES", 2000)
    return FeatureShards(tmp_path / "store" / "features")


def test_records_are_found_again_with_few_files_open(shards):
    before = psutil.Process().num_fds()
    list(shards.write(RECORDS.items()))
    assert len(list(shards.folder.iterdir())) == 100
    assert list(map(bytes, FeatureShards(shards.folder).read(KEYS[::-1]))) == list(RECORDS.values())[::-1]
    assert psutil.Process().num_fds() <= before + MAX_OPEN_SHARDS
    assert shards.folder.parent.stat().st_mode & 0o77 == 0


def test_a_writer_that_is_stopped_keeps_what_it_wrote(shards):
    with contextlib.closing(shards.write(RECORDS.items())) as writing:
        for _ in range(5):
            next(writing)
    assert np.flatnonzero(FeatureShards(shards.folder).has(KEYS)).tolist() == [0, 1, 2, 3, 4]


KILLED = """
import contextlib, os, pathlib, signal, sys
from egoaco_jax.store import feature_shards
feature_shards._SHARD_BYTES = 2000
shards, exits = feature_shards.FeatureShards(pathlib.Path(sys.argv[1])), contextlib.ExitStack()
list(shards.take_turn(exits))
for count, _ in enumerate(shards.write((n.to_bytes(16, "little"), bytes([n]) * 1000) for n in range(9)), 1):
    if count == 5:
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
def test_a_kill_loses_one_shard_and_leaves_neither_lock_nor_litter(shards):
    assert subprocess.run([sys.executable, "-c", KILLED, shards.folder], check=False).returncode == -9
    assert list(shards.folder.glob("*.partial"))
    with contextlib.ExitStack() as exits:
        assert next(shards.take_turn(exits), "at once") == "at once"
    assert shards.has(KEYS).sum() == 4 and not list(shards.folder.glob("*.partial"))


def test_a_second_writer_waits_and_then_finds_the_firsts_records(shards):
    other = FeatureShards(shards.folder)
    with contextlib.ExitStack() as others_turn:
        waiting = other.take_turn(others_turn)
        with contextlib.ExitStack() as turn:
            assert not list(shards.take_turn(turn))
            next(waiting)
            list(shards.write(list(RECORDS.items())[:3]))
            next(waiting)
        assert not list(waiting) and other.has(KEYS).sum() == 3


def test_no_changed_byte_gives_a_wrong_record(shards):
    some = dict(list(RECORDS.items())[1:3])
    list(shards.write(some.items()))
    (file,) = shards.folder.iterdir()
    whole, refused = file.read_bytes(), 0
    for place in range(0, 2400, 37):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            assert list(map(bytes, FeatureShards(shards.folder).read(KEYS[1:3]))) == list(some.values())
        except KeyError:
            refused += 1
            assert not file.exists()
    assert refused >= 2000 // 37


def test_a_write_that_fails_is_explained_and_leaves_no_bad_shard(shards):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 24, limits[1]))
    try:
        with pytest.raises(UserError, match=r"cannot be written in .*run\.feature_store"):
            list(shards.write([(bytes(16), os.urandom(1 << 25))]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(shards.folder.iterdir())


def test_a_place_that_cannot_hold_the_store_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"cannot write in .*run\.feature_store"):
        next(FeatureShards(tmp_path / "file" / "features").take_turn(contextlib.ExitStack()))
    with pytest.raises(UserError, match="or gs://BUCKET"):
        store_folder("s3://bucket/features")
