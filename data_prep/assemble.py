"""Builds a dataset's manifest and clip index from the receipts of its shards."""

from typing import Any

from egoaco_jax.data.index import FORMAT_VERSION, STREAMS, ClipEntry

from .plan import StoredVideo, digest
from .segments import Annotations, Segment
from .workspace import shard_file_name


def build_clip_index(
    segments: list[Segment],
    order: dict[str, list[str]],
    videos: dict[str, StoredVideo],
    receipts: dict[str, dict[str, Any]],
) -> dict[str, Any]:
    first_records = {stream: _first_records(receipts, stream) for stream in STREAMS}
    clips: list[ClipEntry] = []
    splits: dict[str, list[int]] = {}
    for segment in segments:
        video = videos[segment.video]
        span = video.footage.span(segment)
        fields = video.fields_of(span) if video.has_flow else range(0)
        for split in segment.splits:
            splits.setdefault(split, []).append(len(clips))
        clips.append(
            ClipEntry(
                segment.id,
                segment.video,
                segment.participant,
                *video.footage.times(segment),
                *(segment.label if segment.label and len(segment.label) == 2 else (None, None)),
                *video.footage.size_of(span),
                first_tick=span.start,
                num_frames=len(span),
                rgb_record=first_records["rgb"][video.name] + video.ticks.rank(span.start),
                flow_stride=video.footage.settings.flow_stride,
                first_field=fields.start,
                num_fields=len(fields),
                flow_record=first_records["flow"].get(video.name, 0) + 2 * video.fields.rank(fields.start),
                action=segment.label[0] if segment.label and len(segment.label) == 1 else None,
                footage=video.footage.identity,
            )
        )
    rows = {clip.id: row for row, clip in enumerate(clips)}
    for split in order.keys() & splits.keys():
        splits[split] = [rows[name] for name in order[split] if name in rows]
    return {"columns": ClipEntry._fields, "clips": clips, "splits": splits}


def _first_records(receipts: dict[str, dict[str, Any]], stream: str) -> dict[str, int]:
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
    receipts: dict[str, dict[str, Any]],
    skipped: dict[str, str],
) -> dict[str, Any]:
    fingerprint = digest(description, clip_index, sorted(skipped), [r["content"] for r in receipts.values()])
    shards = {}
    for stream in STREAMS:
        present = [(key, receipt) for key, receipt in receipts.items() if stream in receipt["bytes"]]
        shards[stream] = [
            {
                "file": shard_file_name(description["name"], fingerprint, stream, number, len(present)),
                "records": sum(receipt["counts"][stream].values()),
                "bytes": receipt["bytes"][stream],
                "key": key,
            }
            for number, (key, receipt) in enumerate(present)
        ]
    return {**description, "fingerprint": fingerprint, "skipped_videos": sorted(skipped), "shards": shards}
