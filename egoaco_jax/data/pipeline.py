"""Batches for training and evaluation, loaded by Grain ahead of the step that needs them.

A training batch depends on the seed and the step alone. So no iterator state is saved, and a run may
resume with any number of hosts, devices and workers.
"""

import contextlib
import dataclasses
import multiprocessing
import os
import shutil
import signal
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import cv2
import numpy as np

from egoaco_jax.console import logging_left_alone
from egoaco_jax.cores import usable_cores
from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.views import View, Views, ViewSettings, evaluation_views, row, training_view, write_views
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSource

with logging_left_alone():  # It imports Orbax, which logs as it is imported.
    import grain

_CORES_PER_WORKER = 4
_SHARED_MEMORY_PER_WORKER = 1 << 30


class Augmenter(Protocol):
    def __call__(self, clips: Sequence[int], draws: Sequence[int]) -> Any:
        """Model inputs [n, ...] that hold, for each clip, its augmented view number `draw`."""


@dataclasses.dataclass(frozen=True)
class AugmentedFrames:
    """A clip's views follow from its id, so they stay the same when other clips come or go."""

    source: Sequence[Clip]
    settings: ViewSettings
    seed: int
    period: int = 0  # if set, a clip's views repeat after so many

    def view(self, clip: int, draw: int) -> View:
        source, draw = self.source[clip], draw % self.period if self.period else draw
        rng = np.random.default_rng([self.seed, zlib.crc32(source.id.encode()), draw])
        return training_view(source.num_frames, self.settings, rng)

    def __call__(self, clips: Sequence[int], draws: Sequence[int]) -> Views:
        views = self.settings.empty(len(clips))
        for i, (clip, draw) in enumerate(zip(clips, draws, strict=True)):
            indices, crop = self.view(clip, draw)
            out = row(views, slice(i, i + 1))
            write_views(self.source[clip], np.array([indices]), [crop], self.settings, out)
        return views


class TrainingBatches:
    """Some rows of each step's global batch. Shuffled epochs follow one another, so no clip is dropped."""

    def __init__(self, augment: Augmenter, labels: np.ndarray, seed: int, batch_size: int) -> None:
        self._augment, self._labels, self._batch_size = augment, labels, batch_size
        self._order = grain.MapDataset.range(len(labels)).shuffle(seed).repeat()

    def clips(self, step: int) -> list[int]:
        return [self._order[step * self._batch_size + i] for i in range(self._batch_size)]

    def draws(self, steps: range) -> Iterator[range]:
        """For each clip, the views that these steps take."""
        clips = len(self._labels)

        def taken_before(step: int) -> list[int]:
            epochs, rest = divmod(step * self._batch_size, clips)
            counts = np.full(clips, epochs)
            counts[[self._order[epochs * clips + i] for i in range(rest)]] += 1
            return counts.tolist()

        return map(range, taken_before(steps.start), taken_before(steps.stop))

    def __call__(self, step: int, rows: range) -> dict[str, Any]:
        positions = step * self._batch_size + np.array(rows)
        clips = [self._order[position] for position in positions.tolist()]
        epochs = (positions // len(self._labels)).tolist()
        return {
            "inputs": self._augment(clips, epochs),
            "labels": self._labels[clips],  # [B, tasks]
            "positions": positions.astype(np.uint32),  # seed each clip's dropout
        }


def evaluation_batch(
    source: Sequence[FrameSource], settings: ViewSettings, batch_size: int, rows: range, index: int
) -> Views:
    """Some rows [n, V, ...] of batch `index`. Rows past the last clip are black, and not to be scored."""
    views = settings.empty(len(rows), settings.test_views)
    for i, clip in enumerate(index * batch_size + np.array(rows)):
        if clip < len(source):
            evaluation_views(source[clip], settings, row(views, i))
        else:
            for stream in row(views, i).values():
                stream.fill(0)
    return views


@contextlib.contextmanager
def prefetched(load: Callable[[int], Any], indices: range, workers: int = 0) -> Iterator[Iterator[Any]]:
    """`load(index)` for each index in order, computed ahead in threads or in `workers` processes."""
    cores = usable_cores()
    workers = min(_default_workers(cores) if workers < 0 else workers, len(indices))
    threads = min(max(cores // max(workers, 1), 1), 2 * _CORES_PER_WORKER)
    batches = grain.MapDataset.source(indices).map(load).to_iter_dataset(grain.ReadOptions(threads, threads))
    if workers:
        options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=1)
        batches = batches.mp_prefetch(options, worker_init_fn=_start_worker)
    with logging_left_alone(), contextlib.closing(iter(batches)) as iterator:
        yield _naming_dead_workers(iterator)


def _default_workers(cores: int) -> int:
    """Decoding releases the GIL, so a few threads scale. Past that, use processes if /dev/shm has room."""
    if cores <= 2 * _CORES_PER_WORKER or not os.access("/dev/shm", os.W_OK):
        return 0
    workers = min(cores // _CORES_PER_WORKER, shutil.disk_usage("/dev/shm").free // _SHARED_MEMORY_PER_WORKER)
    return workers if workers > 2 else 0


def _start_worker(index: int, count: int) -> None:
    """Leaves signals to the parent, which saves before it stops, and never outlives it."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    cv2.setNumThreads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def _naming_dead_workers(batches: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from batches
    except RuntimeError as error:
        if "terminated unexpectedly" not in str(error):
            raise
        raise UserError(
            "a data worker died, most often for lack of memory or of room in /dev/shm. "
            "Run the command again, with fewer --config.run.workers (0 uses threads)"
        ) from None
