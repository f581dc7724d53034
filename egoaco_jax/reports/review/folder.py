"""What `review` keeps in its folder: the page, and beside it each video's draft, attention and copy."""

import dataclasses
import json
import uuid
from pathlib import Path
from typing import Any

from etils import epath

from egoaco_jax.console import say
from egoaco_jax.errors import NewerFormat, UserError
from egoaco_jax.files import check_writable, write_atomically, write_new

FORMAT_VERSION = 1
FILES = "review_files"
_MANIFEST = "review.json"


@dataclasses.dataclass(frozen=True)
class Entry:
    """A video in the page."""

    key: str  # By its content, so that edits follow it under any name.
    footage: str
    path: str
    name: str  # for `prepare csv`
    former_names: list[str]  # which CSVs saved earlier may have
    file_state: list[int]  # size and time of change, when it was last seen to hold this footage
    reading: dict[str, Any]  # its rate, times and orientation, which another container may change
    has_copy: bool
    model: str
    segments: list[dict[str, Any]]


class ReviewFolder:
    """Only `review_files` and the page are ever written, and only if they are ours."""

    def __init__(self, path: Path, columns: list[str]) -> None:
        self.path, self.files, self.columns = path, path / FILES, columns
        check_writable(path)
        manifest = self.files / _MANIFEST
        if manifest.exists():
            stored = _read(manifest, "restore it, or choose another --out and open your CSV there")
        elif self.files.exists() and (not self.files.is_dir() or any(self.files.iterdir())):
            raise UserError(f"{self.files} was not written by `egoaco review`: choose another --out")
        else:
            stored = {"id": uuid.uuid4().hex, "columns": columns}
        if stored.get("columns") != columns or "id" not in stored:
            raise UserError(
                f"{path} is not a review of labels with {' and '.join(columns)}, which this model gives: "
                "choose another --out"
            )
        self.id: str = stored["id"]  # Browsers keep edits under it.
        self.entries: dict[str, Entry] = {}
        for file in sorted(self.files.glob("*.draft.json")):
            try:
                entry = Entry(**_read(file, "give its video again"))
                self.entries[entry.key] = entry
            except NewerFormat:
                raise
            except (UserError, TypeError):
                say(f"warning: {file} is damaged. Its video is left out until it is given again.")

    def create(self) -> None:
        if not (self.files / _MANIFEST).exists():
            _write(self.files / _MANIFEST, {"id": self.id, "columns": self.columns})

    def copy_of(self, key: str) -> Path:
        return self.files / f"{key}.mp4"

    def attention_of(self, key: str) -> Path:
        return self.files / f"{key}.attention.js"

    def add(self, entry: Entry) -> None:
        if entry != self.entries.get(entry.key):
            _write(self.files / f"{entry.key}.draft.json", vars(entry))
            self.entries[entry.key] = entry

    def write_page(self, content: str) -> Path:
        """Under the name that it had, or else the first free one."""
        for page in sorted(self.path.glob("index*.html")):
            if page.is_file() and self.id.encode() in page.read_bytes():
                write_atomically(epath.Path(page), content.encode())
                return page
        return Path(write_new(epath.Path(self.path / "index.html"), content.encode()))


def _read(file: Path, remedy: str) -> dict[str, Any]:
    try:
        stored = dict(json.loads(file.read_bytes()))
        NewerFormat.check(file, stored.pop("format_version"), FORMAT_VERSION)
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{file} is damaged: {remedy}") from None
    return stored


def _write(file: Path, fields: dict[str, Any]) -> None:
    write_atomically(epath.Path(file), json.dumps({"format_version": FORMAT_VERSION, **fields}).encode())
