"""An exported folder: a model to share, without optimizer state, logs or local paths."""

import json
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import safetensors.numpy
from etils import epath

from egoaco_jax.data.seen import SeenFootage
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute, check_writable, is_remote, write_together
from egoaco_jax.store.descriptions import RUN_FILE, Damaged, check_shapes, checked_description, naming_damage
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import Weights, checksum

CONFIG_FILE, CLASSES_FILE, WEIGHTS_FILE = "config.json", "classes.json", "model.safetensors"
FOOTAGE_FILE, CARD_FILE = "footage.json", "README.md"
PROGRAM_FILE = "model.stablehlo"
ONNX_FILE, ONNX_STEPS_FILE, ONNX_TIMELINE_FILE = "model.onnx", "steps.onnx", "timeline.onnx"
_PROGRAM_FILES = PROGRAM_FILE, ONNX_FILE, ONNX_STEPS_FILE, ONNX_TIMELINE_FILE


def is_run(source: epath.PathLike) -> bool:
    folder = absolute(source)
    return folder.is_dir() and ((folder / RUN_FILE).exists() or any(folder.glob("checkpoints/*/facts")))


def read_export(folder: epath.Path) -> tuple[Description, Weights]:
    try:
        return _read(folder)
    except Damaged as error:
        raise UserError(
            f"{error}. If {folder} is an export of egoaco-jax, copy or download it again, or export its run "
            "again with --overwrite"
        ) from None


def _read(folder: epath.Path) -> tuple[Description, Weights]:
    with naming_damage(folder / CLASSES_FILE):
        parts = {
            "vocabulary": Vocabulary.from_json(json.loads((folder / CLASSES_FILE).read_bytes())).to_json()
        }
    with naming_damage(file := folder / FOOTAGE_FILE):  # The model works without it, and says what it lacks.
        footage = json.loads(file.read_bytes()) if file.exists() else SeenFootage().to_json()
        parts["seen"] = SeenFootage.from_json(footage).to_json()
    with naming_damage(folder / CONFIG_FILE):
        stored = json.loads((folder / CONFIG_FILE).read_bytes())
        if stored.get("calibration"):
            stored["calibration"]["footage"] = footage.get("calibrated_on")
        description = checked_description(stored | parts)
        expected = stored["checksum"] if stored["format_version"] > 1 else None
    with naming_damage(file := folder / WEIGHTS_FILE):
        weights = (
            safetensors.numpy.load(file.read_bytes())
            if is_remote(file)
            else safetensors.numpy.load_file(file)
        )
    if expected is not None and expected != checksum(weights):
        raise Damaged(f"{file} is damaged, or is from another export: its checksum is wrong")
    check_shapes(weights, description, f"{file} does not fit {CONFIG_FILE} and {CLASSES_FILE}")
    return description, weights


def check_destination(folder: epath.Path, overwrite: bool) -> None:
    if folder.exists() and (not folder.is_dir() or is_run(folder)):
        raise UserError(f"--out {folder} is a file or a run: choose a new folder")
    if folder.exists() and any(folder.iterdir()) and not overwrite:
        raise UserError(
            f"--out {folder} is not empty: choose a new folder, or replace its model with --overwrite"
        )
    check_writable(folder)


def write_export(
    folder: epath.Path,
    description: Description,
    weights: Weights,
    card: str,
    programs: Mapping[str, bytes] = {},
) -> None:
    """A full disk leaves an earlier export whole. The checksum exposes one that a kill left mixed."""
    stored: dict[str, Any] = description.to_json() | {"checksum": checksum(weights)}
    # An export is for sharing, and paths would tell of the machine that it was trained on.
    config = stored["config"]
    config["data"]["dir"] = config["run"]["feature_store"] = ""
    config["model"]["weights"] = PurePath(config["model"]["weights"]).name
    config["init_from"] = [PurePath(source).name for source in config["init_from"]]
    classes = stored.pop("vocabulary") | {"actions": description.vocabulary.actions}
    footage = stored.pop("seen")  # All that tells of videos is in one file, which its owner may delete.
    if stored["calibration"]:
        footage["calibrated_on"] = stored["calibration"].pop("footage")
    contiguous = {name: np.ascontiguousarray(value) for name, value in weights.items()}
    # Earlier programs are emptied or replaced first, so that not even a kill leaves one beside new weights.
    stale = {name: b"" for name in _PROGRAM_FILES if name not in programs and (folder / name).exists()}
    contents = {
        **stale,
        **programs,
        WEIGHTS_FILE: safetensors.numpy.save(contiguous),
        CARD_FILE: card.encode(),
        CLASSES_FILE: json.dumps(classes, ensure_ascii=False).encode(),
        FOOTAGE_FILE: json.dumps(footage).encode(),
        CONFIG_FILE: json.dumps(stored, indent=2, sort_keys=True).encode(),
    }
    write_together({folder / name: content for name, content in contents.items()})
    for name in stale:
        (folder / name).unlink()
