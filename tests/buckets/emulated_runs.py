"""Training, and every command that takes a model, with paths in a bucket."""

import json
import shutil
import sys
import tarfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import egoaco_jax
from egoaco_jax import buckets
from egoaco_jax.buckets import BucketPath
from egoaco_jax.config import load_config
from egoaco_jax.data_prep import kitchen
from egoaco_jax.errors import UserError
from egoaco_jax.main import main
from egoaco_jax.store.models import read_model
from egoaco_jax.store.runs import read_run
from egoaco_jax.training.logs import Logs
from tests.buckets.emulator import FAULTS
from tests.training.jobs import TIMEOUT, Job

DATA, RUN = "gs://bucket/data", "gs://bucket/runs/a [1]"
ONE_STAGE = {
    "stages.0.epochs": 2,
    "stages.1.epochs": 0,
    "stages.2.epochs": 0,
    "data.validation_split": "test",
}
# The command, but with each step waiting for its checkpoint, so that the kill comes at a known point.
PACED = """
import sys, gcsfs.retry
from egoaco_jax.main import main
from egoaco_jax.store.bucket_checkpoints import BucketCheckpoints
from tests.buckets.conftest import NO_PAUSES

gcsfs.retry.asyncio, BucketCheckpoints.check = NO_PAUSES, BucketCheckpoints.close
main(sys.argv[4:])
"""


def job_on(dataset, folder, **settings):
    job = Job(dataset, folder)
    job.settings |= ONE_STAGE | settings
    return job


def prepare(videos, out):
    words = (
        "csv",
        "--annotations",
        videos / "segments.csv",
        "--videos",
        videos,
        "--short-side",
        kitchen.HEIGHT,
    )
    main(["prepare", *map(str, words), "--shard-frames", "200", "--out", str(out)])


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    return kitchen.render(tmp_path_factory.mktemp("videos"), 32).parent


@pytest.fixture(scope="module")
def on_disk(videos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("disk")
    prepare(videos, folder / "data")
    job = job_on(folder / "data", folder / "run")
    main(job.flags())
    return job


def logged_steps(events):
    """Of TensorBoard's records: a length, its checksum, an event, its checksum."""
    while events:
        end = 12 + int.from_bytes(events[:8], "little")
        event = Event.FromString(events[12:end])
        if any(value.tag == "train/loss" for value in event.summary.value):
            yield event.step
        events = events[end + 4 :]


def test_a_killed_run_on_a_bad_network_ends_as_one_on_a_disk(
    bucket, videos, on_disk, egoaco, tmp_path, capsys
):
    bucket.drop(0.2)
    prepare(videos, DATA)

    job, midway, dropping = job_on(DATA, RUN), threading.Event(), bucket.fault

    def until_midway(request):
        if len(bucket.files(f"{RUN}/checkpoints/3")) > 3:
            midway.set()
        return "request lost" if midway.is_set() else dropping(request)

    bucket.fault = until_midway
    try:
        job.wait_until(
            job.start(env={"TMPDIR": str(tmp_path)}, prefix=(sys.executable, "-c", PACED)), midway.is_set
        )
    finally:
        job.end_processes()

    shutil.rmtree(tmp_path / "cache")  # It goes on on another machine.
    bucket.drop(0.2)
    capsys.readouterr()
    main(["--workdir", RUN])
    messages = capsys.readouterr().err
    assert "Resuming after step 2 of 8" in messages and "damaged" not in messages
    Job(DATA, bucket.copy_out(RUN, tmp_path / "copy")).assert_same_as(on_disk)
    stored = bucket.files(RUN)
    assert len({name.split("/")[1] for name in stored if name.startswith("checkpoints/")}) == 2
    assert ".lock" not in stored
    events = b"".join(bucket.files(f"{RUN}/tensorboard").values())
    assert set(logged_steps(events)) == set(range(1, 9))

    assert egoaco("evaluate", RUN, "--json") == egoaco("evaluate", on_disk.folder, "--json")
    egoaco("export", RUN, "--out", "gs://bucket/model")
    egoaco("export", on_disk.folder, "--out", tmp_path / "model")
    assert bucket.files("model") == {file.name: file.read_bytes() for file in (tmp_path / "model").iterdir()}
    assert read_run(f"{RUN}/best")[0].step == read_run(on_disk.folder / "best")[0].step
    assert all(bucket.faults[fault] > 10 for fault in FAULTS)


def test_every_step_is_taken_while_the_bucket_is_down(bucket, on_disk, monkeypatch, tmp_path, capsys):
    write, last_step = Logs.write, threading.Event()

    def write_and_note(logs, step, stage, split, values):
        bucket.fault = lambda request: None if last_step.is_set() else "unavailable"
        write(logs, step, stage, split, values)
        if split == "validation" and step == 8:
            threading.Timer(2, last_step.set).start()

    monkeypatch.setattr(Logs, "write", write_and_note)
    monkeypatch.setattr(buckets, "PATIENCE_MINUTES", TIMEOUT / 60)
    main(job_on(on_disk.settings["data.dir"], "gs://bucket/down").flags())
    assert "Trying for up to" in capsys.readouterr().err
    Job(DATA, bucket.copy_out("down", tmp_path / "copy")).assert_same_as(on_disk)


def test_a_run_that_has_lost_its_folder_saves_nothing(bucket, on_disk, monkeypatch):
    write = Logs.write

    def write_and_lose(logs, step, *line):
        BucketPath("gs://bucket/lost/.lock").write_bytes(b"a run that found this one dead")
        write(logs, step, *line)

    monkeypatch.setattr(Logs, "write", write_and_lose)
    monkeypatch.setattr("egoaco_jax.leases.LEASE_SECONDS", TIMEOUT)  # No renewal crosses that write.
    with pytest.raises(SystemExit, match="another run is using gs://bucket/lost"):
        main(job_on(on_disk.settings["data.dir"], "gs://bucket/lost").flags())
    assert bucket.files("lost").keys() <= {".lock", "run.json"}
    assert b"dead" in bucket.files("lost")[".lock"]


def copy_in(folder, to):
    for file in folder.rglob("*"):
        if file.is_file():
            (BucketPath(to) / str(file.relative_to(folder))).upload(file)
    return to


def test_what_the_first_release_stored_opens_from_a_bucket(bucket, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "released" / "version1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    old = copy_in(tmp_path / "old", "gs://bucket/old")
    clip = egoaco_jax.open_dataset(f"{old}/dataset")["test"][1]
    np.testing.assert_array_equal(clip.frames(), np.load(tmp_path / "old" / "pixels.npz")["frames"])
    for model in ("run", "run/best", "egoaco"):
        np.testing.assert_equal(read_model(f"{old}/{model}")[1], read_model(tmp_path / "old" / model)[1])


def test_a_damaged_checkpoint_is_set_aside_and_a_refusal_is_not_damage(bucket, on_disk, tmp_path):
    run = copy_in(on_disk.folder, "gs://bucket/damaged")
    job = job_on(on_disk.settings["data.dir"], run)
    bucket.fault = lambda request: "forbidden" if "alt=media" in request and "/weights/" in request else None
    with pytest.raises(SystemExit, match=r"cannot read the checkpoint gs://.*Nothing was changed"):
        main(job.flags())
    bucket.drop(0)
    largest = max(
        (stored := bucket.files(f"{run}/checkpoints/8/weights")), key=lambda name: len(stored[name])
    )
    BucketPath(run, "checkpoints/8/weights", largest).write_bytes(stored[largest][::-1])
    main(job.flags())
    assert bucket.files(f"{run}/damaged-checkpoint-8/weights").keys() == stored.keys()
    Job(DATA, bucket.copy_out(run, tmp_path / "copy")).assert_same_as(on_disk)


def test_another_machine_finds_the_stored_features(bucket, on_disk, tmp_path, capsys):
    def train(name):
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        job = job_on(on_disk.settings["data.dir"], tmp_path / name, cached_views=1)
        main(job.flags({"run.feature_store": "gs://bucket/features"}))
        return job, capsys.readouterr().err

    bucket.drop(0.2)
    (first, computed), (second, found) = train("first"), train("second")
    assert "Features of 0 time steps found" in computed
    assert " and 0 to compute" in found and "of 0 time steps" not in found
    second.assert_same_as(first)

    name, content = max(bucket.files("features").items(), key=lambda item: len(item[1]))
    BucketPath("gs://bucket/features", name).write_bytes(content[: len(content) // 2])
    third, repaired = train("third")
    assert "which was damaged" in repaired and name not in bucket.files("features")
    third.assert_same_as(first, 1e-5)


def test_a_config_that_renders_its_data_puts_it_beside_the_run(bucket, videos, monkeypatch):
    monkeypatch.setattr(kitchen, "render", lambda folder, clips: shutil.copytree(videos, folder))
    settings = [f"{key}={value}" for key, value in ONE_STAGE.items()]
    config = load_config("tiny", [*settings, "batch_size=8", "data.synthetic_clips=32"])
    egoaco_jax.train_and_evaluate(config, "gs://bucket/demo")
    description = read_run("gs://bucket/demo")[0]
    assert description.config.data.dir == "gs://bucket/demo/kitchen/dataset"


def test_the_other_commands_read_and_write_in_a_bucket(bucket, on_disk, videos, egoaco, tmp_path):
    run, out = copy_in(on_disk.folder, "gs://bucket/other/run"), "gs://bucket/other/out"
    data, video = copy_in(on_disk.settings["data.dir"], "gs://bucket/other/data"), next(videos.rglob("*.mp4"))
    bucket.drop(0.1)
    assert egoaco("predict", run, video) == egoaco("predict", on_disk.folder, video)
    alone = json.loads(egoaco("evaluate", run, "--data", data, "--out", f"{out}/a.npz", "--json"))
    mean = json.loads(egoaco("ensemble", f"{out}/a.npz", "--data", data, "--out", f"{out}/b.npz", "--json"))
    assert mean["action_top1"] == alone["action_top1"]
    with pytest.raises(SystemExit, match="takes scores of epic55"):
        egoaco("submit", f"{out}/b.npz", "--out", f"{out}/submission.zip")
    egoaco("features", run, "--data", data, "--split", "test", "--out", out)
    egoaco("explain", run, video, "--stop", 1, "--out", out)
    plan = "plan", "--config", "tiny", "--no-memory", "--config.data.dir"
    assert egoaco(*plan, data) == egoaco(*plan, on_disk.settings["data.dir"])
    copy = bucket.copy_out(out, tmp_path / "out")
    assert sorted(file.suffix for file in copy.iterdir()) == [".mp4", ".npy", ".npz", ".npz", ".npz", ".png"]
    assert len(np.load(copy / "embeddings.npy")) == alone["clips"] and zipfile.is_zipfile(copy / "b.npz")
    with pytest.raises(UserError, match="there is no model folder gs://bucket/none"):
        egoaco_jax.load("gs://bucket/none")
