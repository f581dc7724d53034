"""What a stored record is computed from, and the key that follows from that content alone."""

import functools
import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.views import Crop, View, ViewSettings, snippet_indices
from egoaco_jax.store.feature_shards import KEY

_DIGESTS_KEPT = (
    1 << 14
)  # so that a small dataset's frames are read once, and a large one takes no more memory


class Piece(NamedTuple):
    """The time steps of a view that are encoded together."""

    clip: Clip
    indices: tuple[int, ...]
    crop: Crop


def pieces_of(clip: Clip, views: Iterable[View], span: int) -> list[Piece]:
    return [
        Piece(clip, indices[first : first + span], crop)
        for indices, crop in views
        for first in range(0, len(indices), span)
    ]


class Keys:
    """Hashes the very JPEGs that a piece is decoded from, and its crop. No name, time or label has a part."""

    def __init__(self, settings: ViewSettings) -> None:
        self._digest = functools.lru_cache(_DIGESTS_KEPT)(functools.partial(_digest, settings))

    def __call__(self, piece: Piece) -> bytes:
        content = b"".join([self._digest(piece.clip, index) for index in piece.indices])
        return hashlib.blake2b(content + _in_bytes(piece.crop), digest_size=KEY.itemsize).digest()

    def of(self, pieces: Iterable[Piece]) -> np.ndarray:
        return np.frombuffer(b"".join(map(self, pieces)), KEY)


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
