"""The real parts of `check`: they pass here, and fail where the machine or the product is made wrong."""

import contextlib
import json
import os
import subprocess
import sys

import jax
import portpicker
import pytest
from jax import lax

import egoaco_jax
from egoaco_jax.checkup import arithmetic, checking, reference
from egoaco_jax.ops import winograd

pytestmark = pytest.mark.slow
TIMEOUT = 900


def test_the_command_passes_here_and_leaves_nothing_behind(tmp_path, pytestconfig):
    places = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(tmp_path))
    environment = {name: value for name, value in os.environ.items() if "_CACHE_" not in name} | places
    command = [sys.executable, "-m", "egoaco_jax.main", "check", "--json"]
    printed = subprocess.check_output(command, cwd=pytestconfig.rootpath, env=environment, text=True)
    report = json.loads(printed)
    findings = {each["part"]: each for each in report["findings"]}
    assert report["passed"] and len(findings) == 8
    assert all(each["status"] in ("ok", "warning") for each in findings.values())
    assert findings["versions"]["figures"]["jax"] == jax.__version__
    # Each precision is what its name says.
    single, half = (findings[name]["figures"]["EgoACO"]["gradients"] for name in ("float32", "bfloat16"))
    assert 0 < single < 2e-5 and 1e-3 < half < 0.03
    assert min(findings["speed"]["figures"].values()) > 0
    assert not list(tmp_path.iterdir()) and str(tmp_path) not in printed


@pytest.fixture(scope="module")
def expected():
    return reference.compute()


@pytest.fixture
def check_float32(monkeypatch, expected):
    """Runs `check` on one specimen, and gives the finding. No program outlives the fault."""

    def run(specimen):
        only = {specimen: arithmetic.specimens()[specimen]}
        monkeypatch.setattr(arithmetic, "specimens", lambda: only)
        monkeypatch.setattr(reference, "compute", lambda: expected)
        monkeypatch.setattr(checking, "PRECISIONS", ("float32",))
        monkeypatch.setattr(checking, "_check_training", lambda *_: None)
        jax.clear_caches()
        result = egoaco_jax.check()
        assert not result.passed and result.verdict == "FAILED: float32."
        return result.findings[-1]

    yield run
    jax.clear_caches()


def test_a_wrong_gradient_in_one_of_the_cpus_forms_fails(monkeypatch, check_float32):
    right = winograd.kernel_gradient
    monkeypatch.setattr(winograd, "kernel_gradient", lambda *both: right(*both).swapaxes(0, 1))
    finding = check_float32("EgoACO")
    assert finding.figures["EgoACO"]["gradients"] > 0.1 and finding.figures["EgoACO"]["logits"] < 1e-5
    assert "Do not train" in finding.remedy


def test_float32_that_is_really_tf32_fails(monkeypatch, check_float32):
    bind = lax.dot_general_p.bind

    def with_ten_bits(*operands, **options):
        return bind(
            *(lax.reduce_precision(x, exponent_bits=8, mantissa_bits=10) for x in operands), **options
        )

    monkeypatch.setattr(lax.dot_general_p, "bind", with_ten_bits)
    finding = check_float32("transformer")
    assert "TF32" in finding.remedy


ONE_OF_TWO_HOSTS = """
import jax
from egoaco_jax.checkup import arithmetic, speed
from egoaco_jax.checkup.findings import Finding
from egoaco_jax.main import main

class WrongOnTheSecond:
    def check(self, precision):
        is_wrong = jax.process_index() == 1 and precision == "fast"
        return Finding(precision, "failed" if is_wrong else "ok", "Odd")

arithmetic.Comparison, speed.measure = WrongOnTheSecond, lambda _: Finding("speed", "ok", "Quick")
main(["check", "--json"])
"""


def test_two_hosts_train_together_and_the_first_reports_the_others_fault(pytestconfig):
    address = f"127.0.0.1:{portpicker.pick_unused_port()}"
    common = {"JAX_COORDINATOR_ADDRESS": address, "JAX_COORDINATOR_BIND_ADDRESS": address}
    common |= {"EGOACO_NUM_PROCESSES": "2", "JAX_NUM_CPU_DEVICES": "2"}
    with contextlib.ExitStack() as exits:
        hosts = []
        for i in "01":
            command, own = (
                [sys.executable, "-c", ONE_OF_TWO_HOSTS],
                os.environ | common | {"EGOACO_PROCESS_ID": i},
            )
            host = subprocess.Popen(
                command, cwd=pytestconfig.rootpath, env=own, stdout=subprocess.PIPE, text=True
            )
            hosts.append(exits.enter_context(host))
            exits.callback(host.kill)
        first, second = (host.communicate(timeout=TIMEOUT)[0] for host in hosts)
    assert [host.returncode for host in hosts] == [1, 1] and not second
    findings = json.loads(first)["findings"]
    assert [(each["part"], each["process"]) for each in findings if each["status"] != "ok"] == [("fast", 1)]
    assert "A sum over 4 devices is exact" in first and "saved and restored exactly" in first
