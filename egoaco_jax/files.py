"""Writing files, local or in a bucket, so that nothing is half written and nothing is lost."""

import contextlib
import itertools
import os
import re
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

from etils import epath

from egoaco_jax.buckets import SCHEME, BucketError, BucketPath
from egoaco_jax.console import say
from egoaco_jax.errors import UserError

Location: TypeAlias = Path | epath.Path
_URL = re.compile(r"\w+://|gs:/")  # pathlib folds the two slashes into one.


def is_remote(path: epath.PathLike) -> bool:
    return bool(_URL.match(str(path)))


def located(path: epath.PathLike) -> Location:
    """A path that a user gave, in a bucket or on a disk."""
    if not is_remote(path):
        return Path(path).expanduser()
    if not (found := re.fullmatch(r"gs:/(\w.*)", os.path.normpath(path), re.IGNORECASE)):
        raise UserError(f"cannot use {path}: give a path on this machine, or {SCHEME}BUCKET/NAME")
    return BucketPath(SCHEME + found[1])


def absolute(path: epath.PathLike) -> epath.Path:
    whole = epath.Path(located(path).absolute())
    if is_remote(whole) and not isinstance(whole, BucketPath):
        raise UserError(f"Orbax would take {path} for {whole}: reach that folder through a symbolic link")
    return whole.resolve()


def on_disk(path: epath.PathLike, what: str) -> Path:
    """For what cannot be in a bucket."""
    if is_remote(path):
        named = re.sub("^gs:/+", SCHEME, str(path))
        raise UserError(f"{what} must be on this machine, and {named} is not: use a local or a mounted path")
    return Path(path)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "egoaco-jax")


def local_copy(folder: BucketPath) -> Path:
    """Where this machine keeps what it has of a bucket's folder. That shows videos, so it is private."""
    (cache_folder() / "buckets").mkdir(0o700, parents=True, exist_ok=True)
    copy = (cache_folder() / "buckets" / str(folder).removeprefix(SCHEME)).absolute()
    copy.mkdir(parents=True, exist_ok=True)
    return copy


def fetch(file: BucketPath, copy: Path) -> None:
    """The copy appears whole. Only one process at a time may fetch it."""
    file.download(partial := copy.with_suffix(".partial"))
    partial.replace(copy)


def read_or_empty(path: Location) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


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
    except BucketError as error:
        raise UserError(str(BucketError(error.errno, error.strerror, str(folder)))) from None
    except OSError as error:
        raise UserError(f"cannot write in {folder} ({error.strerror}): choose another place") from None


def write_atomically(path: epath.Path, content: bytes) -> None:
    """Readers see the old file or the whole new one, whenever the writer is killed."""
    if is_remote(path):
        path.write_bytes(content)
    else:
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
    return next(name for name in _names_like(path) if claim(name, content))


def claim(path: epath.Path, content: bytes) -> bool:
    """Writes a file unless the name is taken, and returns whether it now holds `content`."""
    with contextlib.suppress(FileExistsError):
        if not path.exists():
            _create(path, content)
            return True
    return _holds(path, content)


def _create(path: epath.Path, content: bytes) -> None:
    """Of two writers at once, one gets FileExistsError."""
    if isinstance(path, BucketPath):
        path.write_bytes(content, "create")
        return
    partial = _partial(path, content)
    try:
        Path(path).touch(exist_ok=False)  # Unlike epath's, only one can win it.
        partial.replace(path)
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
    return path.is_file() and path.stat().length == len(content) and path.read_bytes() == content


def _partial(path: epath.Path, content: bytes) -> epath.Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    return partial
