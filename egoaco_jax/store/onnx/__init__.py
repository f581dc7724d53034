"""Translates a JAX program to ONNX. Import `protos`, `programs` and `int8` only after `check_extra`."""

import importlib.util

from egoaco_jax.errors import UserError


def check_extra() -> None:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise UserError(
            'exporting to ONNX needs the extra `onnx`: pip install ".[onnx]" in egoaco-jax\'s folder'
        )
