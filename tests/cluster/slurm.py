"""A Slurm cluster of two nodes, as processes of the test's own, with all their files in one folder."""

import contextlib
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.training.jobs import TIMEOUT

NODES = ("127.0.0.1", "127.0.0.2")  # names that need no resolver
CONFIG = """
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/spool-%n
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=100
KillWait=300
GresTypes=gpu
NodeName={nodes[0]} Port=7001 CPUs=8 Gres=gpu:8
NodeName={nodes[1]} Port=7002 CPUs=8 Gres=gpu:8
PartitionName=all Nodes=ALL Default=YES
"""


def wait_until(condition, every=1.0):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(every)


class Slurm:
    def __init__(self, inside, folder):
        self._inside, self._folder = inside, folder
        self._own = {"SLURM_CONF": str(folder / "slurm.conf")}

    def run(self, *words, env=None, cwd=None):
        command, env = [*self._inside, *map(str, words)], os.environ | self._own | (env or {})
        return subprocess.check_output(command, env=env, cwd=cwd, text=True, timeout=TIMEOUT).strip()

    def field(self, job, name):
        words = self.run("scontrol", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)[name]

    @contextlib.contextmanager
    def daemon(self, name, *words):
        with (
            (self._folder / f"{name}.log").open("w") as log,
            subprocess.Popen(
                [*self._inside, *words], env=os.environ | self._own, stdout=log, stderr=log
            ) as own,
        ):
            try:
                yield
            finally:
                own.terminate()
                print(Path(log.name).read_text())  # pytest shows it if the test fails

    def cancel_jobs(self):
        self.run("scancel", "--quiet", "--signal=KILL", "--partition=all")
        wait_until(lambda: not self.run("squeue", "--noheader"))


@contextlib.contextmanager
def running_slurm(inside):
    """`inside` are the words that enter a network namespace. Each node's 8 GPUs are links to /dev/null."""
    if os.geteuid() or not all(map(shutil.which, ("munged", "slurmctld", "slurmd", "sbatch"))):
        pytest.skip("needs root, and the packages munge, slurmctld, slurmd and slurm-client")
    with contextlib.ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)  # munged insists that its socket is in everyone's reach
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, nodes=NODES))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-7]\n")
        for number in range(8):
            (folder / f"gpu{number}").symlink_to(os.devnull)
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))

        slurm = Slurm(inside, folder)
        # Slurm finds no address at all while 127.0.0.1 is the only one.
        slurm.run("ip", "address", "add", f"{NODES[1]}/8", "dev", "lo")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        exits.enter_context(slurm.daemon("munged", "munged", "-F", f"--socket={folder}/munge.socket", *files))
        wait_until((folder / "munge.socket").exists)
        exits.enter_context(slurm.daemon("slurmctld", "slurmctld", "-D"))
        for node in NODES:
            named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec slurmd -D -N "$0"', node]
            exits.enter_context(slurm.daemon(node, *named))
        wait_until(lambda: slurm.run("sinfo", "--noheader", "--format=%D %t") == "2 idle")
        exits.callback(slurm.cancel_jobs)
        yield slurm
