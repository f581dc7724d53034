"""Turns a state dict of the authors' PyTorch EgoACO, and lists of its classes, into an export."""

import os
from pathlib import Path

from etils import epath

from egoaco_jax.config_checks import check_config
from egoaco_jax.data_prep.tables import read_table, read_text
from egoaco_jax.description import Description
from egoaco_jax.devices import start_jax
from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute, on_disk
from egoaco_jax.store.authors import Checkpoint
from egoaco_jax.store.card import model_card
from egoaco_jax.store.exporting import Export
from egoaco_jax.store.exports import check_destination, write_export
from egoaco_jax.store.state_dicts import read_state_dict
from egoaco_jax.text import tidy
from egoaco_jax.vocabulary import UNKNOWN, Vocabulary

File = str | os.PathLike[str]


def import_checkpoint(
    checkpoint: File,
    out: epath.PathLike,
    frames: int = 20,
    verbs: File | None = None,
    nouns: File | None = None,
    actions: File | None = None,
    encoding: str | None = None,
    overwrite: bool = False,
) -> Export:
    """`verbs` and `nouns` list names, one a line, and `actions` is a table of pairs, all in logit order."""
    for file in filter(None, (checkpoint, verbs, nouns, actions)):
        on_disk(file, "what is imported")
    folder = absolute(out)
    check_destination(folder, overwrite)
    start_jax()
    state = Checkpoint(read_state_dict(Path(checkpoint)), str(checkpoint))
    config, counts = state.config(), state.class_counts
    config.data.frames = frames
    check_config(config)
    unpaired = Vocabulary(
        _names(verbs, counts["verb"], "verb", encoding), _names(nouns, counts["noun"], "noun", encoding)
    )
    pairs = _pairs(actions, counts["action"], unpaired, encoding)
    description = Description(config, Vocabulary(unpaired.verbs, unpaired.nouns, pairs))
    weights = state.weights(description)
    write_export(folder, description, weights, model_card(description, weights, has_program=False))
    return Export(folder, description)


def _names(file: File | None, count: int, task: str, encoding: str | None) -> tuple[str, ...]:
    if file is None:
        return tuple(f"{task} {i}" for i in range(count))
    names = tuple(filter(None, map(tidy, read_text(Path(file), encoding).splitlines())))
    _check_list(file, [name.casefold() for name in names], count, task)
    return names


def _pairs(
    file: File | None, count: int, unpaired: Vocabulary, encoding: str | None
) -> tuple[tuple[int, int], ...]:
    if file is None:
        return ((UNKNOWN, UNKNOWN),) * count
    pairs = []
    for row in read_table(Path(file), ("verb", "noun"), encoding=encoding):
        verb, noun, _ = unpaired.encode(tidy(row.cells["verb"]), tidy(row.cells["noun"]))
        if UNKNOWN in (verb, noun):
            task = "verb" if verb == UNKNOWN else "noun"
            raise UserError(f"{file}, row {row.number}: {row.cells[task]!r} is not among --{task}s")
        pairs.append((verb, noun))
    _check_list(file, pairs, count, "action")
    return tuple(pairs)


def _check_list(file: File, keys: list, count: int, task: str) -> None:
    if len(keys) != count:
        raise UserError(f"{file} lists {len(keys)} {task}s, and the checkpoint has {count}")
    seen = set()
    for place, key in enumerate(keys, 1):
        if key in seen:
            raise UserError(f"{file}: {task} number {place} repeats an earlier one")
        seen.add(key)
