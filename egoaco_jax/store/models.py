"""Finds a model wherever it is kept: a run folder, an exported folder, or an export on Hugging Face."""

import contextlib
import functools
import re

from etils import epath

from egoaco_jax.description import Description
from egoaco_jax.devices import start_jax
from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute
from egoaco_jax.store.downloads import in_brief
from egoaco_jax.store.exports import (
    CLASSES_FILE,
    CONFIG_FILE,
    FOOTAGE_FILE,
    WEIGHTS_FILE,
    is_run,
    read_export,
)
from egoaco_jax.weights import Weights


def read_model(source: epath.PathLike, precision: str | None = None) -> tuple[Description, Weights]:
    """A folder by that name is preferred to a Hugging Face model. No code in it is run."""
    start_jax()
    description, weights = _read(source)
    return description.with_precision(precision), weights


def _read(source: epath.PathLike) -> tuple[Description, Weights]:
    if is_run(source):
        from egoaco_jax.store.runs import read_run  # with Orbax, which an export does not need

        return read_run(source)
    folder = absolute(source)
    if not folder.exists():
        folder = _download(str(source))
    if not (folder.is_dir() and any((folder / name).exists() for name in (CONFIG_FILE, CLASSES_FILE))):
        raise UserError(
            f"{source} is not a model: give a run's folder, or one that `export` or `import` wrote"
        )
    return read_export(folder)


def _download(name: str) -> epath.Path:
    # A mistyped path is not sent to Hugging Face: runs/dmeo is a path wherever there is a folder runs.
    parts = re.fullmatch(r"(hf:)?(\w[\w.-]*)/([\w.-]+)(?:@(.+))?", name)
    if not parts or (not parts[1] and (parts[2] == "runs" or epath.Path(parts[2]).exists())):
        raise UserError(f"there is no model folder {name}. For a model on Hugging Face, write hf:OWNER/NAME")
    from huggingface_hub import errors, hf_hub_download

    fetch = functools.partial(hf_hub_download, f"{parts[2]}/{parts[3]}")
    try:
        folder = epath.Path(fetch(CONFIG_FILE, revision=parts[4])).parent
        for file in (CLASSES_FILE, WEIGHTS_FILE):
            fetch(file, revision=folder.name)  # The folder is named after the config's commit.
        with contextlib.suppress(errors.EntryNotFoundError):
            fetch(FOOTAGE_FILE, revision=folder.name)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.EntryNotFoundError) as error:
        raise UserError(
            f"{name} is neither a folder nor an exported model on Hugging Face: {in_brief(error)}"
        ) from None
    except Exception as error:  # it lets the errors of its HTTP and Xet clients through, which share no base
        raise UserError(
            f"{name} is no folder, and cannot be downloaded from Hugging Face: {in_brief(error)}\n"
            "Check the name, the connection and the proxy, or give the folder of a copy"
        ) from error
    return folder
