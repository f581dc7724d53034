"""The manual's own scripts under a real Slurm and a real mpirun, with a home of its own for each process."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cluster.slurm import NODES, running_slurm, wait_until
from tests.loopback import loopback_only
from tests.training.jobs import TIMEOUT, WITHOUT_TORCH, Job

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "scaling.md").read_text()
# One stage, long enough to be stopped twice.
STORING = {"cached_views": 2, "stages.0.epochs": 4, "stages.1.epochs": 0, "stages.2.epochs": 0}
EGOACO = f"""#!/bin/sh
export HOME="$HOMES/${{OMPI_COMM_WORLD_RANK:-$SLURM_PROCID}}" PYTHONPATH='{ROOT}:{WITHOUT_TORCH}'
unset XDG_CACHE_HOME HF_HOME TORCH_HOME
mkdir -p "$HOME" && echo $$ > "$HOME/pid"
exec '{sys.executable}' -m egoaco_jax.main "$@"
"""
# The tests may have few cores, and run as root on loopback.
LENIENT = {
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def set_up(folder, launcher):
    """The manual's script for the launcher, and an environment in which `egoaco` is this checkout."""
    (script,) = (
        text for text in re.findall(r"```sh\n(#!.*?)```", MANUAL, re.DOTALL) if f"\n{launcher} " in text
    )
    for name, text in (("script", script), ("egoaco", EGOACO)):
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    own = {"PATH": f"{folder}:{os.environ['PATH']}", "HOMES": str(folder / "homes")}
    return folder / "script", own | {"JAX_NUM_CPU_DEVICES": "2"}


@pytest.fixture(scope="module")
def inside():
    if not shutil.which("mpirun.openmpi"):
        pytest.skip("needs Open MPI, from the package openmpi-bin")
    with loopback_only() as words:
        yield words


@pytest.fixture(scope="module")
def slurm(inside):
    with running_slurm(inside) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def left_alone(inside, kitchen_dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpirun")
    job, (script, env) = Job(kitchen_dataset, folder / "run"), set_up(folder, "mpirun")
    env = os.environ | env | LENIENT | {"HOSTS": "127.0.0.1,127.0.0.1"}
    command = [*inside, script, *job.flags(STORING)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    return job, done.stderr


def test_two_ranks_train_as_one_job_without_a_shared_home(left_alone):
    job, messages = left_alone
    assert re.findall("Training on .*", messages) == ["Training on 1 host, 2 processes, 4 x cpu, in float32."]
    assert [line["step"] for line in job.logged()] == list(range(1, 17))
    for rank in "01":
        assert any((job.folder.parent / "homes" / rank).glob(".cache/egoaco-jax/features/*/*.array_record"))


def test_a_job_that_is_requeued_and_then_runs_out_of_time_ends_with_the_same_weights(
    slurm, left_alone, kitchen_dataset, tmp_path
):
    job, (script, env) = Job(kitchen_dataset, tmp_path / "run"), set_up(tmp_path, "srun")
    number = slurm.run("sbatch", "--parsable", script, *job.flags(STORING), env=env, cwd=tmp_path)
    output = tmp_path / f"slurm-{number}.out"

    def has_failed():
        return output.exists() and "Exited with exit code 1\n" in output.read_text()

    def interrupt(*words):
        """Holds the job after its next step, until Slurm wakes it to hand it a signal."""
        before = job.steps()[-1:]
        wait_until(lambda: job.steps()[-1:] != before or has_failed(), every=0.01)
        assert not has_failed(), output.read_text()
        os.kill(int((tmp_path / "homes" / "1" / "pid").read_text()), signal.SIGSTOP)
        slurm.run("scontrol", *words)
        wait_until(lambda: slurm.field(number, "JobState") not in ("RUNNING", "COMPLETING"))
        assert slurm.field(number, "JobState") == "PENDING", output.read_text()

    def start_again():
        # Slurm's own pause is two minutes. A node refuses a job in the second in which it ended it.
        slurm.run("scontrol", "update", f"JobId={number}", "StartTime=now+5", "TimeLimit=60")

    interrupt("requeue", number)
    shutil.rmtree(tmp_path / "homes" / "1")  # as on another node
    start_again()
    interrupt("update", f"JobId={number}", "TimeLimit=2")
    start_again()
    wait_until(lambda: not slurm.run("squeue", "--noheader"))

    messages = output.read_text()
    assert (slurm.field(number, "JobState"), slurm.field(number, "Restarts")) == ("COMPLETED", "2"), messages
    assert messages.count(re.search(r"```text\n(Training on .*)", MANUAL)[1]) == 3
    stops = re.findall(r"Stopped after step (\d+)", messages)
    assert stops == re.findall(r"Resuming after step (\d+)", messages) and len(set(stops)) == 2
    job.assert_same_as(left_alone[0])


def test_a_cancelled_job_does_not_queue_itself_again(slurm, tmp_path):
    script, env = set_up(tmp_path, "srun")
    (tmp_path / "egoaco").write_text("#!/bin/sh\ntouch started-$SLURM_PROCID; exec sleep 600\n")
    number = slurm.run("sbatch", "--parsable", script, env=env, cwd=tmp_path)
    wait_until(lambda: len(list(tmp_path.glob("started-*"))) == 2)
    slurm.run("scancel", number)
    wait_until(lambda: slurm.field(number, "JobState") not in ("RUNNING", "COMPLETING"))
    assert slurm.field(number, "JobState") == "CANCELLED"


# The driver is a mock that shows what Slurm lets the task see. JAX itself starts on the CPU.
GPUS_TAKEN = """
import os, socket, jax
from egoaco_jax.cluster import gpus, joining

node = "b" if socket.gethostname() == "127.0.0.2" else "a"
seen = [node + i for i in os.environ["CUDA_VISIBLE_DEVICES"].split(",")]
gpus.visible, joining._start_jax = lambda: seen, lambda expects_gpus: None
joining.join_cluster()
ordinals = jax.config.values["jax_cuda_visible_devices"].split(",")
os.write(1, f"taken {jax.process_count()} {' '.join(seen[int(i)] for i in ordinals)}\\n".encode())
"""
# Left to choose, Slurm takes the other node whenever the last job is still leaving this one.
NODE_A = f"--nodes=1 --nodelist={NODES[0]}"


@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        ("srun --nodes=2 --ntasks-per-node=1 --gpus-per-node=2", ["a0 a1", "b0 b1"]),
        (f"srun {NODE_A} --ntasks-per-node=2 --gpus-per-node=2", ["a0", "a1"]),
        (f"srun {NODE_A} --ntasks-per-node=2 --gpus-per-task=1", ["a0", "a1"]),
        ("mpirun -n 2 -x CUDA_VISIBLE_DEVICES=0,1,2,3", ["a0 a1", "a2 a3"]),
        (
            f"salloc {NODE_A} --gpus-per-node=2 mpirun -n 2 -x JAX_COORDINATOR_ADDRESS=127.0.0.1:29501",
            ["a0", "a1"],
        ),
    ],
)
def test_tasks_take_all_the_gpus_that_they_are_given(slurm, launch, expected):
    printed = slurm.run(*launch.split(), sys.executable, "-c", GPUS_TAKEN, env=LENIENT, cwd=ROOT)
    assert sorted(re.findall("taken 2 (.*)", printed)) == expected
