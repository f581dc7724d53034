"""`egoaco import`: a state dict of the authors' PyTorch EgoACO, as an export."""

import argparse
from pathlib import Path

from egoaco_jax.commands import arguments
from egoaco_jax.config_checks import check_config
from egoaco_jax.console import say
from egoaco_jax.data_prep.tables import read_table
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.files import absolute
from egoaco_jax.inference.export import model_card
from egoaco_jax.store import exports as storage
from egoaco_jax.store.authors import Checkpoint
from egoaco_jax.store.pretrained import read_state_dict
from egoaco_jax.text import tidy
from egoaco_jax.vocabulary import UNKNOWN, Vocabulary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, metavar="CHECKPOINT", help="a .safetensors or .pth file")
    arguments.add_export_folder(parser)
    parser.add_argument(
        "--frames", type=arguments.positive, default=20, help="it was trained on (default: 20)"
    )
    names = parser.add_argument_group("class names, in logit order (default: numbers)")
    names.add_argument("--verbs", type=Path, metavar="TXT", help="one name a line")
    names.add_argument("--nouns", type=Path, metavar="TXT", help="one name a line")
    names.add_argument("--actions", type=Path, metavar="CSV", help="with the columns verb and noun")


def _check_list(file: Path, keys: list, count: int, task: str) -> None:
    if len(keys) != count:
        raise UserError(f"{file} lists {len(keys)} {task}s, and the checkpoint has {count}")
    seen = set()
    for place, key in enumerate(keys, 1):
        if key in seen:
            raise UserError(f"{file}: {task} number {place} repeats an earlier one")
        seen.add(key)


def _names(file: Path | None, count: int, task: str) -> tuple[str, ...]:
    if file is None:
        return tuple(f"{task} {i}" for i in range(count))
    try:
        names = tuple(filter(None, map(tidy, file.read_text("utf-8").splitlines())))
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text: save it as that") from None
    _check_list(file, [name.casefold() for name in names], count, task)
    return names


def _vocabulary(args: argparse.Namespace, counts: dict[str, int]) -> Vocabulary:
    verbs, nouns = _names(args.verbs, counts["verb"], "verb"), _names(args.nouns, counts["noun"], "noun")
    unpaired = Vocabulary(verbs, nouns, ((UNKNOWN, UNKNOWN),) * counts["action"])
    if args.actions is None:
        return unpaired
    pairs = []
    for row in read_table(args.actions, ("verb", "noun")):
        pairs.append(unpaired.encode(tidy(row.cells["verb"]), tidy(row.cells["noun"]))[:2])
        if UNKNOWN in pairs[-1]:
            task = "verb" if pairs[-1][0] == UNKNOWN else "noun"
            raise UserError(f"{args.actions}, row {row.number}: {row.cells[task]!r} is not among --{task}s")
    _check_list(args.actions, pairs, counts["action"], "action")
    return Vocabulary(verbs, nouns, tuple(pairs))


def run(args: argparse.Namespace) -> None:
    out = absolute(args.out)
    storage.check_destination(out, args.overwrite)
    checkpoint = Checkpoint(read_state_dict(args.checkpoint), str(args.checkpoint))
    config, counts = checkpoint.config(), checkpoint.class_counts
    config.data.frames = args.frames
    check_config(config)
    description = Description(config, _vocabulary(args, counts))
    weights = checkpoint.weights(description)
    storage.write_export(out, description, weights, model_card(description, weights, has_program=False))
    say(f"EgoACO on {config.model.backbone}, with {', '.join(f'{n} {task}s' for task, n in counts.items())}.")
    print(args.out)
