"""The benchmark command runs, and its report does its arithmetic. No test here depends on a time."""

import json

import pytest

from benchmarks import parts
from benchmarks.__main__ import main
from benchmarks.report import Report
from benchmarks.workload import JOBS, Workload


def contender(speeds, busy=0.0, **rest):
    figures = {
        f"{job}/{how}": speed
        for job, speed in zip(JOBS, speeds, strict=False)
        for how in ("alone", "from disk")
    }
    return figures | {parts.BUSY_CORES: busy} | rest


def report(workload, **results):
    set_up = {"JPEG bytes": 15e3, "device": "a device", "versions": "some versions"}
    return Report(workload, {"set-up": set_up, **results})


def test_the_recipe_weights_times_and_not_speeds():
    results = report(Workload(), ours=contender([1, 6, 3, 1]), released=contender([1, 1, 1, 1]))
    assert results.speed("ours", "the recipe", "from disk") == pytest.approx(150 / (10 + 20 + 30))
    assert "| The recipe against as released | 2.50× | ≥ 2.00× | yes |" in results.markdown()
    assert "| Evaluation against as released | 1.00× | ≥ 2.00× | no |" in results.markdown()


def test_gpu_rows_say_why_a_figure_is_missing_and_the_rest_stand():
    workload = Workload.choose(gpu=True, quick=False)
    ours = contender([1, 100, 50, 40], **{"matrix rate": 200 * workload.flops("stage 1")})
    ours |= {"stage 1/from disk": 90, "stage 2/from disk": "needs array_record"}
    text = report(workload, ours=ours, tuned=contender([0.5], failure="out of time")).markdown()
    assert "| Stage 1, share of the matrix rate | 50% | ≥ 40% | yes |" in text
    assert "| Stage 1, waiting for input | 10% | ≤ 5% | no |" in text
    assert "| Stage 2, waiting for input | needs array_record |" in text
    assert "| Evaluation against tuned | 2.00× |" in text
    assert "| Stage 1 | 90.00 | not measured | out of time |" in text


def test_a_busy_machine_is_reported():
    assert "do not quote" in report(Workload(), tuned=contender([1], busy=1e3)).markdown()
    assert "do not quote" not in report(Workload(), tuned=contender([1])).markdown()


@pytest.mark.parametrize("job", JOBS)
def test_the_flops_that_a_job_needs_are_those_that_tuned_pytorch_counts(job):
    pytest.importorskip("torchvision")
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from benchmarks.torch_released import EgoACO
    from benchmarks.torch_tuned import TunedEgoACO

    workload = Workload(backbone="resnet18", frames=2, size=32, memory=64)
    model = EgoACO("resnet18", (2, 2, 2), memory=64, entries=2, grid=1)
    if job == "inference":
        model.base_model.layer4_noun[0].bn1.running_mean += 1
    tuned = TunedEgoACO(model)
    tuned.freeze(max(JOBS.index(job), 1))
    with FlopCounterMode(display=False) as counter:
        logits = tuned(torch.zeros(1, 2, 32, 32, 3, dtype=torch.uint8))
        if job != "inference":
            sum(logits).sum().backward()
    assert counter.get_total_flops() == pytest.approx(workload.flops(job), rel=0.005)


def test_a_part_that_runs_out_of_time_is_ended(tmp_path):
    assert parts.run("set-up", Workload(), tmp_path, seconds=0)[parts.FAILURE] == "out of time"


@pytest.mark.slow
def test_a_quick_run_checks_and_times_every_contender(tmp_path, capsys, monkeypatch):
    pytest.importorskip("torchvision")
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # PyTorch's threads spin when other tests take their cores
    only = ["check", "ours", "released", "tuned"]
    main(
        ["--quick", "--device=cpu", "--only", *only, "--jobs", "inference", "stage1", f"--json={tmp_path}/f"]
    )

    assert "| Stage 1 | egoaco-jax |" in capsys.readouterr().out
    figures = json.loads((tmp_path / "f").read_text())
    assert not any(parts.FAILURE in figures[part] for part in only)
    for part in ("ours", "released", "tuned"):
        assert figures[part]["inference/from disk"] > 0 and figures[part]["stage 1/from disk"] > 0
        expected = figures["released"]["inference/logits"]
        tolerance = 1e-3
        if part == "tuned" and torch.cpu._is_avx512_bf16_supported():  # There it runs in bfloat16.
            tolerance += torch.finfo(torch.bfloat16).eps * max(map(abs, expected))
        assert figures[part]["inference/logits"] == pytest.approx(expected, abs=tolerance)
