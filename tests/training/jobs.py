"""Training jobs as users start them, in processes of their own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import portpicker

from egoaco_jax.store.runs import read_run

TIMEOUT = 600
WITHOUT_TORCH = str(Path(__file__).with_name("without_torch"))


class Job:
    def __init__(self, dataset, folder):
        self.folder, self._processes = folder, []
        self.settings = {
            "data.dir": dataset,
            "batch_size": 8,
            "run.log_every_steps": 1,
            "run.checkpoint_minutes": 0,
        }

    def flags(self, settings=None):
        overrides = [f"--config.{key}={value}" for key, value in (self.settings | (settings or {})).items()]
        return ["--config", "tiny", "--workdir", str(self.folder), *overrides]

    def one_long_stage(self):
        self.settings |= {"stages.0.epochs": 10_000, "stages.1.epochs": 0, "stages.2.epochs": 0}
        self.settings["run.checkpoint_minutes"] = 60
        return self

    def start(self, settings=None, devices=1, env=None, prefix=()):
        process = subprocess.Popen(
            [*prefix, sys.executable, "-m", "egoaco_jax.main", *self.flags(settings)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "PYTHONPATH": WITHOUT_TORCH} | (env or {}),
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._processes.append(process)
        return process

    def start_hosts(self, settings=None, devices=1, slurm=False):
        address = f"127.0.0.1:{portpicker.pick_unused_port()}"
        common = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}

        def names(i):
            if not slurm:
                return {"EGOACO_NUM_PROCESSES": "2", "EGOACO_PROCESS_ID": i}
            job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "localhost", "SLURM_NTASKS": "2"}
            return job | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": i, "SLURM_LOCALID": i}

        return [self.start(settings, devices, common | names(i)) for i in "01"]

    def finish(self, process, status=0):
        """The process's messages."""
        messages = process.communicate(timeout=TIMEOUT)[1]
        assert process.returncode == status, messages
        assert "Traceback" not in messages, messages
        return messages

    def wait_until(self, process, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert process.poll() is None, process.communicate()[1]
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def wait_for_steps(self, process):
        self.wait_until(process, lambda: self.steps() or self.logged())

    def end_processes(self):
        for process in self._processes:
            with process:  # closes its pipe and waits
                process.kill()

    def steps(self):
        """Those with a finished checkpoint."""
        return sorted(int(path.name) for path in self.folder.glob("checkpoints/*") if path.name.isdigit())

    def logged(self, split="train"):
        file = self.folder / "metrics.jsonl"
        lines = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        return [line for line in lines if line["split"] == split]

    def weights(self):
        return read_run(self.folder)[1]

    def assert_same_as(self, other, tolerance=0.0):
        """Every step's loss, and the last weights."""
        assert [line["step"] for line in self.logged()] == [line["step"] for line in other.logged()]
        losses = ([line["loss"] for line in job.logged()] for job in (self, other))
        np.testing.assert_allclose(*losses, rtol=tolerance, atol=0)
        ours, theirs = self.weights(), other.weights()
        assert ours.keys() == theirs.keys()
        for name in ours:
            np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=name)
