"""Builds a dataset's manifest and clip index from the receipts of its shards."""

from typing import Any

from egoaco_jax.data.index import FORMAT_1_COLUMNS, FORMAT_VERSION, STREAMS, ClipEntry, Manifest, shards_of
from egoaco_jax.data.watched import WATCHED, Placed, Watched
from egoaco_jax.vocabulary import names_in

from .plan import DIGEST_VERSION, StoredVideo, digest
from .segments import Annotations, Segment
from .watching import Watching
from .workspace import Receipt, content_of


class Indexer:
    """Finds the records that hold a video's ticks."""

    def __init__(
        self, videos: dict[str, StoredVideo], footage: dict[str, str], receipts: dict[str, Receipt]
    ) -> None:
        self._videos, self._footage = videos, footage
        self._first_records = {stream: _first_records(receipts, stream) for stream in STREAMS}

    def clip_index(self, segments: list[Segment], order: dict[str, list[str]]) -> dict[str, Any]:
        clips = [self._entry(segment, self._ticks(segment)) for segment in segments]
        splits: dict[str, list[int]] = {}
        for row, segment in enumerate(segments):
            for split in segment.splits:
                splits.setdefault(split, []).append(row)
        rows = {clip.id: row for row, clip in enumerate(clips)}
        for split in order.keys() & splits.keys():
            splits[split] = [rows[name] for name in order[split] if name in rows]
        return {"columns": ClipEntry._fields, "clips": clips, "splits": splits}

    def watched(self, watching: Watching, segments: list[Segment], placed: list[Segment]) -> Watched:
        participants = {segment.video: segment.participant for segment in segments}
        spans = [
            self._entry(Segment("", video, None, None, None, (), "", participants.get(video)), part).part(
                part
            )
            for video in watching.videos
            for run in watching.runs(video)
            for part in self._videos[video].footage.cut_at_turns(run)
        ]
        rows = {
            Placed(self._footage[row.video], ticks.start, ticks.stop, row.splits)
            for row, ticks in zip(placed, map(self._ticks, placed), strict=True)
        }
        return Watched(spans, sorted(rows), watching.account)

    def _ticks(self, segment: Segment) -> range:
        return self._videos[segment.video].footage.span(segment)

    def _entry(self, segment: Segment, span: range) -> ClipEntry:
        video = self._videos[segment.video]
        fields = video.fields_of(span) if video.has_flow else range(0)
        names = names_in(segment.label) if segment.label else {}
        return ClipEntry(
            segment.id,
            segment.video,
            segment.participant,
            *video.footage.times(segment),
            names.get("verb"),
            names.get("noun"),
            *video.footage.size_of(span),
            first_tick=span.start,
            num_frames=len(span),
            rgb_record=self._first_records["rgb"][video.name] + video.ticks.rank(span.start),
            flow_stride=video.footage.settings.flow_stride,
            first_field=fields.start,
            num_fields=len(fields),
            flow_record=self._first_records["flow"].get(video.name, 0) + 2 * video.fields.rank(fields.start),
            action=None if "verb" in names else names.get("action"),
            footage=self._footage[video.name],
            fps=video.footage.timing.fps,
        )


def _first_records(receipts: dict[str, Receipt], stream: str) -> dict[str, int]:
    first: dict[str, int] = {}
    total = 0
    for receipt in receipts.values():
        for video, count in receipt["counts"][stream].items():
            first.setdefault(video, total)
            total += count
    return first


def describe(annotations: Annotations, has_flow: bool) -> dict[str, Any]:
    """The part of the manifest that is known before any video is read."""
    return {
        "format_version": FORMAT_VERSION,
        "name": annotations.name,
        "settings": annotations.settings.to_json(),
        "has_flow": has_flow,
        "subset": annotations.subset,
        "classes": annotations.classes,
        "official": annotations.official,
    }


def build_manifest(
    description: dict[str, Any],
    clip_index: dict[str, Any],
    receipts: dict[str, Receipt],
    skipped: dict[str, str],
    earlier: list[Manifest],
) -> Manifest:
    shards = {
        stream: [
            {
                "records": sum(receipt["counts"][stream].values()),
                "bytes": receipt["bytes"][stream],
                "key": key,
                "content": content_of(receipt, stream),
            }
            for key, receipt in receipts.items()
            if stream in receipt["bytes"]
        ]
        for stream in STREAMS
    }
    fingerprint = _fingerprint(description, clip_index, receipts, skipped)
    manifest = {
        **description,
        "fingerprint": fingerprint,
        "skipped_videos": sorted(skipped),
        "shards": shards,
    }
    prefix = _shard_prefix(manifest, earlier)
    for stream, own in shards.items():
        for number, shard in enumerate(own):
            shard["file"] = (
                f"{prefix}-{stream}.array_record-{number:05d}-of-{len(own):05d}"  # TFDS's pattern.
            )
    return manifest


def _fingerprint(
    description: dict[str, Any],
    clip_index: dict[str, Any],
    receipts: dict[str, Receipt],
    skipped: dict[str, str],
) -> str:
    """Runs resume by it, so the same data has the same one in every format. Later columns count if used."""
    columns = FORMAT_1_COLUMNS + any(clip.action for clip in clip_index["clips"])
    index = {
        "columns": clip_index["columns"][:columns],
        "clips": [clip[:columns] for clip in clip_index["clips"]],
        "splits": clip_index["splits"],
    }
    if WATCHED in clip_index:
        watched = Watched.from_json(clip_index[WATCHED])
        if watched.account.stated or watched.account.assumed:
            index[WATCHED] = [[span[:columns] for span in watched.spans], watched.placed]
    contents = [receipt["content"] for receipt in receipts.values()]
    return digest(description | {"format_version": DIGEST_VERSION}, index, sorted(skipped), contents)


def _shard_prefix(manifest: Manifest, earlier: list[Manifest]) -> str:
    """Versions with the same shards share their names, and no name is ever given to other content."""

    def contents(version: Manifest) -> list[str]:
        return [shard["content"] for shard in shards_of(version)]

    same = (shards_of(version)[0]["file"] for version in earlier if contents(version) == contents(manifest))
    return next(same, f"egoaco_{manifest['name']}_{digest(contents(manifest))[:12]}").partition("-")[0]
