"""The timelines of finished videos, kept on disk so that an interrupted command need not find them again.

A video's file is named after all that its timeline depends on, the format version included. It has a JSON
line that says so, one for each segment, and last their checksum, without which it is not used.
"""

import contextlib
import hashlib
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from egoaco_jax.console import say
from egoaco_jax.files import on_disk
from egoaco_jax.timelines.segments import Alternative, Segment

FORMAT_VERSION = 1  # Raise it also when the same model would give other segments.
_OUR_FILES = re.compile(r"[0-9a-f]{64}\.(jsonl|written)")


class KeptWork:
    """A folder that exists only while it holds something."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = on_disk(folder, "unfinished work")

    def timeline(
        self, video: Path, settings: dict[str, Any], find: Callable[[], Iterable[Segment]]
    ) -> Iterator[Segment]:
        """What `find` gives, or gave earlier for this video as it is now and for these `settings`."""
        status = video.stat()
        # Copying can keep a file's size and time of modification, but not its time of change.
        state = [str(video.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        header = _line({"format_version": FORMAT_VERSION, "video": state, **settings})
        path = self._file(header, ".jsonl")
        with contextlib.ExitStack() as files:
            if path.exists() and _is_whole(file := files.enter_context(path.open("rb"))):
                say(f"{video} was finished earlier.")
                file.seek(len(header))
                yield from (_segment(line) for line in file if line.startswith(b"["))
            else:
                yield from self._keep(path, header, find())

    def _keep(self, path: Path, header: bytes, segments: Iterable[Segment]) -> Iterator[Segment]:
        self.folder.mkdir(parents=True, exist_ok=True)
        checksum = zlib.crc32(header)
        try:
            with path.open("wb") as file:
                file.write(header)
                for segment in segments:
                    file.write(line := _line(list(vars(segment).values())))
                    checksum = zlib.crc32(line, checksum)
                    yield _segment(line)  # Exactly as a later run will read it.
                file.write(_line({"crc32": checksum}))
        except BaseException:
            self._delete([path])
            raise

    def note_output(self, command: str, content: bytes) -> None:
        """Remembers a file that `command` wrote before all of its videos were done."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file(_line(command) + content, ".written").touch()

    def is_noted_output(self, command: str, path: Path) -> bool:
        """False once anyone has changed the file."""
        if not self.folder.is_dir() or not path.is_file():
            return False
        return self._file(_line(command) + path.read_bytes(), ".written").exists()

    def remove(self) -> None:
        """Leaves any file that is not ours."""
        self._delete([path for path in self.folder.glob("*") if _OUR_FILES.fullmatch(path.name)])

    def _delete(self, paths: list[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # It is not empty.
            self.folder.rmdir()

    def _file(self, named_after: bytes, suffix: str) -> Path:
        return self.folder / f"{hashlib.sha256(named_after).hexdigest()}{suffix}"


def _line(value: Any) -> bytes:
    return f"{json.dumps(value, sort_keys=True, default=float)}\n".encode()


def _segment(line: bytes) -> Segment:
    start, stop, verb, noun, action, confidence, others = json.loads(line)
    return Segment(start, stop, verb, noun, action, confidence, tuple(Alternative(*each) for each in others))


def _is_whole(file: BinaryIO) -> bool:
    checksum, last = 0, b""
    for line in file:
        checksum, last = zlib.crc32(last, checksum), line
    return last == _line({"crc32": checksum})
