"""Paths in Cloud Storage. Every request to a bucket goes through here, and through one client, gcsfs."""

from __future__ import annotations

import contextlib
import errno
import functools
import glob
import os
import tempfile
import time
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, Self

from etils.epath.gpath import PosixGPath
from etils.epath.stat_utils import StatResult

from egoaco_jax.console import say

SCHEME = "gs://"
PATIENCE_MINUTES = 20.0  # Less than a run's watchdog has, so that the run ends with the cause.
_silent_since: float | None = None


class BucketError(OSError):
    """The bucket refuses, or has been out of reach for too long. It says nothing of the file."""

    def __str__(self) -> str:
        return (
            f"cannot use {self.filename} ({self.strerror}): check the network, and that this machine's "
            "Google credentials may use that bucket (`gcloud auth application-default login`)"
        )


class BucketPath(PosixGPath):
    """Unlike epath's own, it remembers no listing, waits out failures, and raises only OSError.

    A request whose answer is lost is sent again, so each one here can be repeated. A move could not.
    """

    def _ask(self, request: str, *arguments: Any, **options: Any) -> Any:
        """Calls the client's method of that name, with these arguments or else with this path."""
        global _silent_since
        began = time.monotonic()
        while True:
            try:
                answer = getattr(_client(), request)(*map(str, arguments or [self]), **options)
            except FileNotFoundError:
                _silent_since = None
                raise FileNotFoundError(errno.ENOENT, "No such object or bucket", str(self)) from None
            except FileExistsError:
                raise
            except Exception as error:  # gcsfs, aiohttp and google-auth each have their own kinds
                cause = " ".join(str(error).split())[:300] or type(error).__name__
                waited = time.monotonic() - min(began, _silent_since or began)
                if not _may_pass(error) or waited > 60 * PATIENCE_MINUTES:
                    raise BucketError(errno.EIO, cause, str(self)) from None
                if _silent_since is None:
                    _silent_since = began
                    say(f"warning: {self} fails ({cause}). Trying for up to {PATIENCE_MINUTES:g} minutes.")
                time.sleep(1)
            else:
                _silent_since = None
                return answer

    def resolve(self, strict: bool = False) -> Self:
        return self

    absolute = resolve

    def stat(self) -> StatResult:
        info = self._ask("info")
        return StatResult(info["type"] == "directory", info["size"], mtime=0)

    def exists(self) -> bool:
        return self._ask("exists")

    def is_dir(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return self.stat().is_directory
        return False

    def iterdir(self) -> Iterator[Self]:
        return (path for path in map(self._named, self._ask("ls")) if path != self)

    def glob(self, pattern: str) -> Iterator[Self]:
        return map(self._named, self._ask("glob", f"{glob.escape(str(self))}/{pattern}"))

    def sizes(self) -> dict[Self, int]:
        """Of this file, or of every file below this folder."""
        found = self._ask("find", detail=True)
        return {self._named(name): info["size"] for name, info in found.items() if not name.endswith("/")}

    def _named(self, listed: str) -> Self:
        return type(self)(SCHEME + listed)

    def read_bytes(self) -> bytes:
        return self._ask("cat_file")

    def write_bytes(self, data: bytes, mode: str = "overwrite") -> int:
        """An object appears whole or not at all. With the mode "create", only one of two writers wins."""
        self._ask("pipe_file", data=data, mode=mode)
        return len(data)

    def download(self, file: os.PathLike[str]) -> None:
        self._ask("get_file", self, file)

    def upload(self, file: os.PathLike[str]) -> None:
        self._ask("put_file", file, self)

    @contextlib.contextmanager
    def open(self, mode: str = "r", **_: Any) -> Iterator[IO[Any]]:  # type: ignore[override]
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(scratch, "copy")
            if "w" not in mode:
                self.download(copy)
            with copy.open(mode, encoding=None if "b" in mode else "utf-8") as file:
                yield file
            if "r" not in mode:
                self.upload(copy)

    def mkdir(self, *_: Any, **__: Any) -> None:
        """A folder exists for as long as a file lies in it."""

    def unlink(self, missing_ok: bool = False) -> None:
        with contextlib.suppress(FileNotFoundError):  # An attempt whose answer was lost may have deleted it.
            self._ask("rm_file")

    def rmtree(self, missing_ok: bool = False) -> None:
        for file in self.sizes():
            file.unlink()

    def copy(self, dst: Any, overwrite: bool = True) -> Self:
        self._ask("cp_file", self, dst)
        return dst

    def replace(self, target: Any) -> Self:
        if not (files := self.sizes()):
            raise FileNotFoundError(errno.ENOENT, "No such object", str(self))
        for file in files:
            file.copy(target / str(file.relative_to(self)))
        for file in files:
            file.unlink()
        return target

    rename = replace


@functools.cache
def _client() -> Any:
    import gcsfs.core  # slow to import

    return gcsfs.core.GCSFileSystem(use_listings_cache=False)


def _may_pass(error: Exception) -> bool:
    """gcsfs has tried such a request for half a minute by now."""
    import gcsfs.retry

    return (
        gcsfs.retry.is_retriable(error)
        or isinstance(error, TimeoutError)
        or type(error).__name__ == "TransportError"  # google-auth could not reach the server of tokens
        or getattr(error, "code", None) == HTTPStatus.GONE  # a long upload has to start again
    )
