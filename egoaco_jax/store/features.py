"""The frozen stages' output for views of clips: computed once, kept on disk, and found again by content."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from egoaco_jax import devices
from egoaco_jax.console import progress, say
from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.pipeline import prefetched
from egoaco_jax.data.views import View, row, write_views
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location
from egoaco_jax.store.bucket_shards import open_shards
from egoaco_jax.store.feature_keys import Keys, Piece, pieces_of
from egoaco_jax.store.feature_shards import KEY, REMEDY
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.weights import Weights

Wanted = Callable[[], Iterable[tuple[Clip, Iterable[View]]]]  # lists clips, each with some of its views
_REPAIRS = 3
_LISTED_AT_ONCE = 64  # clips, between two looks at signals


class StoredFeatures:
    def __init__(
        self,
        store: Location,
        frozen: FrozenStages,
        weights: Weights,
        source: StoredFeatures | None = None,
        is_stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        """Goes on from the shallower features of `source`, if there is one, and not from the frames.

        A repair asks `is_stopping` often, and if so mends no more than the batch in hand.
        """
        self.depth, self._frozen, self._source, self._is_stopping = frozen.depth, frozen, source, is_stopping
        self._weights, self._keys = frozen.own_weights(weights), Keys(frozen.settings)
        self._integers = IntegerStages.in_place_of(frozen, weights)
        self._shards = open_shards(store / (self._integers.name or frozen.folder_name(weights)))
        self._wanted: Wanted = list

    def fill(self, wanted: Wanted, on_batch: Callable[[], None] | None = None, quietly: bool = False) -> None:
        """Computes what is missing. With `on_batch`, every host must call this, and calls that as often."""
        self._wanted = wanted
        with contextlib.closing(self._filling(self._listed(wanted), quietly)) as work:
            is_working = True
            while devices.on_any_host(is_working) if on_batch else is_working:
                is_working = next(work, False) is None
                if on_batch:
                    on_batch()

    def has(self, clip: Clip, view: View) -> bool:
        return bool(self._shards.has(self._keys.of(pieces_of(clip, [view], self._frozen.span))).all())

    def read(self, views: Sequence[tuple[Clip, View]], leading: tuple[int, ...]) -> Any:
        """The views' features, as arrays [*leading, T, ...]. What has been lost is computed again."""
        pieces = [piece for clip, view in views for piece in pieces_of(clip, [view], self._frozen.span)]
        return self._read(pieces, leading)

    def _read(self, pieces: list[Piece], leading: tuple[int, ...]) -> Any:
        keys = self._keys.of(pieces)
        for repairs in itertools.count():
            with contextlib.suppress(KeyError):
                return self._frozen.from_records(self._shards.read(keys), len(keys), leading)
            if repairs == _REPAIRS:
                raise UserError(f"{self._shards.folder} keeps losing what is written to it. {REMEDY}")
            self._shards.discard_damaged(keys)
            if not self._shards.has(keys).all():
                self._repair(pieces)

    def _repair(self, pieces: list[Piece]) -> None:
        """In a loader's thread, so that the run goes on, and other hosts need not know."""
        with contextlib.closing(self._filling(itertools.chain([pieces], self._listed(self._wanted)))) as work:
            was_stopped = any(self._is_stopping() for _ in work)
        if was_stopped:
            list(self._filling([pieces]))

    def _listed(self, wanted: Wanted) -> Iterable[list[Piece]]:
        return (list(dict.fromkeys(pieces_of(clip, views, self._frozen.span))) for clip, views in wanted())

    def _filling(
        self, groups: Iterable[list[Piece]], quietly: bool = True, reserved: int = 0
    ) -> Generator[None]:
        """Yields often, for the caller to see to signals. It leaves `reserved` bytes of the disk free."""
        missing: list[Piece] = []
        missing_keys, all_keys = bytearray(), bytearray()
        for number, pieces in enumerate(groups, 1):
            keys = self._keys.of(pieces)
            is_missing = ~self._shards.has(keys)
            missing += itertools.compress(pieces, is_missing)
            missing_keys += keys[is_missing].tobytes()
            all_keys += keys.tobytes()
            if number % _LISTED_AT_ONCE == 0:
                yield
        with contextlib.ExitStack() as exits:
            if missing:
                yield from self._shards.take_turn(exits)
            keys, firsts = np.unique(np.frombuffer(missing_keys, KEY), return_index=True)
            missing = [missing[i] for i in np.sort(firsts[~self._shards.has(keys)])]
            size, span = len(missing) * self._frozen.piece_bytes, self._frozen.span
            if missing:
                self._shards.check_room(size + reserved)
            if missing and self._source:
                yield from self._source._filling(self._batches(missing), reserved=size + reserved)
            if missing or (devices.is_leader() and not quietly):
                found = len(np.unique(np.frombuffer(all_keys, KEY))) - len(missing)
                say(
                    f"Features of {found * span:,} time steps found and {len(missing) * span:,} to compute "
                    f"({size / 1e9:,.2f} GB), in {self._shards.folder}."
                )
            if missing:
                records = exits.enter_context(contextlib.closing(self._computed(missing)))
                written = exits.enter_context(contextlib.closing(self._shards.write(records)))
                yield from itertools.islice(written, 0, None, self._frozen.batch_size)

    def _batches(self, pieces: list[Piece]) -> list[list[Piece]]:
        size = self._frozen.batch_size
        return [pieces[first : first + size] for first in range(0, len(pieces), size)]

    def _computed(self, pieces: list[Piece]) -> Generator[tuple[bytes, bytes]]:
        """Keys and records. Threads decode ahead, and the network runs a batch ahead of the writer."""
        frozen, batches, encode = self._frozen, self._batches(pieces), self._encoder()
        with (
            prefetched(lambda i: self._inputs(batches[i]), range(len(batches))) as loaded,
            progress("storing features", len(pieces) * frozen.span, "time steps") as bar,
        ):
            started = itertools.chain(map(encode, loaded), [None])
            records = (each for done, _ in itertools.pairwise(started) for each in frozen.to_records(done))
            for piece, record in zip(pieces, records, strict=False):  # the last batch is padded
                bar.update(frozen.span)
                yield self._keys(piece), record

    def _encoder(self) -> Callable[[Any], Any]:
        if self._integers.depth:
            return self._integers
        weights, start = jax.device_put(self._weights), self._source.depth if self._source else 0
        return lambda inputs: self._frozen.encode(weights, inputs, start)

    def _inputs(self, pieces: list[Piece]) -> Any:
        settings, size = self._frozen.settings, self._frozen.batch_size
        if self._source:
            return self._source._read(pieces + pieces[-1:] * (size - len(pieces)), (size,))
        out = jax.tree.map(np.zeros_like, settings.empty(size))
        for i, (clip, indices, crop) in enumerate(pieces):
            write_views(clip, np.array([indices]), [crop], settings, row(out, slice(i, i + 1)))
        return out
