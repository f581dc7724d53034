"""A run's folder: its description, checkpoints and logs. Only the leading process opens it."""

import contextlib
import json
from typing import Any

from etils import epath

from egoaco_jax.description import RUN_FILE, Description
from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute, write_atomically
from egoaco_jax.store.checkpoints import Checkpoint, Checkpoints
from egoaco_jax.weights import Weights, flatten

# What a resumed run may change. Only the learning rate alters the result: it is the cure for divergence.
_FREE = (
    "config/run/",
    "config/data/dir",
    "config/data/validation_split",
    "config/data/test_split",
    "config/learning_rate_scale",
)
_MOST_DIFFERENCES_SHOWN = 12


def read_run(path: epath.PathLike) -> tuple[Description, Weights]:
    """The model in a run's newest checkpoint. RUN/best is a run folder too."""
    path = absolute(path)
    description = Description.from_json(_stored_description(path))
    folder = path / "checkpoints"
    checkpoint = Checkpoints(folder).newest(with_optimizer=False) if folder.exists() else None
    if checkpoint is None:
        raise UserError(f"{path} has no checkpoint yet: let its training go on")
    return description, checkpoint.weights


class RunFolder:
    """Hold the folder's lock while using this. `exits` waits for the saves that are under way."""

    def __init__(self, path: epath.Path, description: Description, exits: contextlib.ExitStack) -> None:
        self._path, self._description, self._exits = path, description, exits
        self._best: Checkpoints | None = None
        self._best_score = float("-inf")
        if not (path / RUN_FILE).exists():
            _check_unused(path)
            _describe(path, description)
        self.checkpoints = exits.enter_context(contextlib.closing(Checkpoints(path / "checkpoints", keep=2)))

    def resume(self) -> Checkpoint | None:
        """The checkpoint to go on from, or None for a new run."""
        if self.checkpoints.steps or (self._path / "best").exists():
            _check_resumable(self._path, self._description)
        _describe(self._path, self._description)
        return self.checkpoints.newest()

    def offer_best(self, checkpoint: Checkpoint, score: float) -> None:
        """Keeps the weights in RUN/best if no earlier ones scored as well."""
        if self._best is None:
            _describe(self._path / "best", self._description)
            self._best = Checkpoints(self._path / "best" / "checkpoints", keep=1)
            self._exits.callback(self._best.close)
            earlier = self._best.newest()
            if earlier and earlier.score is not None:
                self._best_score = earlier.score
        if score > self._best_score:
            self._best_score = score
            self._best.save(checkpoint._replace(optimizer={}, score=score))


def _check_unused(path: epath.Path) -> None:
    """A run deletes old checkpoints and rewrites its logs, so it never adopts another program's."""
    for name in ("checkpoints", "best", "metrics.jsonl"):
        if (path / name).exists():
            raise UserError(f"{path} holds {name} but no {RUN_FILE}: choose another --workdir")


def _describe(path: epath.Path, description: Description) -> None:
    write_atomically(path / RUN_FILE, json.dumps(description.to_json(), sort_keys=True).encode())


def _stored_description(path: epath.Path) -> dict[str, Any]:
    try:
        return json.loads((path / RUN_FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        raise UserError(f"{path} is not a run folder: its {RUN_FILE} is missing or damaged") from None


def _check_resumable(path: epath.Path, description: Description) -> None:
    before, now = _comparable(Description.from_json(_stored_description(path))), _comparable(description)
    differences = [
        f"  {key.removeprefix('config/').replace('/', '.')}: {_difference(before.get(key), now.get(key))}"
        for key in sorted(before.keys() | now.keys())
        if before.get(key) != now.get(key) and not key.startswith(_FREE)
    ]
    if differences:
        shown = "\n".join(differences[:_MOST_DIFFERENCES_SHOWN])
        raise UserError(
            f"{path} holds a run with other settings:\n{shown}\n"
            f"Repeat them, or choose another --workdir (--config.init_from={path} starts from this run)"
        )


def _comparable(description: Description) -> dict[str, Any]:
    stored = json.loads(json.dumps(description.to_json()))
    stored["config"]["stages"] = {str(i): stage for i, stage in enumerate(stored["config"]["stages"])}
    vocabulary = description.vocabulary
    stored["vocabulary"] = {
        "verbs": set(vocabulary.verbs),
        "nouns": set(vocabulary.nouns),
        "actions": set(vocabulary.actions),
    }
    return flatten(stored)


def _difference(before: Any, now: Any) -> str:
    if isinstance(before, set):
        return f"lost {sorted(before - now)[:5]}, gained {sorted(now - before)[:5]}"
    return f"was {before!r}, is now {now!r}"
