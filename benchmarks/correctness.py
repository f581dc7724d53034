"""Shows that the contenders compute the same model, in full float32, before any is timed."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

from benchmarks import jax_contender, torch_contenders
from benchmarks.timing import Figures
from benchmarks.torch_loaders import normalised
from benchmarks.torch_released import Head
from benchmarks.torch_tuned import TunedEgoACO, TunedHead
from benchmarks.workload import Workload
from egoaco_jax import models
from egoaco_jax.store.authors import head_params
from egoaco_jax.vocabulary import PAIR_TASKS
from egoaco_jax.weights import nest

_REFERENCE = Path(__file__).parents[1] / "tests" / "reference" / "egoaco_head.npz"
_TOLERANCE = 1e-4


def _logits(prediction: Any) -> np.ndarray:
    parts = (getattr(prediction, task) for task in PAIR_TASKS)
    return np.concatenate([part.cpu() if torch.is_tensor(part) else part for part in parts], -1)


def _on_the_reference(device: str) -> tuple[np.ndarray, dict[str, Any]]:
    stored = np.load(_REFERENCE)
    state = {key.removeprefix("weights/"): stored[key] for key in stored if key.startswith("weights/")}
    features = {branch: stored[f"features/{branch}"] for branch in ("object", "context", "action")}
    classes = models.Classes(5, 7, 9)
    ours = models.EgoACO(classes, models.HeadSettings(memory_planes=8, memory_entries=6), dictionary_size=10)
    head = Head(12, classes, memory=8, entries=10, memory_entries=6).to(device).eval()
    head.load_state_dict({key: torch.tensor(value) for key, value in state.items()}, strict=False)
    tensors = [torch.tensor(x, device=device).movedim(-1, 2) for x in features.values()]
    return np.concatenate([stored[f"logits/{task}"] for task in PAIR_TASKS], -1), {
        "egoaco-jax's head against the authors' numbers": jax.jit(ours.apply)(
            {"params": head_params(state)}, features
        ),
        "The as-released head against them": head(*tensors),
        "The tuned head against them": TunedHead(head)(*tensors),
    }


def _on_the_whole_model(device: str, workload: Workload, folder: Path) -> tuple[np.ndarray, dict[str, Any]]:
    workload = dataclasses.replace(workload, batch=1, frames=3)
    frames, _ = workload.random_batch()
    description, tensor = jax_contender.describe(workload), torch.tensor(frames, device=device)
    variables = nest(jax_contender.load_weights(description, folder))
    released = torch_contenders.load_model(workload, folder).eval()
    expected = _logits(released(normalised(tensor)))
    tuned = TunedEgoACO(released)
    tuned.freeze(1)
    ours = jax.jit(description.with_precision("float32").build_model().apply)
    return expected, {
        "egoaco-jax's whole model against the as-released one": ours(variables, {"rgb": frames}),
        "The tuned whole model against it": tuned(tensor),
    }


def check(workload: Workload, folder: Path) -> Figures:
    """The largest error of each comparison's logits, relative to the largest logit."""
    device = "cuda" if workload.gpu else "cpu"
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    jax.config.update("jax_default_matmul_precision", "highest")
    for expected, predictions in (_on_the_reference(device), _on_the_whole_model(device, workload, folder)):
        for name, prediction in predictions.items():
            error = float(np.abs(_logits(prediction) - expected).max() / np.abs(expected).max())
            yield name, error
            if not error <= _TOLERANCE:
                raise AssertionError(f"{name}: the logits differ by {error:.1e}")
