"""ONNX Runtime, without its reports to Microsoft."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from egoaco_jax.console import logging_left_alone

_SWITCH = "ORT_DISABLE_TELEMETRY"


@contextlib.contextmanager
def runtime() -> Iterator[Any]:
    """The module `onnxruntime`. It reads the switch once, as it starts, so nothing else may import it."""
    before, os.environ[_SWITCH] = os.environ.get(_SWITCH), "1"
    try:
        with logging_left_alone():
            import onnxruntime.quantization

            yield onnxruntime
    finally:
        del os.environ[_SWITCH]
        os.environ.update({} if before is None else {_SWITCH: before})
