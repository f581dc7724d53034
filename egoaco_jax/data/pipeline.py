"""Batches for training and evaluation, loaded by Grain ahead of the step that needs them.

A training batch depends on the seed and the step alone. So no iterator state is saved, and a run may
resume with any number of hosts, devices and workers.
"""

import contextlib
import dataclasses
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from types import ModuleType
from typing import Any, Protocol

import jax
import numpy as np

from egoaco_jax.console import logging_left_alone
from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.views import View, Views, ViewSettings, evaluation_views, row, training_view, write_views
from egoaco_jax.data.workers import Pool, main_left_out, start_worker
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSource


def _grain() -> ModuleType:
    """Imported late, because it brings Orbax, and predicting with an export needs neither."""
    with logging_left_alone():  # Orbax logs as it is imported.
        import grain
    return grain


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
        self._order = _grain().MapDataset.range(len(labels)).shuffle(seed).repeat()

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
    """`load(index)` for each index in order, computed ahead in threads or in `workers` processes.

    With -1, the job's cores and memory decide.
    """
    with logging_left_alone(), contextlib.closing(_loaded(load, indices, workers)) as batches:
        yield batches


def _loaded(load: Callable[[int], Any], indices: range, workers: int) -> Generator[Any, None, None]:
    if not indices:
        return
    first, rest = load(indices[0]), indices[1:]  # Its size tells how many can wait in memory.
    workers, threads = Pool.fitting(workers, len(rest), sum(x.nbytes for x in jax.tree.leaves(first)))
    yield first
    del first
    grain = _grain()
    batches = grain.MapDataset.source(rest).map(load).to_iter_dataset(grain.ReadOptions(threads, threads))
    if workers:
        options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=1)
        batches = batches.mp_prefetch(options, worker_init_fn=start_worker)
    starting = main_left_out() if workers else contextlib.nullcontext()
    with starting, contextlib.closing(iter(batches)) as iterator:
        yield from _naming_dead_workers(iterator)


def _naming_dead_workers(batches: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from batches
    except RuntimeError as error:
        if "terminated unexpectedly" not in str(error):
            raise
        raise UserError(
            "a data worker died, most often for lack of memory or of room in /dev/shm. Free some and run "
            "the command again. To train, fewer --config.run.workers help too (0 uses threads)"
        ) from None
