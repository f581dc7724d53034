"""ONNX Runtime, without its reports to Microsoft."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from typing import Any

from egoaco_jax.console import logging_left_alone

_SWITCH = "ORT_DISABLE_TELEMETRY"


@contextlib.contextmanager
def runtime(module: str = "onnxruntime") -> Iterator[Any]:
    """It reads the switch once, as it starts, so nothing else may import it."""
    before, os.environ[_SWITCH] = os.environ.get(_SWITCH), "1"
    try:
        with logging_left_alone():
            yield importlib.import_module(module)
    finally:
        del os.environ[_SWITCH]
        os.environ.update({} if before is None else {_SWITCH: before})


def session(program: bytes, threads: int) -> Any:
    with runtime() as onnxruntime:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return onnxruntime.InferenceSession(program, options, ["CPUExecutionProvider"])
