"""A contender's side of a race, in a process that `rounds` has started."""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from benchmarks.workload import Workload
from egoaco_jax.errors import UserError

Results = Mapping[str, Any]  # arrays of numbers or of names, to be checked
NEEDS = "needs "  # begins the one reason for a missing figure that is no failure


class Turns:
    """A contender warms up, gives its results to `ready`, and ends each round with `done`."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.workload, self.folder = workload, folder
        self._replies = os.fdopen(os.dup(1), "w", buffering=1)
        os.dup2(2, 1)

    def ready(self, results: Results) -> None:
        self.reply(results={name: np.asarray(x).tolist() for name, x in results.items()})

    def done(self, seconds: Mapping[str, float]) -> None:
        """By lap, for one of the race's units. A contender's only lap is named ""."""
        self.reply(seconds=seconds)

    def repeat(self, results: Results, work: Callable[[], Any], units: float = 1) -> NoReturn:
        self.ready(results)
        while True:
            self.done({"": timed(work) / units})

    def reply(self, **message: Any) -> None:
        """Returns at the next turn, or exits if the race is over."""
        print(json.dumps(message), file=self._replies)
        if not sys.stdin.readline():
            sys.exit()


def timed(work: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work()
    return clock() - start


def _contend(function: str, arguments: list[Any], workload: dict[str, Any], folder: str) -> None:
    turns, (module, name) = Turns(Workload(**workload), Path(folder)), function.split(":")
    try:
        turns.ready(getattr(importlib.import_module(module, __package__), name)(turns, *arguments) or {})
    except ModuleNotFoundError as missing:
        turns.reply(failure=f"{NEEDS}{missing.name}")
    except UserError as mistake:
        turns.reply(failure=str(mistake))


if __name__ == "__main__":
    _contend(*json.loads(sys.argv[1]))
