"""The files that `predict` writes: checked before the work, written after it, and never over another."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TextIO

from etils import epath

from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.files import check_writable, nearest_existing, on_disk, write_keeping_earlier, write_new
from egoaco_jax.inference.kept import KeptWork


class NewFiles:
    """If the work `resumes`, it is kept beside the first file until all of it is done.

    A file that exists is refused, unless the same `command` left it incomplete and nobody has changed it.
    That one is renamed to make room.
    """

    def __init__(self, by_flag: Mapping[str, Path | None], command: str, resumes: bool) -> None:
        paths = {flag: on_disk(path, flag) for flag, path in by_flag.items() if path}
        if len({path.resolve() for path in paths.values()}) < len(paths):
            raise UserError(f"{' and '.join(paths)} name the same file: choose two names")
        self.kept = KeptWork(f"{next(iter(paths.values()))}.unfinished") if paths and resumes else None
        self._command, self._incomplete = command, {path for path in paths.values() if path.exists()}
        self._contents: dict[Path, bytes] = {}
        for flag, path in paths.items():
            # It may hold a timeline that has been corrected by hand since.
            if path.exists() and not (self.kept and self.kept.is_noted_output(command, path)):
                raise UserError(f"{flag} {path} exists: choose another name, or delete it")
            check_writable(path.parent)
        if self.kept:
            check_writable(self.kept.folder)

    def add(self, path: Path, write: Callable[[TextIO], None]) -> None:
        """The text waits on the disk while `write` does the work. No text makes no file."""
        folder = nearest_existing(path.parent)
        with tempfile.TemporaryFile(
            "w+", encoding="utf-8", errors="surrogateescape", newline="", dir=folder
        ) as file:
            write(file)
            file.seek(0)
            if content := bytes(file.buffer.read()):
                self._contents[path] = content

    def write(self, is_complete: bool) -> list[epath.Path]:
        written = [self._write(path, content) for path, content in self._contents.items()]
        if self.kept and is_complete:
            self.kept.remove()
        return written

    def _write(self, path: Path, content: bytes) -> epath.Path:
        if self.kept:
            self.kept.note_output(self._command, content)
        if path in self._incomplete:
            write_keeping_earlier(epath.Path(path), content)
            return epath.Path(path)
        written = write_new(epath.Path(path), content)
        if written.name != path.name:
            say(f"Something else wrote {path} meanwhile, so these results have another name.")
        return written
