"""Keeps a second run out of a live run's folder."""

import contextlib
from collections.abc import Callable, Iterator

import filelock
from etils import epath

from egoaco_jax.errors import UserError
from egoaco_jax.files import is_remote
from egoaco_jax.leases import LOCK_FILE, lease


def exclusive(folder: epath.Path) -> contextlib.AbstractContextManager[Callable[[], None]]:
    """Gives a function that raises if the folder has been lost to another run."""
    refusal = f"another run is using {folder}: stop it, or choose another --workdir"
    return (lease if is_remote(folder) else _file_lock)(folder, refusal)


@contextlib.contextmanager
def _file_lock(folder: epath.Path, refusal: str) -> Iterator[Callable[[], None]]:
    """The system frees it when the process dies, however it dies."""
    try:
        held = filelock.FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(refusal) from None
    with held:
        yield lambda: None
