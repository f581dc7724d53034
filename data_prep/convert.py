"""The converter: checks everything, fills the missing shards, and publishes the dataset."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from egoaco_jax import console
from egoaco_jax.data.index import PUBLISHERS, latest_manifest, official_footage
from egoaco_jax.data.versions import known_manifests
from egoaco_jax.errors import UserError
from egoaco_jax.video.container import VideoError

from .assemble import build_clip_index, build_manifest, describe
from .background import clips_and_background, placed_rows
from .filling import announce, counted, fill, in_order
from .footage import Footage
from .history import History
from .leaks import report_leaks
from .plan import StoredVideo, digest, plan_shards, signature
from .plausibility import check_times
from .publish import is_published, publish, settle
from .reclaim import report_kept
from .segments import Annotations, Media, Segment, listing, refuse_rows
from .splits import is_drawn, with_splits
from .watching import Watching, find_watched
from .workspace import Receipt, Workspace


@dataclasses.dataclass(frozen=True)
class Options:
    workers: int
    has_flow: bool = False
    shard_frames: int = 8192
    part: tuple[int, int] = (1, 1)
    skip_damaged: bool = False
    dry_run: bool = False
    overwrite: bool = False
    background: bool | None = None  # None stores it for users' annotations, and not for official ones.


def convert(annotations: Annotations, out: Path, options: Options) -> bool:
    """Returns whether `out` now holds the finished dataset."""
    workspace = Workspace(out)
    annotations, stated = clips_and_background(annotations, options.background)
    description = describe(annotations, options.has_flow)
    recipe = digest(
        description,
        [segment._replace(where="") for segment in annotations.segments],
        {name: signature(media) for name, media in annotations.media.items()},
        annotations.order,
        options.shard_frames,
        stated and [row._replace(where="") for row in stated],
    )
    if _is_up_to_date(workspace, recipe, options):
        console.say(f"{out} is up to date.")
        report_kept(out)
        return True
    footages, damaged = _check(annotations, stated or [], options)
    if watching := find_watched(annotations, stated, footages):
        watching.announce()
    videos = _stored_videos(annotations.segments, watching, footages, options)
    successor = _Successor(annotations, stated, videos, damaged, History(out), options)
    shards = plan_shards(videos.values(), options.shard_frames)
    part, parts = options.part
    own_shards = shards[len(shards) * (part - 1) // parts : len(shards) * part // parts]
    if options.dry_run:
        successor.split()
        announce(own_shards, out, refuse=False)
        _refuse_damaged(damaged)
        return False
    with workspace.locked():
        receipts = workspace.finished(shard.key for shard in own_shards)
    missing = [shard for shard in own_shards if _needs_work(receipts.get(shard.key), options)]
    if len(missing) < len(own_shards):
        console.say(f"{len(own_shards) - len(missing)} of {len(own_shards)} shards are already finished.")
    announce(missing, out, refuse=True)
    fill(missing, workspace, options.workers)

    with workspace.locked():
        settle(workspace)  # Another job may have published meanwhile.
        if is_published(out, recipe, options.skip_damaged):
            return True
        receipts = workspace.finished(shard.key for shard in shards)
        for receipt in receipts.values():
            damaged = receipt["errors"] | damaged
        if not options.skip_damaged:
            _refuse_damaged(damaged)
        successor = _Successor(annotations, stated, videos, damaged, History(out), options)
        if any(shard.key not in receipts for shard in own_shards):
            raise UserError(f"another `prepare` changed {out} meanwhile: run this command again")
        if waiting := len(shards) - len(receipts):
            console.say(f"This part is done, and {waiting} shards of other parts are not.")
            return False
        if damaged:
            console.say(f"Going on without these videos:{listing(sorted(damaged.values()), limit=None)}")
        segments, placed, history = successor.split()
        clip_index = build_clip_index(
            segments,
            annotations.order,
            videos,
            successor.footage,
            receipts,
            watching and watching.without(damaged),
            placed,
        )
        manifest = build_manifest(description, clip_index, receipts, damaged, known_manifests(out))
        publish(workspace, {**manifest, **history, "recipe": recipe}, clip_index)
    report_kept(out)
    return True


class _Successor:
    """The segments of the usable videos. Making one refuses to replace a dataset with another."""

    def __init__(
        self,
        annotations: Annotations,
        stated: list[Segment] | None,
        videos: dict[str, StoredVideo],
        damaged: dict[str, str],
        history: History,
        options: Options,
    ) -> None:
        self._segments = [segment for segment in annotations.segments if segment.video not in damaged]
        self._stated = [row for row in stated or () if row.video not in damaged]
        self._videos = videos
        if not self._segments:
            _refuse_damaged(damaged)
        self._times = [videos[segment.video].footage.times(segment) for segment in self._segments]
        self._history, self._is_official = history, annotations.name in PUBLISHERS
        self.footage = {
            name: official_footage(annotations.name, name) if self._is_official else video.footage.identity
            for name, video in videos.items()
            if name not in damaged
        }
        if not options.overwrite:
            history.refuse_loss(
                self._segments, self._times, self.footage, () if options.skip_damaged else damaged
            )

    def split(self) -> tuple[list[Segment], list[Segment], dict[str, Any]]:
        """The segments and lone background rows with their splits, and what the dataset is to remember."""
        if self._is_official:
            return self._segments, [], {}
        memory = self._history.recall(self._segments, self.footage)
        segments = with_splits(self._segments, self.footage, memory)
        report_leaks(segments, self._times, self.footage)
        placed = placed_rows(
            self._stated, segments, self.footage, lambda row: self._videos[row.video].footage.span(row)
        )
        memory = memory._replace(
            trained={*memory.trained, *(row.video for row in placed if "train" in row.splits)}
        )
        return (
            segments,
            placed,
            self._history.extended(segments, self.footage, memory, is_drawn(self._segments)),
        )


def _is_up_to_date(workspace: Workspace, recipe: str, options: Options) -> bool:
    """Also ends what a killed job began, and refuses a folder that needs work and cannot be written."""
    fault = workspace.write_fault()
    if latest_manifest(workspace.folder) and not (fault or options.dry_run):
        with workspace.locked():
            settle(workspace)
    if is_published(workspace.folder, recipe, options.skip_damaged):
        return True
    if fault:
        raise UserError(f"--out {workspace.folder} cannot be written ({fault}): choose another folder")
    return False


def _needs_work(receipt: Receipt | None, options: Options) -> bool:
    """A video that failed gets another try, since the fault may have been the disk's or the network's."""
    return receipt is None or (bool(receipt["errors"]) and not options.skip_damaged)


def _refuse_damaged(damaged: dict[str, str]) -> None:
    if damaged:
        raise UserError(
            f"{len(damaged)} of the videos cannot be used:{listing(sorted(damaged.values()), limit=None)}\n"
            "Finished work is kept. Replace them and run this command again, "
            "or add --skip-damaged to go on without them."
        )


def _check(
    annotations: Annotations, stated: list[Segment], options: Options
) -> tuple[dict[str, Footage], dict[str, str]]:
    """Inspects every video. Returns the usable ones and what is wrong with the others, by name."""
    with console.progress("Checking", len(annotations.media), "videos") as bar:
        found = counted(in_order(_inspect, annotations.media.values(), options.workers), bar)
        inspected = dict(zip(annotations.media, found, strict=True))
    damaged = {name: fault for name, fault in inspected.items() if isinstance(fault, str)}
    footages = {name: footage for name, footage in inspected.items() if isinstance(footage, Footage)}
    rows = annotations.segments + stated
    check_times([row for row in rows if row.video in footages], footages)
    bad_rows = []
    for segment in rows:
        if segment.video in damaged:
            continue
        try:
            footages[segment.video].span(segment)
        except ValueError as error:
            bad_rows.append(f"{segment.where}: {error}")
        except VideoError as error:
            damaged[segment.video] = str(error)
            del footages[segment.video]
    refuse_rows(bad_rows)
    return footages, damaged


def _stored_videos(
    segments: list[Segment], watching: Watching | None, footages: dict[str, Footage], options: Options
) -> dict[str, StoredVideo]:
    spans = {name: watching.runs(name) if watching else [] for name in footages}
    for segment in segments:
        if segment.video in footages:
            spans[segment.video].append(footages[segment.video].span(segment))
    return {name: StoredVideo(name, f, spans[name], options.has_flow) for name, f in footages.items()}


def _inspect(media: Media) -> Footage | str:
    try:
        return Footage(media)
    except (VideoError, OSError) as error:
        return str(error)
