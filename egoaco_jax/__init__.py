"""EgoACO, LSTA and their relatives: verbs, nouns and actions in first-person video."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from egoaco_jax.checkup.checking import check as check
    from egoaco_jax.cluster import join_cluster as join_cluster
    from egoaco_jax.data.dataset import open_dataset as open_dataset
    from egoaco_jax.data_prep.preparation import prepare as prepare
    from egoaco_jax.errors import UserError as UserError
    from egoaco_jax.evaluation.ensemble import ensemble as ensemble
    from egoaco_jax.evaluation.evaluate import evaluate as evaluate
    from egoaco_jax.evaluation.submission import submit as submit
    from egoaco_jax.inference.embeddings import features as features
    from egoaco_jax.inference.exporting import export as export
    from egoaco_jax.inference.model import load as load
    from egoaco_jax.inference.videos import predict as predict
    from egoaco_jax.plugins import load_plugin as load_plugin
    from egoaco_jax.process import tune_process as tune_process
    from egoaco_jax.reports.explaining import explain as explain
    from egoaco_jax.reports.review.reviewing import review as review
    from egoaco_jax.reports.survey import inspect as inspect
    from egoaco_jax.store.importing import import_checkpoint as import_checkpoint
    from egoaco_jax.timelines.totals import summarise as summarise
    from egoaco_jax.training.cross_validation import crossval as crossval
    from egoaco_jax.training.planning import plan as plan
    from egoaco_jax.training.run import run_config as run_config
    from egoaco_jax.training.run import train_and_evaluate as train_and_evaluate

# A wheel holds configs/ and data_prep/ inside the package; a checkout holds them beside it.
if not (Path(__file__).parent / "data_prep").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Imported on first use, so that data workers and the commands without a model never load JAX.
_HOMES = {
    "UserError": "errors",
    "check": "checkup.checking",
    "crossval": "training.cross_validation",
    "ensemble": "evaluation.ensemble",
    "evaluate": "evaluation.evaluate",
    "explain": "reports.explaining",
    "export": "inference.exporting",
    "features": "inference.embeddings",
    "import_checkpoint": "store.importing",
    "inspect": "reports.survey",
    "join_cluster": "cluster",
    "load": "inference.model",
    "load_plugin": "plugins",
    "open_dataset": "data.dataset",
    "plan": "training.planning",
    "predict": "inference.videos",
    "prepare": "data_prep.preparation",
    "review": "reports.review.reviewing",
    "run_config": "training.run",
    "submit": "evaluation.submission",
    "summarise": "timelines.totals",
    "train_and_evaluate": "training.run",
    "tune_process": "process",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
