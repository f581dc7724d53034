"""The same result however the work is divided, and a step that suits a pod."""

import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from jax.sharding import AbstractMesh, AxisType

from egoaco_jax.config import load_config
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.training.planning import describe_without_data
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.step import trace_step

pytestmark = pytest.mark.slow


def test_four_devices_give_one_devices_result(job, undisturbed):
    job.finish(job.start(devices=4))
    job.assert_same_as(undisturbed, 1e-5)


def test_micro_batches_remat_and_workers_leave_the_result_alone(job, undisturbed):
    job.finish(job.start({"run.micro_batches": 4, "run.remat": True, "run.workers": 1}))
    job.assert_same_as(undisturbed, 1e-5)


def test_two_hosts_give_one_devices_result_and_only_one_reports(job, undisturbed, egoaco, tmp_path):
    # 32 clips are validated in batches of 12, so the last is padded.
    hosts = job.start_hosts({"data.validation_split": "train"}, devices=2)
    leader, other = (job.finish(host) for host in hosts)
    assert "Stage 3 of 3" in leader and "Stage" not in other
    job.assert_same_as(undisturbed, 1e-5)
    egoaco("evaluate", job.folder, "--split", "train", "--out", tmp_path / "alone.npz")
    scores = Scores.load(tmp_path / "alone.npz")
    right = [
        scores.vocabulary.verbs[guess] == verb
        for guess, (verb, _) in zip(scores.logits["verb"].argmax(1), scores.labels, strict=True)
    ]
    assert len(right) == 32
    assert job.logged("validation")[-1]["verb_top1"] == pytest.approx(100 * np.mean(right))


def test_a_run_stopped_on_one_slurm_task_goes_on_in_one_process(job, undisturbed):
    hosts = job.start_hosts(devices=2, slurm=True)
    job.wait_for_steps(hosts[0])
    hosts[1].send_signal(signal.SIGTERM)
    for host in hosts:
        job.finish(host, 143)
    assert 0 < job.steps()[-1] < 12
    assert "Resuming" in job.finish(job.start())
    job.assert_same_as(undisturbed, 1e-5)


def test_a_batch_that_does_not_divide_is_refused(job):
    assert "use a multiple of 3" in job.finish(job.start(devices=3), 1)
    assert not job.folder.exists()


@pytest.mark.parametrize(
    "name",
    [
        "egoaco_r2d34",
        "egoaco_r2plus1d34",
        "lsta_gru_r2d34_conv5",
        "hf_tsn_bn_inception",
        "flow_r2d34",
        "two_stream_r2d34",
    ],
)
def test_every_stage_lowers_for_a_pod(name):
    description = describe_without_data(load_config(f"epic55/{name}", ["run.dtype=bfloat16"]))
    mesh = AbstractMesh((32,), ("data",), (AxisType.Auto,))
    for plan in plan_stages(description, description.abstract_weights()):
        traced = trace_step(description, plan, mesh)
        for platform in ("tpu", "cuda"):
            program = traced.lower(lowering_platforms=(platform,)).as_text()
            assert "num_partitions = 32" in program
            assert re.search(r"stablehlo\.convolution.*xbf16>", program)


COMPILE_ON_FOUR_DEVICES = """
import jax
jax.config.update("jax_num_cpu_devices", 4)
from egoaco_jax import devices
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.step import trace_step
from tests.helpers import tiny

description = tiny("batch_size=8", "run.micro_batches=2", clips=8)
weights = description.abstract_weights()
plan = plan_stages(description, weights)[1]
print(sum(weights[name].size for name in plan.trainable))
print(trace_step(description, plan, devices.data_mesh()).lower().compile().as_text())
"""


def test_devices_exchange_only_trainable_gradients_and_metrics_once_a_step(pytestconfig):
    command = [sys.executable, "-c", COMPILE_ON_FOUR_DEVICES]
    trainable, program = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True).split("\n", 1)
    assert not re.search(r" (all-gather|all-to-all|collective-permute|reduce-scatter)[a-z-]*\(", program)
    results = re.findall(r"= (.*?) all-reduce(?:-start)?\(", program)
    assert results == re.findall(
        r"= (.*?) all-reduce(?:-start)?\(", program[program.index("\nENTRY") :]
    )  # not in a loop
    shapes = re.findall(r"[fs]32\[([\d,]*)\]", " ".join(results))
    numbers = sum(np.prod([int(n) for n in shape.split(",") if n], dtype=int) for shape in shapes)
    assert 0 < numbers - int(trainable) <= 2 * 7 + 1  # seven sums and their counts, and the stop request


# A CPU under another name stands in for the accelerator.
WITHOUT_THE_CPU_BACK_END = """
import jax, jax.extend, pytest
from egoaco_jax.main import main

jax.extend.backend.register_backend_factory("mock", jax._src.xla_bridge.make_cpu_client)
main()
pytest.raises(RuntimeError, jax.devices, "cpu")
"""


def test_a_run_needs_no_cpu_among_jax_platforms(job, undisturbed, pytestconfig):
    command = [sys.executable, "-c", WITHOUT_THE_CPU_BACK_END, *job.flags()]
    subprocess.run(command, cwd=pytestconfig.rootpath, env=os.environ | {"JAX_PLATFORMS": "mock"}, check=True)
    job.assert_same_as(undisturbed)


def test_a_platform_that_is_not_there_is_named(job):
    assert "Unable to initialize backend 'abacus'" in job.finish(
        job.start(env={"JAX_PLATFORMS": "abacus"}), 1
    )
