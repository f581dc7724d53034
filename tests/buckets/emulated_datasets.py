"""Datasets in a bucket, and what cannot be in one."""

import pickle
import shutil
import types

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax import buckets
from egoaco_jax.buckets import BucketError, BucketPath
from egoaco_jax.data.bucket_records import announce_copies
from egoaco_jax.data.index import SHARD_NAME
from egoaco_jax.data_prep import kitchen
from egoaco_jax.errors import UserError
from egoaco_jax.files import write_new
from egoaco_jax.leases import lease


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Four videos of noise, with a table for the first three and one for the last three."""
    folder, rng = tmp_path_factory.mktemp("videos"), np.random.default_rng(0)
    for i in range(4):
        kitchen.write_video(
            folder / f"{i}.mp4", rng.integers(0, 255, (10, 32, 32, 3), np.uint8), size=(32, 32)
        )
    for name, chosen in (("first", "012"), ("last", "123")):
        rows = "".join(f"{i}.mp4,,,cut,train\n" for i in chosen)
        (folder / f"{name}.csv").write_text(f"video,start,stop,label,split\n{rows}")
    return folder


@pytest.fixture
def prepare(videos):
    def run(out, table="first", **options):
        table = videos / f"{table}.csv"
        return egoaco_jax.prepare(annotations=table, videos=videos, out=out, shard_frames=10, **options)

    return run


def frames(dataset):
    return [clip.frames().tobytes() for clip in dataset.clips()]


def shards(files):
    return {name: content for name, content in files.items() if SHARD_NAME.fullmatch(name)}


def uploads(bucket):
    return [request for request in bucket.requests if "/upload/" in request and "array_record-0" in request]


def test_a_dataset_is_the_same_as_on_a_disk(bucket, prepare, tmp_path, egoaco):
    bucket.drop(0.2)
    ours, theirs = prepare("gs://bucket/same"), prepare(tmp_path / "disk")
    assert ours.fingerprint == theirs.fingerprint and not [*(tmp_path / "cache").rglob("*record*")]
    on_disk = {file.name: file.read_bytes() for file in theirs.path.iterdir() if file.is_file()}
    assert {name: content for name, content in bucket.files("same").items() if "/" not in name} == on_disk
    for_a_worker = pickle.loads(pickle.dumps(egoaco_jax.open_dataset("gs://bucket/same/")))
    assert frames(for_a_worker) == frames(egoaco_jax.open_dataset(theirs.path))
    assert "All 30 records are sound" in egoaco("inspect", "gs://bucket/same", "--verify")
    egoaco("inspect", theirs.path, "--sheet", "gs://bucket/sheet.png")
    assert {"same/contact-sheet.jpg", "sheet.png"} <= bucket.files().keys()


def test_only_new_shards_travel_and_a_reader_keeps_its_version(bucket, prepare, tmp_path):
    out = prepare("gs://bucket/versions").path
    (out / "notes.txt").write_text("mine")
    reader, expected = egoaco_jax.open_dataset(out), frames(egoaco_jax.open_dataset(prepare("first").path))
    bucket.requests.clear()
    prepare(out, "last")
    assert len(uploads(bucket)) == 1
    assert not [request for request in bucket.requests if "alt=media" in request and "record" in request]
    assert frames(reader) == frames(egoaco_jax.open_dataset(out, reader.fingerprint)) == expected
    assert frames(egoaco_jax.open_dataset(out)) == frames(
        egoaco_jax.open_dataset(prepare("last", "last").path)
    )
    prepare(out, "last")
    stored = bucket.files(out)
    assert len(shards(stored)) == 3 and not [name for name in stored if name.endswith(".shard")]
    assert stored["notes.txt"] == b"mine"


@pytest.mark.parametrize("cut_at", ["array_record-00002", "versions/dataset.json", "versions/clips.json"])
def test_an_upload_that_is_cut_short_leaves_a_whole_version(bucket, prepare, cut_at, capsys):
    out = f"gs://bucket/{cut_at[-8:]}/versions"
    known = {prepare(name, name).fingerprint: name for name in ("first", "last")}
    prepare(out)
    bucket.fault = lambda request: "forbidden" if request.startswith("POST") and cut_at in request else None
    with pytest.raises(BucketError, match=r"Forbidden.*credentials"):
        prepare(out, "last")
    between = egoaco_jax.open_dataset(out)
    assert frames(between) == frames(egoaco_jax.open_dataset(known[between.fingerprint]))
    bucket.drop(0)
    capsys.readouterr()
    assert known[prepare(out, "last").fingerprint] == "last" and "frames need" not in capsys.readouterr().err
    assert egoaco_jax.inspect(out, verify=True).verified_records == 30


def test_a_damaged_copy_is_fetched_again_and_a_damaged_shard_is_named(bucket, prepare, tmp_path, egoaco):
    out = prepare("gs://bucket/damage").path
    expected = frames(egoaco_jax.open_dataset(out))
    for copy in (tmp_path / "cache").rglob("*.shard"):
        copy.write_bytes(bytes(copy.stat().st_size))
    assert frames(egoaco_jax.open_dataset(out)) == expected
    name, content = min(shards(bucket.files(out)).items())
    (out / name).write_bytes(content[::-1])
    with pytest.raises(SystemExit, match=f"(?s)damaged shards.*{out / name}"):
        egoaco("inspect", out, "--verify")
    (out / name).unlink()
    prepare(out)
    assert bucket.files(out)[name] == content


def test_a_dataset_that_cannot_be_copied_is_refused(bucket, prepare, monkeypatch):
    dataset = egoaco_jax.open_dataset(prepare("gs://bucket/large").path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=200_000))
    with pytest.raises(UserError, match="XDG_CACHE_HOME"):
        announce_copies(dataset.records["rgb"])


def test_prepare_leaves_other_files_and_other_jobs_alone(bucket, prepare):
    BucketPath("gs://bucket/theirs/a.txt").write_text("a")
    with pytest.raises(UserError, match="gs://bucket/theirs holds other files"):
        prepare("gs://bucket/theirs")
    with lease(BucketPath("gs://bucket/busy"), "", 1), pytest.raises(UserError, match="another `prepare`"):
        prepare("gs://bucket/busy")
    with pytest.raises(UserError, match="--part needs"):
        prepare("gs://bucket/busy", part=(1, 2))
    with pytest.raises(UserError, match=r"cannot write in gs://none/data \(No such object or bucket"):
        prepare("gs://none/data")
    assert not prepare("gs://bucket/busy", dry_run=True).is_complete
    assert not bucket.files("busy") and bucket.files("theirs") == {"a.txt": b"a"}


def test_a_file_that_travels_in_pieces_arrives_whole(bucket, tmp_path):
    file, content = BucketPath("gs://bucket/large.bin"), np.random.default_rng(0).bytes(60 << 20)
    (tmp_path / "up").write_bytes(content)
    bucket.drop(0.4)
    file.upload(tmp_path / "up")
    file.download(tmp_path / "down")
    assert (tmp_path / "down").read_bytes() == content and bucket.faults.keys() - {None}


def test_a_lost_answer_makes_no_second_file_and_a_long_failure_is_named(bucket, monkeypatch):
    file, faults = BucketPath("gs://bucket/new/a.csv"), iter(["answer lost"])
    bucket.fault = lambda request: next(faults, None) if request.startswith("POST") else None
    assert [write_new(file, content).name for content in (b"1", b"2\r", b"1")] == [
        "a.csv",
        "a-2.csv",
        "a.csv",
    ]
    assert bucket.files("new") == {"a.csv": b"1", "a-2.csv": b"2\r"}
    monkeypatch.setattr(buckets, "PATIENCE_MINUTES", 0.01)
    bucket.fault = lambda request: "unavailable"
    with pytest.raises(BucketError, match=r"cannot use gs://bucket/new/a\.csv .*503"):
        file.is_dir()


@pytest.mark.parametrize(
    "command",
    [
        "prepare csv --annotations gs://bucket/a --videos . --out new",
        "prepare folders --videos gs://bucket/a --out new",
        "prepare epic55 --annotations . --frames gs://bucket/a --out new",
        "train --config gs://bucket/a",
        "plan --config tiny --plugin gs://bucket/a",
        "predict model gs://bucket/a",
        "predict model v.mp4 --out gs://bucket/a --json",
        "predict model v.mp4 --timeline --summary gs://bucket/a",
        "explain model gs://bucket/a --out new",
        "explain model v.mp4 --font gs://bucket/a --out new",
        "review model gs://bucket/a --out new",
        "review model v.mp4 --out gs://bucket/a",
        "import gs://bucket/a --out new",
        "import a.pth --verbs gs://bucket/a --out new",
    ],
)
def test_what_has_to_be_on_this_machine_is_refused_at_once(bucket, egoaco, command, tmp_path):
    with pytest.raises(SystemExit, match=r"on this machine.*gs://bucket/a|gs://bucket/a.*on this machine"):
        egoaco(*command.split())
    assert not bucket.requests and not (tmp_path / "new").exists()
