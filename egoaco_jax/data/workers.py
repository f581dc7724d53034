"""The loader's processes and threads: how many fit, and how they start."""

import contextlib
import importlib.machinery
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple

import cv2

from egoaco_jax.cores import spare_bytes, usable_cores

_CORES_PER_WORKER = 4
_WORKER_BYTES = 256 << 20  # before it loads anything
_SHARED_MEMORY_PER_WORKER = 1 << 30
_BATCHES_IN_TRANSIT = 4  # from a worker, besides the one that each of its threads fills
_NAMELESS_MAIN = importlib.machinery.ModuleSpec("__main__", None)


class Pool(NamedTuple):
    workers: int  # processes
    threads: int  # in each of them, or in this one if there are none

    @classmethod
    def fitting(cls, workers: int, batches: int, batch_bytes: int) -> "Pool":
        """Within the job's cores and memory. A number of `workers` from 0 up is kept."""
        cores, memory, batch_bytes = usable_cores(), spare_bytes(), max(batch_bytes, 1)
        overhead = _WORKER_BYTES + _BATCHES_IN_TRANSIT * batch_bytes
        if workers < 0:
            most = memory // (overhead + _CORES_PER_WORKER * batch_bytes)
            workers = _default_workers(min(cores // _CORES_PER_WORKER, most), batch_bytes)
        if workers := min(workers, batches):
            cores, memory = cores // workers, memory // workers - overhead
        return cls(workers, max(1, min(cores, 2 * _CORES_PER_WORKER, memory // batch_bytes)))


def _default_workers(most: int, batch_bytes: int) -> int:
    """Decoding releases the GIL, so a few threads scale. Past that, use processes if /dev/shm has room."""
    if not os.access("/dev/shm", os.W_OK):
        return 0
    shared = max(_SHARED_MEMORY_PER_WORKER, _BATCHES_IN_TRANSIT * batch_bytes)
    workers = min(most, shutil.disk_usage("/dev/shm").free // shared)
    return workers if workers > 2 else 0


@contextlib.contextmanager
def main_left_out() -> Iterator[None]:
    """Processes that start meanwhile do not run the caller's script again, so it needs no main guard.

    `multiprocessing` spares a main module whose name is "__main__", as in `python FOLDER`.
    """
    main = sys.modules["__main__"]
    own, main.__spec__ = getattr(main, "__spec__", None), _NAMELESS_MAIN
    try:
        yield
    finally:
        if own is not _NAMELESS_MAIN:  # Or it is another loader's to put back.
            main.__spec__ = own


def start_worker(index: int, count: int) -> None:
    """Leaves signals to the parent, which saves before it stops, and never outlives it."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
