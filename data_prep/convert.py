"""The converter: checks everything, fills the missing shards, and publishes the dataset."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

from egoaco_jax import console
from egoaco_jax.data.index import latest_manifest
from egoaco_jax.data.versions import known_manifests
from egoaco_jax.data.watched import WATCHED
from egoaco_jax.errors import UserError

from .assemble import Indexer, build_manifest, describe
from .background import clips_and_background, stores_background
from .checking import check_videos
from .filling import announce, fill
from .footage import Footage
from .history import History
from .plan import Shard, StoredVideo, digest, plan_shards, signature
from .publish import is_published, publish, settle
from .reclaim import report_kept
from .segments import Annotations, Segment, listing
from .successor import Successor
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
        [options.background, *(row._replace(where="") for row in stated)],
    )
    if _is_up_to_date(workspace, recipe, options):
        console.say(f"{out} is up to date.")
        report_kept(out)
        return True
    footages, damaged = check_videos(annotations.media, annotations.segments + stated, options.workers)
    job = _Job(annotations, stated, footages, damaged, workspace, description, recipe, options)
    return job.run(job.watching(), options.part)


@dataclasses.dataclass(frozen=True)
class _Job:
    """A conversion whose rows and videos have been checked."""

    annotations: Annotations
    stated: list[Segment]  # The background rows.
    footages: dict[str, Footage]
    damaged: dict[str, str]
    workspace: Workspace
    description: dict[str, Any]
    recipe: str
    options: Options

    def watching(self) -> Watching | None:
        wanted, out = self.options.background, self.workspace.folder
        if not stores_background(self.annotations, wanted):
            return None
        if not (watching := find_watched(self.annotations, self.stated, self.footages)):
            return None
        # Background would replace its shards, and the runs that were trained on those could not go on.
        if not (wanted or self.stated) and History(out).predates_background(
            self.annotations.segments, self.footages
        ):
            console.say(
                f"{out} keeps the frames that it has, so that its runs can go on. To learn timelines from "
                "the time between its segments, add --background and train a new run."
            )
            return None
        watching.announce()
        return watching

    def run(self, watching: Watching | None, part: tuple[int, int]) -> bool:
        workspace, out, options = self.workspace, self.workspace.folder, self.options
        videos = self._stored_videos(watching)
        successor = self._successor(videos, self.damaged)
        shards = plan_shards(videos.values(), options.shard_frames)
        own_shards = shards[len(shards) * (part[0] - 1) // part[1] : len(shards) * part[0] // part[1]]
        if options.dry_run:
            successor.divided()
            announce(own_shards, out, refuse=False)
            _refuse_damaged(self.damaged)
            return False
        self._fill(own_shards)
        with workspace.locked():
            settle(workspace)  # Another job may have published meanwhile.
            if is_published(out, self.recipe, options.skip_damaged):
                return True
            receipts = workspace.finished(shard.key for shard in shards)
            damaged = self.damaged
            for receipt in receipts.values():
                damaged = receipt["errors"] | damaged
            # Time that nobody asked for must not cost a video, so these get another try without it.
            doubtful = {name: fault for name, fault in damaged.items() if watching and watching.assumes(name)}
            damaged = {name: fault for name, fault in damaged.items() if name not in doubtful}
            if not (options.skip_damaged or (doubtful and len(receipts) == len(shards))):
                _refuse_damaged(damaged)
            if any(shard.key not in receipts for shard in own_shards):
                raise UserError(f"another `prepare` changed {out} meanwhile: run this command again")
            if waiting := len(shards) - len(receipts):
                console.say(f"This part is done. Shards that other parts have yet to finish: {waiting}.")
                return False
            if not doubtful:
                self._publish(videos, watching, receipts, damaged)
        if watching and doubtful:
            faults = listing(sorted(doubtful.values()))
            console.say(
                f"warning: trying these videos again, without the gaps between their segments:{faults}"
            )
            return self.run(watching.unassumed(doubtful), (1, 1))
        report_kept(out)
        return True

    def _stored_videos(self, watching: Watching | None) -> dict[str, StoredVideo]:
        footages, has_flow = self.footages, self.options.has_flow
        spans = {name: watching.runs(name) if watching else [] for name in footages}
        for segment in self.annotations.segments:
            if segment.video in footages:
                spans[segment.video].append(footages[segment.video].span(segment))
        return {name: StoredVideo(name, footage, spans[name], has_flow) for name, footage in footages.items()}

    def _successor(self, videos: dict[str, StoredVideo], damaged: dict[str, str]) -> Successor:
        successor = Successor(self.annotations, self.stated, videos, damaged, History(self.workspace.folder))
        if not successor.segments:
            _refuse_damaged(damaged)
        if not self.options.overwrite:
            successor.refuse_loss(self.options.skip_damaged)
        return successor

    def _fill(self, shards: list[Shard]) -> None:
        with self.workspace.locked():
            receipts = self.workspace.finished(shard.key for shard in shards)
        missing = [shard for shard in shards if _needs_work(receipts.get(shard.key), self.options)]
        if len(missing) < len(shards):
            console.say(f"{len(shards) - len(missing)} of {len(shards)} shards are already finished.")
        announce(missing, self.workspace.folder, refuse=True)
        fill(missing, self.workspace, self.options.workers)

    def _publish(
        self,
        videos: dict[str, StoredVideo],
        watching: Watching | None,
        receipts: dict[str, Receipt],
        damaged: dict[str, str],
    ) -> None:
        successor = self._successor(videos, damaged)
        if damaged:
            console.say(f"Going on without these videos:{listing(sorted(damaged.values()), limit=None)}")
        segments, placed, history = successor.divided()
        indexer = Indexer(videos, successor.footage, receipts)
        index = indexer.clip_index(segments, self.annotations.order)
        if watching:
            index[WATCHED] = indexer.watched(watching.without(damaged), segments, placed).to_json()
        earlier = known_manifests(self.workspace.folder)
        manifest = build_manifest(self.description, index, receipts, damaged, earlier)
        publish(self.workspace, {**manifest, **history, "recipe": self.recipe}, index)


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
