"""The benchmark's rounds are fair, and its report does its arithmetic. No test here depends on a time."""

import json
import subprocess
import sys
import types
from pathlib import Path

import psutil
import pytest

from benchmarks import machine, races
from benchmarks.__main__ import main
from benchmarks.races import FAST, FLOAT32, RELEASED, TUNED
from benchmarks.report import markdown
from benchmarks.rounds import Arena, Contender, Outcome, error
from benchmarks.workload import Workload
from egoaco_jax.errors import UserError


def report(part, seconds, workload=Workload(), busy=0.0):  # noqa: B008
    """`seconds` gives a race's and a contender's times, or else why there are none."""

    def outcome(given):
        return Outcome(failure=given) if isinstance(given, str) else Outcome({"": given})

    part = races.PARTS[part](workload)
    outcomes = {
        title: {each.name: outcome(seconds(title, each.name)) for each in race.contenders}
        for title, race in part.races.items()
    }
    return markdown("A machine.", workload, [part], outcomes, [busy])


def test_the_recipe_weights_times_and_not_speeds():
    ours = {"Stage 1": [1 / 6], "Stage 2": [1 / 3], "Stage 3": [1]}
    text = report("recipe", lambda stage, name: ours[stage] if name == FAST else [1])
    assert f"| The recipe in {FAST}, against {RELEASED} | 2.50× | 2.50 to 2.50 | 2× | Yes |" in text
    assert f"| The recipe in {FLOAT32}, against {RELEASED} | 1.00× | 1.00 to 1.00 | 2× | No |" in text


def test_a_figure_is_the_median_of_the_rounds_ratios():
    seconds = {"egoaco-jax": [1, 2, 10], "torchvision": [2, 2, 18], "PIL": "needs PIL"}
    text = report("input", lambda _, name: seconds[name])
    assert "against torchvision | 1.80× | 1.00 to 2.00 | 1.5× | Yes, but not in every round |" in text
    assert "against PIL | PIL: needs PIL |" in text


def test_gpu_rows_say_why_a_figure_is_missing_and_the_rest_stand():
    seconds = {RELEASED: [33], TUNED: [11], FAST: [11], "the step alone": [10], "the matrix rate": [5]}

    def measured(stage, name):
        return "out of time" if (stage, name) == ("Stage 3", TUNED) else seconds[name]

    text = report("recipe", measured, Workload.choose(gpu=True, quick=False))
    assert "| Stage 1: the step's speed, over the matrix rate | 0.50× | 0.50 to 0.50 | 0.4× | Yes |" in text
    assert (
        "| Stage 1: time with input, over the step alone | 1.10× | 1.10 to 1.10 | At most 1.05× | No |"
        in text
    )
    assert f"against {RELEASED} | 3.00× | 3.00 to 3.00 | 3× | Yes |" in text
    assert f"against {TUNED} | {TUNED}: out of time |" in text


def test_a_busy_machine_is_reported():
    assert "do not quote" in report("input", lambda *_: [1], busy=1e3)
    assert "do not quote" not in report("input", lambda *_: [1])


def test_the_error_is_the_worst_of_the_results():
    expected = {"logits": [1, -4], "labels": ["a", "", "b", "b"]}
    assert error({"logits": [1.4, -4]}, expected) == pytest.approx(0.1)
    assert error({"logits": [1.4, -4], "labels": ["a", "a", "b", "b"]}, expected) == 0.25
    for wrong in ([1], [float("nan"), -4]):
        assert not error({"logits": wrong, "labels": expected["labels"]}, expected) <= 1


def test_the_processor_is_named_with_its_numbers_and_instruction_sets():
    info = "cpu family\t: 26\nmodel\t\t: 2\nmodel name\t: AMD EPYC\nflags\t\t: fpu avx512_bf16 avx2 sse\n"
    assert machine.processor(info) == "AMD EPYC (cpu family 26, model 2; avx2, avx512_bf16)"


@pytest.mark.parametrize(
    ("backend", "by_torch", "remedy"), [("cpu", True, r"\[cuda,reference\]"), ("gpu", False, "CUDA build")]
)
def test_a_gpu_that_only_one_framework_sees_is_refused(monkeypatch, backend, by_torch, remedy):
    cuda = types.SimpleNamespace(is_available=lambda: by_torch)
    monkeypatch.setitem(sys.modules, "torch", types.SimpleNamespace(cuda=cuda))
    monkeypatch.setitem(sys.modules, "jax", types.SimpleNamespace(default_backend=lambda: backend))
    with pytest.raises(UserError, match=remedy):
        machine.find_gpu(None)


@pytest.mark.parametrize("is_guarded", [True, False])
def test_openvinos_telemetry_cannot_start(tmp_path, is_guarded):
    """Both packages are mocks. Like the real one, this `openvino` starts its telemetry if it can."""
    (tmp_path / "openvino_telemetry.py").write_text("print('started')")
    (tmp_path / "openvino.py").write_text(
        "try:\n import openvino_telemetry\nexcept ImportError:\n print('not')"
    )
    guarded = "from benchmarks.runtime_contenders import silent_openvino; silent_openvino()"
    script = f"import sys; sys.path.insert(0, sys.argv[1]); {guarded if is_guarded else 'import openvino'}"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[1])
    assert printed.strip() == (b"not" if is_guarded else b"started")


def toy(name, *arguments):
    return Contender(name, "tests.toy_contenders:steady", (name, *arguments), tolerance=0.1)


@pytest.mark.slow
def test_contenders_alternate_while_the_others_are_stopped(tmp_path):
    lacking = Contender("lacking", "tests.toy_contenders:lacking")
    contenders = [toy("a"), toy("wrong", 1.2), lacking, toy("b", 1.05), toy("frail", 1.0, 2)]
    outcomes = Arena(Workload(), tmp_path).race(contenders, rounds=3)

    turns = (tmp_path / "turns").read_text().splitlines()
    assert turns == [f"{name} stopped" for name in ("a", "b", "frail", "b", "frail", "a", "a", "b")]
    assert outcomes["a"].seconds == outcomes["b"].seconds == {"": [1, 2, 3]}
    assert outcomes["b"].error == pytest.approx(0.05)
    assert {name: each.failure for name, each in outcomes.items() if not each.seconds} == {
        "wrong": "wrong results: off by 2.0e-01",
        "lacking": "needs no_such_library",
        "frail": "failed with status 1",
    }
    assert not any(psutil.pid_exists(int(file.stem)) for file in tmp_path.glob("*.pid"))


def test_nobody_is_timed_once_time_has_run_out(tmp_path):
    outcomes = Arena(Workload(), tmp_path, deadline=0).race([toy("a"), toy("b")], rounds=1)
    assert list(outcomes.values()) == [Outcome(failure="out of time")] * 2


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_the_flops_that_a_stage_needs_are_those_that_tuned_pytorch_counts(stage):
    pytest.importorskip("torchvision")
    import torch
    from torch.utils.flop_counter import FlopCounterMode

    from benchmarks.torch_released import EgoACO
    from benchmarks.torch_tuned import TunedEgoACO

    workload = Workload(backbone="resnet18", frames=2, size=32, memory=64)
    tuned = TunedEgoACO(EgoACO("resnet18", (2, 2, 2), memory=64, entries=2, grid=1))
    tuned.freeze(stage)
    with FlopCounterMode(display=False) as counter:
        sum(tuned(torch.zeros(1, 2, 32, 32, 3, dtype=torch.uint8))).sum().backward()
    assert counter.get_total_flops() == pytest.approx(workload.flops(stage), rel=0.005)


@pytest.fixture
def quick(monkeypatch):
    pytest.importorskip("torchvision")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # PyTorch's threads spin when other tests take their cores
    return Workload.choose(gpu=False, quick=True)


@pytest.mark.slow
def test_the_command_prints_its_tables_and_saves_every_round(quick, tmp_path, capsys):
    main(["--quick", "--device=cpu", "--only", "input", "--rounds=2", f"--json={tmp_path}/f"])
    assert "| Training input per core, against torchvision |" in capsys.readouterr().out
    outcomes = json.loads((tmp_path / "f").read_text())["Training input per core"]
    assert [len(each["seconds"][""]) for each in outcomes.values()] == [2, 2, 2]


@pytest.mark.slow
def test_the_contenders_agree_on_logits_and_on_a_first_step(quick, tmp_path):
    arena = Arena(quick, tmp_path)
    for part, title in (("inference", "Inference"), ("recipe", "Stage 1")):
        contenders = races.PARTS[part](quick).races[title].contenders
        outcomes = arena.race([each for each in contenders if each.name != FAST], rounds=1)
        if "OpenVINO" in outcomes and outcomes["OpenVINO"].failure == "needs openvino":
            del outcomes["OpenVINO"]
        assert not [each.failure for each in outcomes.values() if each.failure]
        assert all(each.seconds[""][0] > 0 for each in outcomes.values())
        assert outcomes[FLOAT32].error < 1e-4 and outcomes[TUNED].error < 0.02
