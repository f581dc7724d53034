"""Each fault is caused for real. The tests check the message, and what survives."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from etils import epath

from egoaco_jax.data_prep import kitchen
from egoaco_jax.errors import UserError
from egoaco_jax.leases import LOCK_FILE, lease

pytestmark = pytest.mark.slow
KILLS = int(os.environ.get("EGOACO_TEST_KILLS", 3))


def test_a_run_killed_again_and_again_ends_bit_identical(job, undisturbed):
    rng = random.Random(0)

    def is_saving():
        return any(job.folder.glob("checkpoints/*tmp*"))

    for kill in range(KILLS):
        if job.steps()[-1:] >= [11]:  # nearly over: check this run, and go on killing a new one
            job.finish(job.start())
            job.assert_same_as(undisturbed)
            shutil.rmtree(job.folder)
        process, reached = job.start(), max(job.steps(), default=0)
        boundary = next((step for step in (4, 8) if step > reached), 11)
        goal = (reached + 1, boundary, reached + 1)[kill % 3]
        job.wait_until(process, lambda goal=goal: job.steps()[-1:] >= [goal])
        if kill % 3 == 0:
            job.wait_until(process, is_saving)
        elif kill % 3 == 2:
            time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.communicate()
    job.finish(job.start())
    job.assert_same_as(undisturbed)
    assert not is_saving()


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGTERM, 0), (signal.SIGINT, 1)])
def test_a_signal_saves_and_exits(job, number, workers):
    process = job.one_long_stage().start({"run.workers": workers})
    job.wait_for_steps(process)
    assert not job.steps()
    os.killpg(process.pid, number)  # as a terminal and a scheduler do, to the workers too
    messages = job.finish(process, 128 + number)
    assert f"Stopped after step {job.steps()[-1]}." in messages
    assert job.logged()[-1]["step"] == job.steps()[-1]


def test_a_loss_that_is_not_finite_is_diagnosed_and_never_saved(job):
    job.settings |= {"stages.1.learning_rate": 1e25, "stages.2.epochs": 0}
    messages = job.finish(job.start(), 1)
    assert "not finite" in messages and "in stage conv5" in messages and "learning rate" in messages
    assert "clips train" in messages
    assert job.steps()[-1] in (4, 5)
    assert all(np.isfinite(value).all() for value in job.weights().values())


@pytest.mark.parametrize("damage", ["a flipped bit", "truncated files"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(job, undisturbed, damage, egoaco, capsys):
    shutil.copytree(undisturbed.folder, job.folder)
    files = [path for path in job.folder.glob("checkpoints/12/weights/**/*") if path.is_file()]
    if damage == "truncated files":
        for file in files:
            os.truncate(file, file.stat().st_size // 2)
    else:
        kernel = undisturbed.weights()["params/rgb/conv4_x/block0/conv2/kernel"].tobytes()
        for file in files:
            file.write_bytes(file.read_bytes().replace(kernel, bytes([kernel[0] ^ 1]) + kernel[1:]))
    egoaco(*job.flags())
    job.assert_same_as(undisturbed)
    assert (job.folder / "damaged-checkpoint-12").is_dir()


def test_falling_back_is_said_and_nothing_is_lost_when_all_are_damaged(job, undisturbed, egoaco, capsys):
    shutil.copytree(undisturbed.folder, job.folder)
    shutil.rmtree(job.folder / "checkpoints/12/weights")
    job.weights()
    assert "Falling back to the checkpoint of step 11" in capsys.readouterr().err
    shutil.rmtree(job.folder / "checkpoints/11/weights")
    with pytest.raises(SystemExit, match=r"every checkpoint .* is damaged"):
        egoaco(*job.flags())
    assert job.steps() == [11, 12]


def test_a_full_disk_is_named_and_the_run_goes_on_once_there_is_room(job, undisturbed):
    job.folder.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1700k", "tmpfs", job.folder], check=False
    ).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        messages = job.finish(job.start(), 1)
        assert "disk is full" in messages
        assert job.weights().keys() == undisturbed.weights().keys()
        subprocess.run(["mount", "-o", "remount,size=50m", job.folder], check=True)
        job.finish(job.start())
        job.assert_same_as(undisturbed)
    finally:
        subprocess.run(["umount", "--lazy", job.folder], check=True)


def workers_of(process):
    return [
        child for child in psutil.Process(process.pid).children() if "spawn_main" in " ".join(child.cmdline())
    ]


def test_a_dead_worker_is_named_and_the_steps_so_far_are_saved(job):
    process = job.one_long_stage().start({"run.workers": 1})
    job.wait_for_steps(process)
    workers_of(process)[0].kill()
    assert "a data worker died" in job.finish(process, 1)
    assert job.steps() == [job.logged()[-1]["step"]]


def test_a_lost_host_is_named(job):
    leader, other = job.one_long_stage().start_hosts({"run.checkpoint_minutes": 0})
    job.wait_for_steps(leader)
    other.kill()
    assert "lost another host" in job.finish(leader, 1)
    assert job.weights()


def test_a_host_that_stops_answering_ends_in_an_error_and_not_a_hang(job):
    leader, other = job.one_long_stage().start_hosts({"run.checkpoint_minutes": 0, "run.stall_minutes": 0.7})
    job.wait_for_steps(leader)
    other.send_signal(signal.SIGSTOP)
    assert "no progress for 0.7 minutes" in job.finish(leader, 1)
    assert job.weights()


def test_a_corrupt_record_is_named(job, dataset, tmp_path, egoaco):
    damaged = shutil.copytree(dataset, tmp_path / "damaged")
    for shard in damaged.rglob("*.array_record*"):
        shard.write_bytes(shard.read_bytes().replace(b"JFIF", b"JFIX"))
    with pytest.raises(SystemExit, match=r"clip train\d+_\d+ cannot be read from .*array_record"):
        egoaco(*job.flags({"data.dir": damaged}))
    assert not job.steps()


def test_resuming_with_other_settings_or_data_is_refused_with_the_difference(
    job, undisturbed, tmp_path, egoaco
):
    shutil.copytree(undisturbed.folder, job.folder)
    with pytest.raises(SystemExit, match=r"model\.memory_planes: was 8, is now 16"):
        egoaco(*job.flags({"model.memory_planes": 16}))
    other = kitchen.prepared(tmp_path / "other", 1)
    with pytest.raises(SystemExit, match=r"(?s)dataset_fingerprint: was.*vocabulary\.nouns: lost \['b"):
        egoaco(*job.flags({"data.dir": other}))
    job.assert_same_as(undisturbed)


def test_a_second_run_on_a_live_folder_is_refused(job, egoaco):
    process = job.one_long_stage().start()
    job.wait_until(process, (job.folder / "run.json").exists)
    with pytest.raises(SystemExit, match="another run is using"):
        egoaco(*job.flags())
    assert process.poll() is None


def test_a_lease_refuses_a_live_holder_and_outwaits_a_dead_one(tmp_path):
    folder = epath.Path(tmp_path)
    (folder / LOCK_FILE).write_text("left by a dead run")
    with (
        lease(folder, "another run is using it", seconds=1),
        pytest.raises(UserError, match="another run is using"),
        lease(folder, "another run is using it", seconds=1),
    ):
        pass
    assert not (folder / LOCK_FILE).exists()


def test_another_programs_folder_is_left_alone(job, egoaco):
    (job.folder / "checkpoints" / "3").mkdir(parents=True)
    with pytest.raises(SystemExit, match="choose another --workdir"):
        egoaco(*job.flags())
    assert job.steps() == [3]


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_running_out_of_memory_suggests_the_setting_that_helps(job):
    job.settings |= {"model.formulation": "released", "data.size": 1024, "data.frames": 64, "batch_size": 512}
    job.settings |= {"stages.1.epochs": 0, "stages.2.epochs": 0}
    messages = job.finish(job.start(prefix=("prlimit", f"--as={12 << 30}")), 1)
    assert "out of memory" in messages and "--config.run.micro_batches" in messages
