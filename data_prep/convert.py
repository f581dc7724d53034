"""The converter: checks everything, fills the missing shards on all cores, and publishes the dataset."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import itertools
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.video.probe import VideoError

from .assemble import build_clip_index, build_manifest, describe
from .footage import Footage
from .plan import Piece, Shard, StoredVideo, digest, plan_shards, signature
from .plausibility import check_times
from .segments import Annotations, Media, listing, refuse_rows
from .splits import with_splits
from .workspace import Converted, Workspace

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_PIECE_FRAMES = (128, 768)  # A thread's task: enough to pay for a seek, and few enough to hold in memory.
_SAMPLED_SHARDS = 6
_FRAMES_WORTH_SAMPLING = 20_000
_TYPICAL_BYTES_PER_PIXEL = 0.2


@dataclasses.dataclass(frozen=True)
class Options:
    workers: int
    has_flow: bool = False
    shard_frames: int = 8192
    part: tuple[int, int] = (1, 1)
    skip_damaged: bool = False
    dry_run: bool = False


def convert(annotations: Annotations, out: Path, options: Options) -> bool:
    """Returns whether `out` now holds the finished dataset."""
    workspace = Workspace(out)
    annotations = dataclasses.replace(annotations, segments=with_splits(annotations.segments))
    description = describe(annotations, options.has_flow)
    recipe = digest(
        description,
        [segment._replace(where="") for segment in annotations.segments],
        {name: signature(media) for name, media in annotations.media.items()},
        annotations.order,
        options.shard_frames,
    )

    def is_finished() -> bool:
        manifest = workspace.published(recipe)
        return manifest is not None and (options.skip_damaged or not manifest["skipped_videos"])

    if is_finished():
        console.say(f"{out} is up to date.")
        return True
    videos, damaged = _check(annotations, options)
    shards = plan_shards(videos.values(), options.shard_frames)
    part, parts = options.part
    own_shards = shards[len(shards) * (part - 1) // parts : len(shards) * part // parts]
    if options.dry_run or not shards:
        _announce(own_shards, out, refuse=False)
        _refuse_damaged(damaged)
        return False
    with workspace.locked():
        if is_finished():
            return True
        workspace.unpublish()
        missing = [shard for shard in own_shards if _needs_work(workspace.receipt(shard.key), options)]
    if len(missing) < len(own_shards):
        console.say(f"{len(own_shards) - len(missing)} of {len(own_shards)} shards are already finished.")
    _announce(missing, out, refuse=True)
    _fill(missing, workspace, options.workers)

    with workspace.locked():
        if is_finished():
            return True
        workspace.unpublish()
        receipts = {shard.key: receipt for shard in shards if (receipt := workspace.receipt(shard.key))}
        for receipt in receipts.values():
            damaged = receipt["errors"] | damaged
        segments = [segment for segment in annotations.segments if segment.video not in damaged]
        if not options.skip_damaged or not segments:
            _refuse_damaged(damaged)
        if len(receipts) < len(shards):
            console.say(
                f"This part is done, and {len(shards) - len(receipts)} shards of other parts are not."
            )
            return False
        if damaged:
            console.say(f"Going on without these videos:{listing(sorted(damaged.values()), limit=None)}")
        clip_index = build_clip_index(segments, annotations.order, videos, receipts)
        manifest = build_manifest(description, clip_index, receipts, damaged)
        workspace.publish({**manifest, "recipe": recipe}, clip_index)
    return True


def _needs_work(receipt: dict[str, Any] | None, options: Options) -> bool:
    """A video that failed gets another try, since the fault may have been the disk's or the network's."""
    return receipt is None or (bool(receipt["errors"]) and not options.skip_damaged)


def _refuse_damaged(damaged: dict[str, str]) -> None:
    if damaged:
        raise UserError(
            f"{len(damaged)} of the videos cannot be used:{listing(sorted(damaged.values()), limit=None)}\n"
            "Finished work is kept. Replace them and run this command again, "
            "or add --skip-damaged to go on without them."
        )


def _check(annotations: Annotations, options: Options) -> tuple[dict[str, StoredVideo], dict[str, str]]:
    """Inspects every video. Returns the usable ones and what is wrong with the others, by name."""
    with console.progress("Checking", len(annotations.media), "videos") as bar:
        found = _counted(_in_order(_inspect, annotations.media.values(), options.workers), bar)
        inspected = dict(zip(annotations.media, found, strict=True))
    damaged = {name: fault for name, fault in inspected.items() if isinstance(fault, str)}
    footages = {name: footage for name, footage in inspected.items() if isinstance(footage, Footage)}
    spans: dict[str, list[range]] = collections.defaultdict(list)
    check_times([s for s in annotations.segments if s.video in footages], footages)
    bad_rows = []
    for segment in annotations.segments:
        if segment.video in damaged:
            continue
        footage = footages[segment.video]
        try:
            spans[segment.video].append(footage.span(segment))
        except ValueError as error:
            bad_rows.append(f"{segment.where}: {error}")
        except VideoError as error:
            damaged[segment.video] = str(error)
            del footages[segment.video]
    refuse_rows(bad_rows)
    return {
        name: StoredVideo(name, f, spans[name], options.has_flow) for name, f in footages.items()
    }, damaged


def _inspect(media: Media) -> Footage | str:
    try:
        return Footage(media)
    except (VideoError, OSError) as error:
        return str(error)


def _announce(shards: list[Shard], out: Path, refuse: bool) -> None:
    """Says how much disk the shards need, and refuses to start what cannot finish."""
    frames = sum(shard.num_frames for shard in shards)
    if not frames:
        return
    needed = frames * _bytes_per_frame(shards, frames)
    free = shutil.disk_usage(next(path for path in (out, *out.absolute().parents) if path.exists())).free
    sizes = f"about {tqdm.format_sizeof(needed, 'B')} of disk, and {tqdm.format_sizeof(free, 'B')} is free"
    if refuse and needed > free:
        raise UserError(f"{out} needs {sizes}: make room, or choose another --out")
    console.say(f"{frames:,} frames need {sizes}.")


def _bytes_per_frame(shards: list[Shard], frames: int) -> float:
    """Measured on a few frames if the job is large, and otherwise taken from the frame size."""
    pieces = [shard.pieces[0] for shard in shards[:: -(-len(shards) // _SAMPLED_SHARDS)]]
    sizes = []
    for video, ranks in pieces if frames >= _FRAMES_WORTH_SAMPLING else ():
        sample = ranks[len(ranks) // 2 :][:4]
        if jpegs := _convert_piece(Piece(video, sample)).jpegs:
            sizes.append(sum(len(jpeg) for stream in jpegs.values() for jpeg in stream) / len(sample))
    height, width = pieces[0].video.footage.size
    return sum(sizes) / len(sizes) if sizes else height * width * _TYPICAL_BYTES_PER_PIXEL


def _fill(shards: list[Shard], workspace: Workspace, workers: int) -> None:
    """Threads convert pieces, which decoding and encoding let them do at once, and this one writes them."""
    frames = sum(shard.num_frames for shard in shards)
    size = min(max(frames // (4 * workers), _PIECE_FRAMES[0]), _PIECE_FRAMES[1])
    tasks = [[task for piece in shard.pieces for task in piece.cut(size)] for shard in shards]
    results = _in_order(_convert_piece, itertools.chain.from_iterable(tasks), workers)
    with contextlib.closing(results), console.progress("Converting", frames, "frames") as bar:
        for shard, own_tasks in zip(shards, tasks, strict=True):
            workspace.write_shard(shard.key, _counted(results, bar, [len(task.ranks) for task in own_tasks]))


def _convert_piece(piece: Piece) -> Converted:
    try:
        return Converted(piece.video.name, piece.video.footage.encode(*piece.contents()))
    except (VideoError, OSError) as error:
        return Converted(piece.video.name, {}, str(error))


def _counted(
    results: Iterator[_Result], bar: tqdm, weights: Iterable[int] = itertools.repeat(1)
) -> Iterator[_Result]:
    """Takes one result for each weight, and moves the bar by it."""
    for weight, result in zip(weights, results, strict=False):
        bar.update(weight)
        yield result


def _in_order(
    function: Callable[[_Item], _Result], items: Iterable[_Item], workers: int
) -> Generator[_Result, None, None]:
    """`map` on threads, running only a little ahead of its consumer so that memory stays bounded."""
    pool = ThreadPoolExecutor(workers)
    running: collections.deque[Future[_Result]] = collections.deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
