"""Where a model is kept: a run folder, an exported folder, or an export on Hugging Face."""

import functools
import json
import re
from pathlib import PurePath

import numpy as np
import safetensors.numpy
from etils import epath

from egoaco_jax.config_checks import check_config
from egoaco_jax.description import RUN_FILE, Description
from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute, write_atomically
from egoaco_jax.weights import Weights

CONFIG_FILE, CLASSES_FILE, WEIGHTS_FILE = "config.json", "classes.json", "model.safetensors"
CARD_FILE, PROGRAM_FILE = "README.md", "model.stablehlo"


def is_run(source: epath.PathLike) -> bool:
    folder = absolute(source)
    return folder.is_dir() and (folder / RUN_FILE).exists()


def read_model(source: epath.PathLike) -> tuple[Description, Weights]:
    """A folder by that name is preferred to a Hugging Face model."""
    if is_run(source):
        from egoaco_jax.store.runs import read_run  # with Orbax, which an export does not need

        return read_run(source)
    folder = absolute(source)
    if not folder.exists():
        folder = _download(str(source))
    if not (folder.is_dir() and (folder / CONFIG_FILE).exists()):
        raise UserError(
            f"{source} is not a model: give a run's folder, or one that `export` or `import` wrote"
        )
    return _read_export(folder)


def _download(name: str) -> epath.Path:
    # A mistyped path is not sent to Hugging Face: runs/dmeo is a path wherever there is a folder runs.
    parts = re.fullmatch(r"(hf:)?(\w[\w.-]*)/([\w.-]+)(?:@(.+))?", name)
    if not parts or (not parts[1] and (parts[2] == "runs" or epath.Path(parts[2]).exists())):
        raise UserError(f"there is no model folder {name}. For a model on Hugging Face, write hf:OWNER/NAME")
    import huggingface_hub.errors

    fetch = functools.partial(huggingface_hub.hf_hub_download, f"{parts[2]}/{parts[3]}")
    try:
        folder = epath.Path(fetch(CONFIG_FILE, revision=parts[4])).parent
        for file in (CLASSES_FILE, WEIGHTS_FILE):
            fetch(file, revision=folder.name)  # The folder is named after the config's commit.
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{name} is neither a folder nor an exported model on Hugging Face: {cause}"
        ) from None
    return folder


def _read_export(folder: epath.Path) -> tuple[Description, Weights]:
    try:
        stored = json.loads((folder / CONFIG_FILE).read_bytes())
        vocabulary = json.loads((folder / CLASSES_FILE).read_bytes())
        description = Description.from_json(stored | {"vocabulary": vocabulary})
        check_config(description.config)
        file = folder / WEIGHTS_FILE
        weights = (
            safetensors.numpy.load(file.read_bytes())
            if "://" in str(file)
            else safetensors.numpy.load_file(file)
        )
    except (FileNotFoundError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{folder} is damaged or is not an export of egoaco-jax ({type(error).__name__}: {error}). "
            "Copy or export it again"
        ) from None
    check_shapes(weights, description, f"{file} does not fit {CONFIG_FILE} and {CLASSES_FILE}")
    return description, weights


def check_shapes(weights: Weights, description: Description, complaint: str) -> None:
    expected = {name: like.shape for name, like in description.abstract_weights().items()}
    found = {name: value.shape for name, value in weights.items()}
    for name in sorted(expected.keys() | found.keys()):
        if found.get(name) != expected.get(name):
            raise UserError(f"{complaint}: {name} has shape {found.get(name)}, not {expected.get(name)}")


def check_destination(folder: epath.Path, overwrite: bool) -> None:
    if folder.exists() and (not folder.is_dir() or is_run(folder)):
        raise UserError(f"--out {folder} is a file or a run: choose a new folder")
    if folder.exists() and any(folder.iterdir()) and not overwrite:
        raise UserError(
            f"--out {folder} is not empty: choose a new folder, or replace its model with --overwrite"
        )


def write_export(
    folder: epath.Path, description: Description, weights: Weights, card: str, program: bytes | None = None
) -> None:
    stored = description.to_json()
    # An export is for sharing, and paths would tell of the machine that it was trained on.
    config = stored["config"]
    config["data"]["dir"] = ""
    config["model"]["weights"] = PurePath(config["model"]["weights"]).name
    config["init_from"] = [PurePath(source).name for source in config["init_from"]]
    classes = stored.pop("vocabulary") | {"actions": description.vocabulary.actions}
    contiguous = {name: np.ascontiguousarray(value) for name, value in weights.items()}
    contents = {
        WEIGHTS_FILE: safetensors.numpy.save(contiguous),
        PROGRAM_FILE: program,
        CARD_FILE: card.encode(),
        CLASSES_FILE: json.dumps(classes, ensure_ascii=False).encode(),
        CONFIG_FILE: json.dumps(stored, indent=2, sort_keys=True).encode(),
    }
    # The config goes first and comes back last, so that an unfinished export never loads.
    for name in (CONFIG_FILE, PROGRAM_FILE):
        (folder / name).unlink(missing_ok=True)
    for name, content in contents.items():
        if content is not None:
            write_atomically(folder / name, content)
