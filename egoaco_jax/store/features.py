"""The frozen stages' output for views of clips: computed once, kept on disk, and found again by content."""

import contextlib
import functools
import hashlib
import itertools
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from egoaco_jax import devices
from egoaco_jax.console import progress, say
from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.pipeline import prefetched
from egoaco_jax.data.views import Crop, View, Views, ViewSettings, row, snippet_indices, write_views
from egoaco_jax.errors import UserError
from egoaco_jax.store.feature_shards import KEY, REMEDY, FeatureShards, free_bytes
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.weights import Weights

Wanted = Callable[[], Iterable[tuple[Clip, Iterable[View]]]]  # lists clips, each with some of its views
_DIGESTS_KEPT = 1 << 14
_REPAIRS = 3


class Piece(NamedTuple):
    """What one record is computed from."""

    clip: Clip
    indices: tuple[int, ...]
    crop: Crop


class StoredFeatures:
    def __init__(
        self, store: Path, frozen: FrozenStages, weights: Weights, is_stopping: Callable[[], bool] = bool
    ) -> None:
        """A repair asks `is_stopping` after each piece, and if so mends no more than one batch needs."""
        self.depth, self._frozen, self._is_stopping = frozen.depth, frozen, is_stopping
        self._weights = frozen.own_weights(weights)
        self._shards = FeatureShards(store / frozen.folder_name(weights))
        self._digest = functools.lru_cache(_DIGESTS_KEPT)(functools.partial(_digest, frozen.settings))
        self._wanted: Wanted = list

    def fill(self, wanted: Wanted, on_batch: Callable[[], None] | None = None, quietly: bool = False) -> None:
        """Computes what is missing. With `on_batch`, every host must call this, and calls that as often."""
        self._wanted = wanted
        with contextlib.closing(self._filling(wanted, quietly)) as work:
            is_working = True
            while devices.on_any_host(is_working) if on_batch else is_working:
                is_working = next(work, False) is None
                if on_batch:
                    on_batch()

    def read(self, views: Sequence[tuple[Clip, View]], leading: tuple[int, ...]) -> Any:
        """The views' features, as arrays [*leading, T, ...]. What has been lost is computed again."""
        keys = self._keys(piece for clip, view in views for piece in self._pieces(clip, view))
        for repairs in itertools.count():
            with contextlib.suppress(KeyError):
                return self._frozen.from_records(self._shards.read(keys), leading, len(keys) // len(views))
            if repairs == _REPAIRS:
                raise UserError(f"{self._shards.folder} keeps losing what is written to it. {REMEDY}")
            self._repair(views, keys)

    def _repair(self, views: Sequence[tuple[Clip, View]], keys: np.ndarray) -> None:
        """In a loader's thread, so that the run goes on, and other hosts need not know."""
        self._shards.refresh()
        needed = [(clip, [view]) for clip, view in views]
        if not self._shards.has(keys).all():
            with contextlib.closing(self._filling(lambda: itertools.chain(needed, self._wanted()))) as work:
                for _ in work:
                    if self._is_stopping():
                        break
        for _ in self._filling(lambda: needed, quietly=True):
            self._is_stopping()

    def _filling(self, wanted: Wanted, quietly: bool = False) -> Generator[None]:
        """Yields often, for the caller to see to signals."""
        missing, missing_keys, all_keys = [], bytearray(), bytearray()
        for number, (clip, views) in enumerate(wanted(), 1):
            pieces = list(dict.fromkeys(piece for view in views for piece in self._pieces(clip, view)))
            keys = self._keys(pieces)
            is_missing = ~self._shards.has(keys)
            missing += itertools.compress(pieces, is_missing)
            missing_keys += keys[is_missing].tobytes()
            all_keys += keys.tobytes()
            if number % 64 == 0:
                yield
        with contextlib.ExitStack() as exits:
            if missing:
                yield from self._shards.take_turn(exits)
            keys, firsts = np.unique(np.frombuffer(missing_keys, KEY), return_index=True)
            missing = [missing[i] for i in np.sort(firsts[~self._shards.has(keys)])]
            size, free = len(missing) * self._frozen.piece_bytes, free_bytes(self._shards.folder)
            if size > free:
                raise UserError(
                    f"stored features need {size / 1e9:,.1f} GB more in {self._shards.folder.parent}, "
                    f"which has {free / 1e9:,.1f} GB to spare. {REMEDY}"
                )
            if missing or (devices.is_leader() and not quietly):
                found, span = len(np.unique(np.frombuffer(all_keys, KEY))) - len(missing), self._frozen.span
                say(
                    f"Features of {found * span:,} time steps found and {len(missing) * span:,} to compute "
                    f"({size / 1e9:,.2f} GB), in {self._shards.folder}."
                )
            if missing:
                records = exits.enter_context(contextlib.closing(self._computed(missing)))
                written = exits.enter_context(contextlib.closing(self._shards.write(records)))
                yield from itertools.islice(written, 0, None, self._frozen.batch_size)

    def _computed(self, pieces: list[Piece]) -> Generator[tuple[bytes, bytes]]:
        """Keys and records. Threads decode ahead, and the network runs a batch ahead of the writer."""
        frozen, size, weights = self._frozen, self._frozen.batch_size, jax.device_put(self._weights)
        with (
            prefetched(
                lambda i: self._decoded(pieces[i * size : (i + 1) * size]),
                range(math.ceil(len(pieces) / size)),
            ) as loaded,
            progress("storing features", len(pieces) * frozen.span, "time steps") as bar,
        ):
            started = itertools.chain((frozen.encode(weights, views) for views in loaded), [None])
            records = (each for done, _ in itertools.pairwise(started) for each in frozen.to_records(done))
            for piece, record in zip(pieces, records, strict=False):  # the last batch is padded
                bar.update(frozen.span)
                yield self._key(piece), record

    def _decoded(self, pieces: list[Piece]) -> Views:
        settings = self._frozen.settings
        out = jax.tree.map(np.zeros_like, settings.empty(self._frozen.batch_size))
        for i, (clip, indices, crop) in enumerate(pieces):
            write_views(clip, np.array([indices]), [crop], settings, row(out, slice(i, i + 1)))
        return out

    def _pieces(self, clip: Clip, view: View) -> Iterator[Piece]:
        span = self._frozen.span
        return (Piece(clip, view.indices[i : i + span], view.crop) for i in range(0, len(view.indices), span))

    def _keys(self, pieces: Iterable[Piece]) -> np.ndarray:
        return np.frombuffer(b"".join(map(self._key, pieces)), KEY)

    def _key(self, piece: Piece) -> bytes:
        content = b"".join([self._digest(piece.clip, index) for index in piece.indices])
        return hashlib.blake2b(content + _in_bytes(piece.crop), digest_size=KEY.itemsize).digest()


@functools.cache
def _in_bytes(crop: Crop) -> bytes:
    return np.array([crop.scale, crop.whole_frame, *crop.anchor, crop.flip], "<f8").tobytes()


def _digest(settings: ViewSettings, clip: Clip, index: int) -> bytes:
    """Of the very JPEGs that a time step is decoded from. No name, time or label has a part in it."""
    digest = hashlib.sha256()
    if "rgb" in settings.streams:
        for jpeg in clip.rgb_jpegs(snippet_indices(np.array(index), settings.snippet, clip.num_frames)):
            digest.update(jpeg)
    if "flow" in settings.streams:
        digest.update(repr(clip.size).encode())  # which its planes are fitted to
        for jpeg in clip.flow_jpegs(index, settings.flow_stack):
            digest.update(jpeg)
    return digest.digest()
