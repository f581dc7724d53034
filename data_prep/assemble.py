"""Builds a dataset's manifest and clip index from the receipts of its shards."""

from typing import Any

from egoaco_jax.data.index import FORMAT_1_COLUMNS, FORMAT_VERSION, STREAMS, ClipEntry, Manifest, shards_of
from egoaco_jax.vocabulary import names_in

from .plan import DIGEST_VERSION, StoredVideo, digest
from .segments import Annotations, Segment
from .workspace import Receipt, content_of


def build_clip_index(
    segments: list[Segment],
    order: dict[str, list[str]],
    videos: dict[str, StoredVideo],
    footage: dict[str, str],
    receipts: dict[str, Receipt],
) -> dict[str, Any]:
    first_records = {stream: _first_records(receipts, stream) for stream in STREAMS}
    clips: list[ClipEntry] = []
    splits: dict[str, list[int]] = {}
    for segment in segments:
        video = videos[segment.video]
        span = video.footage.span(segment)
        fields = video.fields_of(span) if video.has_flow else range(0)
        names = names_in(segment.label) if segment.label else {}
        for split in segment.splits:
            splits.setdefault(split, []).append(len(clips))
        clips.append(
            ClipEntry(
                segment.id,
                segment.video,
                segment.participant,
                *video.footage.times(segment),
                names.get("verb"),
                names.get("noun"),
                *video.footage.size_of(span),
                first_tick=span.start,
                num_frames=len(span),
                rgb_record=first_records["rgb"][video.name] + video.ticks.rank(span.start),
                flow_stride=video.footage.settings.flow_stride,
                first_field=fields.start,
                num_fields=len(fields),
                flow_record=first_records["flow"].get(video.name, 0) + 2 * video.fields.rank(fields.start),
                action=None if "verb" in names else names.get("action"),
                footage=footage[video.name],
            )
        )
    rows = {clip.id: row for row, clip in enumerate(clips)}
    for split in order.keys() & splits.keys():
        splits[split] = [rows[name] for name in order[split] if name in rows]
    return {"columns": ClipEntry._fields, "clips": clips, "splits": splits}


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
    index = clip_index | {
        "columns": clip_index["columns"][:columns],
        "clips": [clip[:columns] for clip in clip_index["clips"]],
    }
    contents = [receipt["content"] for receipt in receipts.values()]
    return digest(description | {"format_version": DIGEST_VERSION}, index, sorted(skipped), contents)


def _shard_prefix(manifest: Manifest, earlier: list[Manifest]) -> str:
    """Versions with the same shards share their names, and no name is ever given to other content."""

    def contents(version: Manifest) -> list[str]:
        return [shard["content"] for shard in shards_of(version)]

    same = (shards_of(version)[0]["file"] for version in earlier if contents(version) == contents(manifest))
    return next(same, f"egoaco_{manifest['name']}_{digest(contents(manifest))[:12]}").partition("-")[0]
