"""A lock for buckets, which have none: a file that its live holder keeps rewriting."""

import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from etils import epath

from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.files import claim, read_or_empty

LOCK_FILE = ".lock"
LEASE_SECONDS = 60.0
_RENEWALS = 6  # in that time


@contextlib.contextmanager
def lease(folder: epath.Path, refusal: str, seconds: float | None = None) -> Iterator[Callable[[], None]]:
    """Yields a function that raises if another has taken over, as one may while the bucket is cut off."""
    file, holder, released = folder / LOCK_FILE, uuid.uuid4().hex.encode(), threading.Event()
    interval = (seconds or LEASE_SECONDS) / _RENEWALS
    if (found := read_or_empty(file)) or file.exists():
        # A restarted job waits out its dead predecessor, and needs no agreed clock.
        say(f"Waiting {interval * _RENEWALS:g} s to be sure that nothing else is writing in {folder}.")
        for _ in range(_RENEWALS):
            time.sleep(interval)
            if read_or_empty(file) not in (found, b""):
                raise UserError(refusal)
        file.unlink(missing_ok=True)
    if not claim(file, holder):
        raise UserError(refusal)

    def confirm() -> None:
        if not (read_or_empty(file) or holder).startswith(holder):
            raise UserError(refusal)

    def renew() -> None:
        renewals = itertools.count()
        while not released.wait(interval):
            with contextlib.suppress(OSError, UserError):
                confirm()
                file.write_bytes(b"%s %d" % (holder, next(renewals)))

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield confirm
    finally:
        released.set()
        renewer.join()
        with contextlib.suppress(OSError, UserError):
            confirm()
            file.unlink(missing_ok=True)
