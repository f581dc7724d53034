"""Fills shards with frames on all cores, after measuring the disk that they need."""

import collections
import contextlib
import itertools
import shutil
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from egoaco_jax import console
from egoaco_jax.cores import fitting_workers
from egoaco_jax.errors import UserError
from egoaco_jax.files import nearest_existing
from egoaco_jax.video.container import VideoError

from .plan import Piece, Shard
from .workspace import Converted, Workspace

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_PIECE_FRAMES = (128, 768)  # A thread's task: enough to pay for a seek, and few enough to hold in memory.
_SAMPLED_SHARDS = 6
_FRAMES_WORTH_SAMPLING = 20_000
_TYPICAL_BYTES_PER_PIXEL = 0.2
_WORKER_BYTES = 256 << 20  # A decoder's reference pictures at 4K, and two tasks' JPEGs.


def default_workers() -> int:
    return fitting_workers(_WORKER_BYTES)


def announce(shards: list[Shard], out: Path, refuse: bool) -> None:
    """Says how much disk the shards need, and refuses to start what cannot finish."""
    frames = sum(shard.num_frames for shard in shards)
    if not frames:
        return
    needed = frames * _bytes_per_frame(shards, frames)
    free = shutil.disk_usage(nearest_existing(out)).free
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


def fill(shards: list[Shard], workspace: Workspace, workers: int) -> None:
    """Threads convert pieces, which decoding and encoding let them do at once, and this one writes them."""
    frames = sum(shard.num_frames for shard in shards)
    size = min(max(frames // (4 * workers), _PIECE_FRAMES[0]), _PIECE_FRAMES[1])
    tasks = [[task for piece in shard.pieces for task in piece.cut(size)] for shard in shards]
    results = in_order(_convert_piece, itertools.chain.from_iterable(tasks), workers)
    with contextlib.closing(results), console.progress("Converting", frames, "frames") as bar:
        for shard, own_tasks in zip(shards, tasks, strict=True):
            workspace.write_shard(shard.key, counted(results, bar, [len(task.ranks) for task in own_tasks]))


def _convert_piece(piece: Piece) -> Converted:
    try:
        return Converted(piece.video.name, piece.video.footage.encode(*piece.contents()))
    except (VideoError, OSError) as error:
        return Converted(piece.video.name, {}, str(error))


def counted(
    results: Iterator[_Result], bar: tqdm, weights: Iterable[int] = itertools.repeat(1)
) -> Iterator[_Result]:
    """Takes one result for each weight, and moves the bar by it."""
    for weight, result in zip(weights, results, strict=False):
        bar.update(weight)
        yield result


def in_order(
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
