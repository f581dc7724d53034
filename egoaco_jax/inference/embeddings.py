"""Writes each clip's embedding, a batch at a time, as files that plain NumPy opens."""

import collections
import functools
import io
import math
import uuid
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from etils import epath

from egoaco_jax.console import progress
from egoaco_jax.data.dataset import Dataset, Split
from egoaco_jax.data.pipeline import evaluation_batch, prefetched
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.batch_size import clips_at_once
from egoaco_jax.evaluation.evaluate import check_inputs, dataset_for
from egoaco_jax.failures import named_failures
from egoaco_jax.files import absolute, check_writable, write_atomically
from egoaco_jax.inference.model import Model, as_model

EMBEDDINGS_FILE, CLIPS_FILE = "embeddings.npy", "clips.npz"


class Embeddings(NamedTuple):
    file: epath.Path  # float32 [clips, size]
    clips_file: epath.Path  # an array for each fact about the clips, in the same order
    clips: int
    size: int

    def __str__(self) -> str:
        return f"{self.file}: {self.clips:,} clips of {self.size:,} numbers, described in {CLIPS_FILE}"


def features(
    model: Model | epath.PathLike,
    out: epath.PathLike,
    data: epath.PathLike | None = None,
    split: str | None = None,
    overwrite: bool = False,
    precision: str | None = None,
) -> Embeddings:
    """Writes into the folder `out` what the classifier reads of each clip, of one split or by default all."""
    folder = absolute(out)
    file, clips_file = folder / EMBEDDINGS_FILE, folder / CLIPS_FILE
    check_writable(folder)
    for path in (file, clips_file):
        if path.is_dir() or (path.exists() and not overwrite):
            raise UserError(f"{path} exists: choose another --out, or replace such a file with --overwrite")
    with named_failures():
        loaded = as_model(model, precision)
        dataset = dataset_for(loaded.description, data)
        clips = dataset[split] if split else dataset.clips()
        check_inputs(loaded.description, dataset, clips)
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f".{uuid.uuid4().hex}.partial"
        try:
            size = _write_rows(partial, len(clips), _embedded(loaded, clips))
            if overwrite:  # so that a kill never leaves one dataset's embeddings beside another's clips
                file.unlink(missing_ok=True)
            write_atomically(clips_file, _clip_table(dataset, clips))
            partial.replace(file)
        finally:
            partial.unlink(missing_ok=True)
    return Embeddings(file, clips_file, len(clips), size)


def _embedded(model: Model, clips: Split) -> Iterator[np.ndarray]:
    config, settings = model.description.config, model.description.views
    size = min(len(clips), clips_at_once(model.description))
    read = functools.partial(evaluation_batch, clips, settings, size, range(size))
    with (
        prefetched(read, range(math.ceil(len(clips) / size)), workers=-1) as batches,
        progress("embedding", len(clips), "clips") as bar,
    ):
        for index, views in enumerate(batches):
            embeddings = model.over_views(views).embedding
            if embeddings is None:
                raise UserError(
                    f"family {config.model.family} gives no embedding: its head has to classify with "
                    "MultiHead, or set `embedding` in its Prediction"
                )
            real = embeddings[: len(clips) - index * size]
            bar.update(len(real))
            yield real


def _write_rows(path: epath.Path, rows: int, batches: Iterator[np.ndarray]) -> int:
    """Streams a .npy file, and returns its number of columns."""
    first = next(batches)
    header = {"descr": "<f4", "fortran_order": False, "shape": (rows, first.shape[1])}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        file.write(first.astype("<f4").tobytes())
        for batch in batches:
            file.write(batch.astype("<f4").tobytes())
    return first.shape[1]


def _clip_table(dataset: Dataset, clips: Split) -> bytes:
    splits = collections.defaultdict(list)
    for name, members in dataset.items():
        for clip in members:
            splits[clip.id].append(name)
    columns = {name: np.array([getattr(clip, name) for clip in clips], float) for name in ("start", "stop")}
    for name in ("id", "video", "verb", "noun", "action"):
        columns[name] = np.array([getattr(clip, name) or "" for clip in clips], str)
    columns["split"] = np.array([",".join(splits[clip.id]) for clip in clips], str)
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **columns)
    return archive.getvalue()
