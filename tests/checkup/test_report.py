"""What `check` makes of each fault. A folder stands in for the hardware, and functions for the slow parts."""

import getpass
import json
import socket
import threading

import numpy as np
import pytest

from egoaco_jax.checkup import checking, machine
from egoaco_jax.checkup.findings import Checkup, Finding
from egoaco_jax.checkup.hosts import merged

GPU = {"dev/nvidia3": ""}
TPU = {"sys/bus/pci/devices/0:4/vendor": "0x1ae0\n", "sys/bus/pci/devices/0:4/device": "0x0063\n"}
GOOGLES_NETWORK_CARD = TPU | {"sys/bus/pci/devices/0:4/device": "0x0042\n"}


@pytest.mark.parametrize(
    ("files", "packages", "environment", "status", "remedy"),
    [
        (GPU, [], {}, "failed", 'Install JAX for the GPU: pip install -U "jax[cuda13]"'),
        (GPU, ["jax-cuda13-plugin"], {}, "failed", "nvidia-smi lists the GPU"),
        (GPU, [], {"JAX_PLATFORMS": "cpu"}, "warning", "unset JAX_PLATFORMS."),
        (GPU, [], {"CUDA_VISIBLE_DEVICES": ""}, "warning", "unset CUDA_VISIBLE_DEVICES."),
        (TPU, ["jax-cuda13-plugin"], {}, "failed", 'Install JAX for the TPU: pip install -U "jax[tpu]"'),
        (TPU, ["libtpu"], {}, "failed", "other process that holds the TPU"),
        (GOOGLES_NETWORK_CARD, [], {}, "ok", ""),
    ],
)
def test_an_idle_accelerator_gets_its_remedy(
    monkeypatch, tmp_path, files, packages, environment, status, remedy
):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(machine, "installed", lambda: dict.fromkeys(packages, "1"))
    monkeypatch.setattr(machine.os, "environ", environment)
    finding = machine.hardware()
    assert finding.status == status and remedy in finding.remedy


@pytest.fixture
def parts(monkeypatch, tmp_path):
    """Puts functions in place of the parts. Those that are not named pass."""
    from egoaco_jax.checkup import arithmetic, rehearsal, speed

    def replace(**own):
        def part(name):
            return own.get(name, lambda *_: Finding(name, "ok", "Fine"))

        class Comparison:
            def check(self, precision):
                return part(precision)()

        monkeypatch.setattr(machine, "hardware", part("devices"))
        monkeypatch.setattr(machine, "collective", part("collective"))
        monkeypatch.setattr(arithmetic, "Comparison", Comparison)
        monkeypatch.setattr(rehearsal, "synthetic_dataset", lambda folder: type("Data", (), {"path": folder}))
        monkeypatch.setattr(rehearsal, "rehearse", part("training"))
        monkeypatch.setattr(speed, "measure", part("speed"))

    return replace


def crash(*_):
    raise ValueError("no such kernel")


def statuses(result):
    return {each.part: each.status for each in result.findings if each.status != "ok"}


def test_a_crash_hides_no_other_part(parts):
    parts(collective=crash, bfloat16=crash, training=crash)
    result = checking.check()
    assert statuses(result) == dict.fromkeys(("collective", "bfloat16", "training"), "failed")
    assert len(result.findings) == 8 and not result.passed and not result.is_cut_short
    assert "FAILED: collective, bfloat16, training." in str(result) and "no such kernel" in str(result)


def test_a_collective_that_hangs_is_reported(parts, monkeypatch):
    never = threading.Event()
    parts(collective=never.wait)
    monkeypatch.setitem(checking._PATIENCE, "collective", 0.01)
    result = checking.check()
    never.set()
    assert list(statuses(result).values()) == ["failed"] + ["skipped"] * 5
    assert result.is_cut_short and "NCCL_DEBUG" in str(result)


def test_a_warning_passes_with_its_remedy(parts):
    parts(speed=lambda _: Finding("speed", "warning", "Slow", "Add cores."))
    result = checking.check()
    assert result.passed and str(result).endswith("- Add cores.") and "warning: speed" in result.verdict


def test_a_host_with_other_versions_is_named():
    hosts = ([Finding("versions", "ok", jax, figures={"jax": jax}, process=i)] for i, jax in enumerate("112"))
    assert [(each.process, each.status) for each in merged(*hosts)] == [(0, "ok"), (2, "warning")]


@pytest.mark.parametrize("error", [0.5, np.nan])
def test_the_one_device_that_is_wrong_is_named(error):
    from egoaco_jax.checkup.arithmetic import _judged

    errors = {"logits": np.zeros(4), "gradients": np.array([0, 0, error, 0])}
    finding = _judged("bfloat16", {"EgoACO": errors})
    assert finding.status == "failed" and finding.summary.endswith("only on local device 2")
    json.dumps(finding.figures, allow_nan=False)


def test_a_bug_report_names_nothing_of_its_user(monkeypatch):
    monkeypatch.setenv("HOME", "/Users/Ada King")
    monkeypatch.setenv("HF_TOKEN", "hf_abcdefgh")
    monkeypatch.setenv("LOGNAME", "aking")
    monkeypatch.setattr(socket, "gethostname", lambda: "lab7.example.org")
    private = {
        "/Users/Ada King/venv/lib.so": ("Ada", "King"),
        "'/scratch/brain study/x'": ("scratch", "study"),
        "gs://our-bucket/run": ("our-bucket",),
        "Bearer hf_abcdefgh": ("hf_abc",),
        "[10.1.2.3]:4000 or [fe80::1]:4000 or node12.example.org:8476": ("10.1", "fe80", "node12"),
        f"pytest-of-{getpass.getuser()} on lab7": ("aking", "lab7"),
    }
    cause = f"CUDNN_STATUS_9 in cuDNN 9.12.0, forward/backward: {', '.join(private)}"
    flags = {"XLA_FLAGS": "--xla_dump_to=/Users/Ada King/dump --xla_gpu_autotune_level=0"}
    report = json.dumps(Checkup((Finding("fast", "failed", "It stopped", cause=cause),), flags, 1).to_json())
    assert not [word for words in private.values() for word in words if word in report]
    assert "CUDNN_STATUS_9 in cuDNN 9.12.0, forward/backward" in report and "autotune_level=0" in report
