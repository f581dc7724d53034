"""Writing files, local or in a bucket, so that nothing is half written and nothing is lost."""

import contextlib
import itertools
import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path

from etils import epath

from egoaco_jax.console import say
from egoaco_jax.errors import UserError


def absolute(path: epath.PathLike) -> epath.Path:
    path = epath.Path(path)
    return path if is_remote(path) else path.expanduser().resolve()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "egoaco-jax")


def is_remote(path: epath.PathLike) -> bool:
    return "://" in str(path)


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.absolute().parents) if folder.exists())


def check_writable(folder: epath.PathLike) -> None:
    """Tries a write before the work begins, and leaves nothing behind. The folder need not exist yet."""
    folder = absolute(folder)
    try:
        if is_remote(folder):
            _partial(folder / "probe", b"").unlink()
        else:
            nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
            with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
                probe.write(b"?")
    except OSError as error:
        raise UserError(f"cannot write in {folder} ({error.strerror}): choose another place") from None


def write_atomically(path: epath.Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, whenever the writer is killed."""
    write_together({path: content})


def write_together(contents: Mapping[epath.Path, bytes]) -> None:
    """Replaces no file until all of the new ones are written."""
    with contextlib.ExitStack() as clean_up:
        partials = {}
        for path, content in contents.items():
            partials[path] = _partial(path, content)
            clean_up.callback(partials[path].unlink, missing_ok=True)
        for path, partial in partials.items():
            partial.replace(path)


def write_new(path: epath.Path, content: bytes) -> epath.Path:
    """Writes under this name or, if other content has it, under the next free one, which it returns."""

    def claim(name: epath.Path) -> bool:
        try:
            if is_remote(name):
                name.touch(exist_ok=False)
            else:
                Path(name).touch(exist_ok=False)  # Unlike epath's, only one of two writers can win it.
        except FileExistsError:
            return _holds(name, content)
        return True

    partial = _partial(path, content)
    try:
        free = next(filter(claim, _names_like(path)))
        partial.replace(free)
        return free
    finally:
        partial.unlink(missing_ok=True)


def write_keeping_earlier(path: epath.Path, content: bytes) -> None:
    """Writes under this very name. Other content that had it is renamed, and the user is told."""
    partial = _partial(path, content)
    try:
        if path.exists() and not _holds(path, content):
            aside = move_aside(path, path.with_name(f"{path.name}.earlier"))
            say(f"The earlier {path.name} is kept as {aside}.")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def move_aside(path: epath.Path, like: epath.Path) -> epath.Path:
    """Renames `path` to `like`, or to the next free name."""
    free = next(name for name in _names_like(like) if not name.exists())
    path.rename(free)
    return free


def _names_like(path: epath.Path) -> Iterator[epath.Path]:
    """a.csv, a-2.csv, a-3.csv…"""
    yield path
    yield from (path.with_name(f"{path.stem}-{number}{path.suffix}") for number in itertools.count(2))


def _holds(path: epath.Path, content: bytes) -> bool:
    return not path.is_dir() and path.stat().length == len(content) and path.read_bytes() == content


def _partial(path: epath.Path, content: bytes) -> epath.Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    return partial
