"""The two JSON files that turn shards into a dataset: the manifest and the clip index."""

import contextlib
import hashlib
import json
import re
from typing import Any, NamedTuple

from egoaco_jax.errors import UserError
from egoaco_jax.files import Location
from egoaco_jax.video.timing import fields_of
from egoaco_jax.vocabulary import Label

FORMAT_VERSION = 2
MANIFEST = "dataset.json"  # Replacing it is what switches a dataset from one version to the next.
CLIP_INDEX = "clips.json"
TFDS_INFO, TFDS_FEATURES = "dataset_info.json", "features.json"
CONTACT_SHEET = "contact-sheet.jpg"
WORK_FOLDER = ".egoaco-prepare"
STREAMS = ("rgb", "flow")
SHARD_NAME = re.compile(r"egoaco_\w+-(rgb|flow)\.array_record-\d+-of-\d+")

Manifest = dict[str, Any]

PUBLISHERS = {"epic55": "epic", "epic100": "epic", "egtea": "egtea"}
_MANIFEST_KEYS = {"name", "settings", "has_flow", "subset", "classes", "official", "skipped_videos"}


class Damaged(UserError):
    """A file that `prepare` can make again."""

    @classmethod
    def at(cls, path: Location, cause: object) -> "Damaged":
        return cls(f"{path} is damaged ({cause}): run `egoaco prepare` again")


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
    fps: float = 0.0  # Ticks a second.

    @property
    def label(self) -> Label | None:
        return tuple(filter(None, (self.verb, self.noun, self.action))) or None

    @property
    def ticks(self) -> range:
        return range(self.first_tick, self.first_tick + self.num_frames)

    def part(self, ticks: range) -> "ClipEntry":
        """Some of these ticks, named and timed by them."""
        fields = range(self.first_field, self.first_field + self.num_fields)
        fields = fields and fields_of(ticks, self.flow_stride, fields[-1])
        return self._replace(
            id=f"{self.video}:{ticks.start}-{ticks.stop}",
            start=ticks.start / self.fps,
            stop=ticks.stop / self.fps,
            first_tick=ticks.start,
            num_frames=len(ticks),
            rgb_record=self.rgb_record + ticks.start - self.first_tick,
            first_field=fields.start,
            num_fields=len(fields),
            flow_record=self.flow_record + 2 * (fields.start - self.first_field),
        )


FORMAT_1_COLUMNS = ClipEntry._fields.index("action")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def to_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def sealed(value: dict[str, Any]) -> bytes:
    """JSON that carries its own checksum."""
    return to_json({**value, "checksum": checksum(to_json(value))})


def unsealed(content: bytes) -> dict[str, Any]:
    """The inverse of `sealed`, which also takes format 1's plain JSON. Raises ValueError."""
    if not isinstance(value := json.loads(content), dict):
        raise ValueError("it is not a JSON object")
    if "checksum" in value and value.pop("checksum") != checksum(to_json(value)):
        raise ValueError("it does not match its checksum")
    return value


def official_footage(dataset: str, video: str) -> str:
    """Goes by the public id, so that videos and frames agree, and so do both editions of EPIC."""
    return checksum(f"{PUBLISHERS[dataset]}/{video}".encode())[:16]


def shards_of(manifest: Manifest) -> list[dict[str, Any]]:
    return [shard for stream in STREAMS for shard in manifest["shards"][stream]]


def read_manifest(folder: Location) -> Manifest:
    if not (folder / MANIFEST).is_file():
        if (folder / WORK_FOLDER).is_dir():
            raise Damaged(f"{folder} is unfinished: run its `egoaco prepare` command again to complete it")
        problem = "is not a prepared dataset" if folder.exists() else "does not exist"
        raise Damaged(f"{folder} {problem}: give the --out folder of `egoaco prepare`")
    return parse_manifest((folder / MANIFEST).read_bytes(), folder / MANIFEST)


def latest_manifest(folder: Location) -> Manifest | None:
    """None if there is none or it is damaged. A newer format is an error, so that it is not overwritten."""
    with contextlib.suppress(Damaged):
        return read_manifest(folder)
    return None


def parse_manifest(content: bytes, path: Location) -> Manifest:
    try:
        if (version := json.loads(content)["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{path} has dataset format {version}, and this egoaco-jax reads {FORMAT_VERSION}: upgrade it"
            )
        manifest = unsealed(content)
        # These become paths that `prepare` moves and deletes.
        is_sound = re.fullmatch(r"\w+", manifest["fingerprint"]) and all(
            SHARD_NAME.fullmatch(shard["file"])
            and re.fullmatch(r"\w+", shard["key"] + shard.get("content", ""))
            and min(shard["records"], shard["bytes"]) > 0
            for shard in shards_of(manifest)
        )
    except ValueError as error:
        raise Damaged.at(path, error) from None
    except (KeyError, TypeError):
        is_sound = False
    if not is_sound or _MANIFEST_KEYS - manifest.keys():
        raise Damaged.at(path, "it was not written by `egoaco prepare`")
    return manifest


def parse_index(content: bytes, manifest: Manifest, path: Location) -> dict[str, Any]:
    """The clip index of `manifest`, with today's columns."""
    if manifest["format_version"] > 1:
        if checksum(content) != manifest["checksums"][CLIP_INDEX]:
            raise Damaged.at(path, f"it does not match {MANIFEST}")
        return json.loads(content)
    try:
        index = json.loads(content)
        latest = {row[1]: row for row in sorted(index["clips"], key=lambda row: row[4])}
        added = {
            video: (None, _format_1_footage(manifest, video), _format_1_fps(manifest, ClipEntry(*row)))
            for video, row in latest.items()
        }
        for row in index["clips"]:
            row[FORMAT_1_COLUMNS:] = added[row[1]]
        return {"columns": ClipEntry._fields, "clips": index["clips"], "splits": index["splits"]}
    except (ValueError, LookupError, TypeError, ZeroDivisionError) as error:
        raise Damaged.at(path, error) from None


def _format_1_footage(manifest: Manifest, video: str) -> str:
    """That format knew a user's video only by its name."""
    if manifest["name"] in PUBLISHERS:
        return official_footage(manifest["name"], video)
    return checksum(to_json([manifest["fingerprint"], video]))[:16]


def _format_1_fps(manifest: Manifest, latest: ClipEntry) -> float:
    """That format did not keep a video's own rate, so it is measured on the clip that ends last."""
    if PUBLISHERS.get(manifest["name"]) == "epic":
        return 60.0 if latest.flow_stride == 2 else 50.0  # A dataset can mix both editions' videos.
    return manifest["settings"]["fps"] or latest.ticks.stop / latest.stop
