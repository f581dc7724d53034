"""Lowers last stages' steps as 32 GPUs or TPU chips would get them, and prints what the programs hold.

python -m tests.training.lowering BACKBONE:PLATFORM[+PLATFORM]:PRECISION…

It needs a process of its own, because cuDNN's attention lowers only over devices that exist.
"""

import collections
import json
import math
import re
import sys
from unittest import mock

import jax
from jax import lax
from jax._src.cudnn import fused_attention_stablehlo

from egoaco_jax import devices
from egoaco_jax.config import load_config
from egoaco_jax.ops import attention, convolution, winograd
from egoaco_jax.training.planning import describe_without_data
from egoaco_jax.training.stages import plan_stages
from egoaco_jax.training.step import trace_step

DEVICES = 32


def name_cpu_forms():
    """Gives each a scope, whose name a program holds only if it holds the form's operations."""
    for module, name in ((convolution, "conv_by_patches"), (winograd, "conv"), (winograd, "kernel_gradient")):
        setattr(module, name, jax.named_scope(f"cpu_form_{name}")(getattr(module, name)))
    choose = lax.platform_dependent

    def with_named_branch(*operands, **forms):
        if cpu := forms.get("cpu"):
            forms["cpu"] = jax.named_scope("cpu_form_branch")(lambda *each: cpu(*each))
        return choose(*operands, **forms)

    lax.platform_dependent = with_named_branch


def census(backbone, platforms, precision):
    """With two platforms, one program holds the operations of both."""
    platform, *_ = platforms = tuple(platforms.split("+"))
    jax.clear_caches()  # of the layers that were traced for another platform
    with (  # The product is told where it runs. JAX itself asks otherwise, and is not misled.
        mock.patch.object(jax, "default_backend", lambda: {"cuda": "gpu"}.get(platform, platform)),
        mock.patch.object(attention, "_has_cudnn", lambda: platform == "cuda"),
        mock.patch.object(fused_attention_stablehlo, "check_cudnn_version", lambda: 91200),
    ):
        config = load_config("epic100/egoaco_r2d34", [f"model.backbone={backbone}", f"run.dtype={precision}"])
        description = describe_without_data(config)
        weights = description.abstract_weights()
        plan = plan_stages(description, weights)[-1]
        lowered = trace_step(description, plan, devices.data_mesh()).lower(lowering_platforms=platforms)
    program = lowered.as_text(debug_info=True)

    def found(pattern):
        return collections.Counter(re.findall(pattern, program))

    summed = re.findall(r'"stablehlo\.all_reduce".*?\}\) : \(tensor<([\dx]*)\w+>', program, re.DOTALL)
    return {
        "partitions": found(r"num_partitions = (\d+)"),
        "operations": found(r"stablehlo\.(\w+)"),
        "cpu_forms": found(r"cpu_form_(\w+)"),
        "custom_calls": found(r'custom_call @"?([^"(]+)'),
        "types": found(r"tensor<(?:\d+x)*(\w+)>"),
        "convolution_types": found(r"stablehlo\.convolution.*-> tensor<(?:\d+x)*(\w+)>"),
        "products": found(r"(?:dot_general|stablehlo\.convolution).*precision.*?(DEFAULT|HIGHEST|HIGH)"),
        "groups": found(r"replica_groups = .*? tensor<(\w+)xi64>"),
        "numbers_summed": sum(math.prod(map(int, shape.split("x")[:-1])) for shape in summed),
        "trainable": sum(weights[name].size for name in plan.trainable),
    }


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", DEVICES)
    name_cpu_forms()
    print(json.dumps({case: census(*case.split(":")) for case in sys.argv[1:]}))
