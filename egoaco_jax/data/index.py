"""The two JSON files that turn shards into a dataset: the manifest and the clip index."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from egoaco_jax.errors import UserError

FORMAT_VERSION = 1
MANIFEST = "dataset.json"  # Written last: a folder without it is unfinished.
CLIP_INDEX = "clips.json"
CONTACT_SHEET = "contact-sheet.jpg"
WORK_FOLDER = ".egoaco-prepare"
STREAMS = ("rgb", "flow")


class ClipEntry(NamedTuple):
    """A row of the clip index. A clip's records are consecutive, and a flow field is two: u, then v."""

    id: str
    video: str
    participant: str | None
    start: float
    stop: float
    verb: str | None
    noun: str | None
    height: int
    width: int
    first_tick: int
    num_frames: int
    rgb_record: int
    flow_stride: int
    first_field: int
    num_fields: int
    flow_record: int
    action: str | None = None  # A single label, in place of a verb and a noun.
    footage: str = ""  # The same for every copy of the video, whatever its name.


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, FileNotFoundError) as error:
        raise UserError(f"{path} is damaged ({error}): run `egoaco prepare` again") from None


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        if (folder / WORK_FOLDER).is_dir():
            raise UserError(f"{folder} is unfinished: run its `egoaco prepare` command again to complete it")
        problem = "is not a prepared dataset" if folder.exists() else "does not exist"
        raise UserError(f"{folder} {problem}: give the --out folder of `egoaco prepare`")
    manifest = read_json(folder / MANIFEST)
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{folder / MANIFEST} was not written by `egoaco prepare`")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{folder} has dataset format {version}, and this egoaco-jax reads {FORMAT_VERSION}: upgrade it"
        )
    return manifest
