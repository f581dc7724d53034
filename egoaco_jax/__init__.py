"""EgoACO, LSTA and their relatives: verbs, nouns and actions in first-person video."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from egoaco_jax.data.dataset import open_dataset
    from egoaco_jax.errors import UserError
    from egoaco_jax.inference.model import load
    from egoaco_jax.training.loop import train_and_evaluate

__all__ = ["UserError", "load", "open_dataset", "train_and_evaluate"]

# A wheel holds configs/ and data_prep/ inside the package; a checkout holds them beside it.
if not (Path(__file__).parent / "data_prep").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Imported on first use, so that data workers and the commands without a model never load JAX.
_HOMES = {
    "UserError": "errors",
    "load": "inference.model",
    "open_dataset": "data.dataset",
    "train_and_evaluate": "training.loop",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
