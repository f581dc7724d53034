"""Every backbone's whole step at its real size, as a pod would get it. Nothing is compiled or run."""

import json
import subprocess
import sys

import pytest

from egoaco_jax.backbones import BACKBONES

pytestmark = pytest.mark.slow

# They differ only in depth, width or weights from resnet18, resnet50 and dinov2_small.
STOOD_FOR = {"resnet_tiny", "resnet34", "resnet101", "resnet50_kinetics", "dinov2_base"}
LOWERED = sorted(BACKBONES.keys() - STOOD_FOR)
TRANSFORMERS = ("dinov2", "siglip", "vjepa2")
CASES = [
    *(f"{name}:cuda+tpu:auto" for name in LOWERED if not name.startswith(TRANSFORMERS)),
    # cuDNN's attention cannot share a program with another platform.
    *(
        f"{name}:{rest}"
        for name in LOWERED
        if name.startswith(TRANSFORMERS)
        for rest in ("cuda:auto", "tpu:fast")
    ),
    "resnet18:cuda+tpu:fast",
    "dinov2_small:cuda+tpu:float32",
]
ON_A_CPU = "dinov2_small:cpu:float32"
LSTA_LOOPS = 4  # the attention's and the memory's, forward and backward
BETWEEN_DEVICES = ("all_", "collective_", "reduce_scatter", "send", "recv", "infeed", "outfeed")


@pytest.fixture(scope="module")
def programs(pytestconfig):
    command = [sys.executable, "-m", "tests.training.lowering", *CASES, ON_A_CPU]
    return json.loads(subprocess.check_output(command, cwd=pytestconfig.rootpath))


def assert_suits_a_pod(case, program):
    backbone, platforms, precision = case.split(":")
    operations, dtype = program["operations"], "f32" if precision == "float32" else "bf16"
    assert not program["cpu_forms"] and operations["while"] == LSTA_LOOPS
    assert not program["types"].keys() & {"i8", "f64"}
    has_cudnn = backbone.startswith(TRANSFORMERS) and "cuda" in platforms and dtype == "bf16"
    cudnn = {"__cudnn$fmhaSoftmax", "__cudnn$fmhaSoftmaxBackward"}
    assert program["custom_calls"].keys() == (cudnn if has_cudnn else set())  # a host callback is one too

    assert program["convolution_types"] == {dtype: operations["convolution"]}
    if precision == "float32":
        assert program["products"] == {"HIGHEST": operations["convolution"] + operations["dot_general"]}
    assert program["partitions"] == {"32": 1} and program["groups"] == {"1x32": operations["all_reduce"]}
    assert [name for name in operations if name.startswith(BETWEEN_DEVICES)] == ["all_reduce"]
    # Each gradient once, seven metrics with their counts, and the request to stop.
    assert program["numbers_summed"] == program["trainable"] + 2 * 7 + 1


# One test, because pytest-xdist would lower everything again in each worker.
def test_steps_lower_for_32_gpus_or_tpu_chips_with_no_form_that_is_for_a_cpu(programs):
    for case in CASES:
        print(case)  # shown with a failure
        assert_suits_a_pod(case, programs[case])
    # The same search finds them where they belong.
    assert programs[ON_A_CPU]["cpu_forms"].keys() == {"branch", "conv_by_patches", "conv", "kernel_gradient"}
