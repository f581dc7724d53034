"""Whether a run can go on with the settings and the data that it is now given."""

import json
from typing import Any

from etils import epath

from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.training.stages import trainable_weights
from egoaco_jax.weights import Weights, flatten

# What a resumed run may change. The learning rate cures divergence, and a temporal head is trained anew.
_HARMLESS = ("config/run/", "config/data/dir", "config/data/test_split")
_FREE = (*_HARMLESS, "config/data/validation_split", "config/learning_rate_scale", "config/timeline/")
_MOST_DIFFERENCES_SHOWN = 12


def check_resumable(
    path: epath.Path, earlier: Description, description: Description, shapes: Weights
) -> None:
    before, now = (_comparable(each, description, shapes) for each in (earlier, description))
    if shown := _differences(before, now, _FREE):
        raise UserError(
            f"{path} holds a run with other settings:\n{shown}\n"
            f"`egoaco --workdir {path}` goes on with its own. For these, choose another --workdir "
            f"(--config.init_from={path} starts from this run)"
        )


def changed_settings(earlier: Description, description: Description) -> str:
    """A line for each setting, as it is written, that would give a run other scores."""
    before, now = (
        flatten(_settings(each)) | {"precision": each.config.run.dtype} for each in (earlier, description)
    )
    return _differences(before, now, _HARMLESS)


def _settings(description: Description) -> dict[str, Any]:
    stored = json.loads(json.dumps(description.to_json()))
    stored["config"]["stages"] = {str(i): stage for i, stage in enumerate(stored["config"]["stages"])}
    return {key: stored[key] for key in ("config", "frames", "dataset_fingerprint")}


def _comparable(description: Description, present: Description, shapes: Weights) -> dict[str, Any]:
    """Patterns that are written differently are the same if they choose the same of the `present` weights."""
    stored, model, vocabulary = _settings(description), present.build_model(), description.vocabulary
    for stage in stored["config"]["stages"].values():
        stage["trains"] = set(trainable_weights(model, stage["trains"], shapes))
    stored["vocabulary"] = {f"{task}s": set(vocabulary.names(task)) for task in vocabulary.tasks}
    return flatten(stored)


def _differences(before: dict[str, Any], now: dict[str, Any], free: tuple[str, ...]) -> str:
    lines = [
        f"  {key.removeprefix('config/').replace('/', '.')}: {_difference(before.get(key), now.get(key))}"
        for key in sorted(before.keys() | now.keys())
        if before.get(key) != now.get(key) and not key.startswith(free)
    ]
    return "\n".join(lines[:_MOST_DIFFERENCES_SHOWN])


def _difference(before: Any, now: Any) -> str:
    if isinstance(before, set) and isinstance(now, set):
        return f"lost {sorted(before - now)[:5]}, gained {sorted(now - before)[:5]}"
    return f"was {before!r}, is now {now!r}"[:300]
