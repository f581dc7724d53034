"""`egoaco import`: a state dict of the authors' PyTorch EgoACO, as an export."""

import argparse
from pathlib import Path

from egoaco_jax.commands import arguments
from egoaco_jax.console import say
from egoaco_jax.store.importing import import_checkpoint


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
    names.add_argument("--encoding", help="of these files, as in cp1251 (default: guessed)")


def run(args: argparse.Namespace) -> None:
    names = args.verbs, args.nouns, args.actions
    result = import_checkpoint(args.checkpoint, args.out, args.frames, *names, args.encoding, args.overwrite)
    say(str(result))
    print(args.out)
