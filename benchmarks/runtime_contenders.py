"""ONNX Runtime and OpenVINO, at their default settings, on the released PyTorch model's own export."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from benchmarks.turns import Turns
from benchmarks.workload import CORES, FIRST_BATCH, ONNX_FILE
from egoaco_jax.store.onnx.runtime import runtime

# `import openvino` imports its converter, which at once reports that to Intel through the first of these.
_NEVER_IMPORTED = ("openvino_telemetry", "openvino.tools.ovc")


def silent_openvino() -> Any:
    """The module `openvino`. From now on this process cannot import its telemetry or the converter."""
    sys.modules.update(dict.fromkeys(_NEVER_IMPORTED))  # type: ignore[arg-type]
    import openvino

    return openvino


def _contend(turns: Turns, run: Callable[[np.ndarray], Iterable[np.ndarray]]) -> None:
    frames = np.load(turns.folder / FIRST_BATCH)["frames"]
    turns.repeat({"logits": np.concatenate(list(run(frames)), -1)}, lambda: run(frames), len(frames))


def onnx_runtime(turns: Turns) -> None:
    with runtime() as onnxruntime:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES  # It would count the machine's, and not this job's.
        session = onnxruntime.InferenceSession(turns.folder / ONNX_FILE, options, ["CPUExecutionProvider"])
        _contend(turns, lambda frames: session.run(None, {"rgb": frames}))


def openvino(turns: Turns) -> None:
    compiled = silent_openvino().Core().compile_model(turns.folder / ONNX_FILE, "CPU")
    _contend(turns, lambda frames: compiled(frames, share_inputs=True).to_tuple())
