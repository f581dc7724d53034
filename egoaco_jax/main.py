"""The `egoaco` command: picks a subcommand and reports users' mistakes without a traceback."""

import argparse
import atexit
import gc
import importlib
import logging
import os
import select
import signal
import sys
from collections.abc import Sequence

from egoaco_jax.errors import UserError
from egoaco_jax.plugins import load_plugin

_INTERRUPTED, _READER_LEFT = 130, 141  # As a shell reports SIGINT and SIGPIPE.

# Each module has `add_arguments(parser)` and `run(args)`. Only the chosen one is imported.
COMMANDS = {
    "train": ("commands.train", "train a model, or resume its training (the default)"),
    "prepare": ("commands.prepare", "turn videos and annotations into a dataset"),
    "inspect": ("commands.inspect", "show and verify a dataset"),
    "plan": ("commands.plan", "count a config's parameters, FLOPs, steps and memory"),
    "evaluate": ("commands.evaluate", "score a model on a split"),
    "crossval": ("commands.crossval", "score a recipe on every video, each held out of its own run"),
    "ensemble": ("commands.ensemble", "average score files"),
    "submit": ("commands.submit", "write an EPIC-KITCHENS submission"),
    "predict": ("commands.predict", "name the actions in videos"),
    "explain": ("commands.explain", "show where a model looks"),
    "review": ("commands.review", "write a page in which to correct a model's timelines"),
    "features": ("commands.features", "write each clip's embedding for NumPy"),
    "export": ("commands.export", "write a run as a small folder to share"),
    "import": ("commands.import_", "convert a checkpoint of the authors' PyTorch model"),
    "check": ("commands.check", "test whether this machine computes rightly, and how fast"),
}


def _parse(argv: list[str]) -> argparse.Namespace:
    if argv and argv[0].startswith("-") and argv[0] not in ("-h", "--help"):
        argv = ["train", *argv]
    parser = argparse.ArgumentParser(prog="egoaco", description="Recognise actions in first-person video.")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv[:1] == [name]:
            command = importlib.import_module(f"egoaco_jax.{module_name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run_command=command.run)
    return parser.parse_args(_gather_overrides(argv))


def _gather_overrides(argv: list[str]) -> list[str]:
    """Rewrites `--config.KEY=VALUE` as `--set KEY=VALUE`, because argparse has no flag patterns."""
    rewritten = []
    words = iter(argv)
    for word in words:
        if word.startswith("--config."):
            setting = word.removeprefix("--config.")
            word = f"--set={setting}" if "=" in setting else f"--set={setting}={next(words, '')}"
        rewritten.append(word)
    return rewritten


def main(argv: Sequence[str] | None = None) -> None:
    args = _start() if argv is None else _parse(list(argv))
    try:
        for source in getattr(args, "plugin", None) or ():
            load_plugin(source)
        args.run_command(args)
        print(end="", flush=True)  # Here and not at exit, where a broken pipe could not be caught.
    except (UserError, OSError) as error:
        if isinstance(error, BrokenPipeError) and _nobody_reads():  # as after `| head`
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)  # Python flushes them once more.
            sys.exit(_READER_LEFT)
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)


def _nobody_reads() -> bool:
    """Whether it is standard output that broke. A pipe to a worker is an error to report."""
    poll = select.poll()
    poll.register(1, select.POLLERR | select.POLLHUP)
    return bool(poll.poll(0))


def _start() -> argparse.Namespace:
    """Imports the command, in a process that is ours."""
    # Looking for garbage among JAX's objects only delays the start and the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # It logs a traceback for what it also raises.
    # Libraries turn a KeyboardInterrupt in their imports into other errors, and nothing needs saving yet.
    usual = signal.signal(signal.SIGINT, lambda *_: os._exit(_INTERRUPTED))
    args = _parse(sys.argv[1:])
    signal.signal(signal.SIGINT, usual)
    return args


if __name__ == "__main__":
    main()
