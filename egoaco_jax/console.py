"""Messages and progress. They go to standard error, which leaves standard output to results."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

_SECONDS_BETWEEN_LOG_LINES = 15


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


@contextlib.contextmanager
def logging_left_alone() -> Iterator[None]:
    """Orbax, Grain and TFDS log through absl, which sets up the root logger for good if it has no handler."""
    if logging.root.handlers or not logging.lastResort:
        yield
        return
    logging.root.addHandler(logging.lastResort)
    try:
        yield
    finally:
        logging.root.removeHandler(logging.lastResort)


class _LogLines:
    """Turns each redrawn bar into a line of its own."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


def progress(description: str, total: float | None, unit: str, **options: Any) -> tqdm:
    """A bar with the rate and the time left on a terminal, and an occasional plain line in a log."""
    if not sys.stderr.isatty():
        options |= {
            "file": _LogLines(),
            "ncols": 0,
            "delay": _SECONDS_BETWEEN_LOG_LINES,
            "mininterval": _SECONDS_BETWEEN_LOG_LINES,
            "maxinterval": float("inf"),
        }
    return tqdm(desc=description, total=total, unit=f" {unit}", leave=False, **options)
