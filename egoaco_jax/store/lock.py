"""Keeps a second run out of a live run's folder."""

import contextlib
import threading
import time
from collections.abc import Iterator

import filelock
from etils import epath

from egoaco_jax.errors import UserError
from egoaco_jax.files import is_remote

LOCK_FILE = ".lock"
_LEASE_SECONDS = 60.0


def exclusive(folder: epath.Path) -> contextlib.AbstractContextManager[None]:
    return lease(folder) if is_remote(folder) else _file_lock(folder)


@contextlib.contextmanager
def _file_lock(folder: epath.Path) -> Iterator[None]:
    """The system frees it when the process dies, however it dies."""
    try:
        held = filelock.FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"another run is using {folder}: stop it, or choose another --workdir") from None
    with held:
        yield


@contextlib.contextmanager
def lease(folder: epath.Path, seconds: float = _LEASE_SECONDS) -> Iterator[None]:
    """For buckets, which have no locks: a file that a live run keeps rewriting."""
    file, released = folder / LOCK_FILE, threading.Event()
    if file.exists():
        before = file.read_text()
        time.sleep(seconds)  # a restarted job waits out its dead predecessor, and needs no agreed clock
        if file.exists() and file.read_text() != before:
            raise UserError(f"another run is using {folder}: stop it, or choose another --workdir")

    def renew() -> None:
        while not released.wait(seconds / 4):
            with contextlib.suppress(OSError):
                file.write_text(str(time.time()))

    file.write_text(str(time.time()))
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        file.unlink(missing_ok=True)
