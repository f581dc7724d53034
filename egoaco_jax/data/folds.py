"""The splits of cross-validation. They follow from a dataset's clips, so their names are enough to store."""

import collections
import functools
import re
from collections.abc import Sequence
from typing import Any

from egoaco_jax.data.index import ClipEntry
from egoaco_jax.data.recordings import recordings

ALL_FOLDS = "all-folds"
_NAME = re.compile(r"(all-but-)?fold-([1-9]\d{0,5})-of-([1-9]\d{0,5})")


def fold_splits(index: int, count: int) -> tuple[str, str]:
    """The names of the clips that a fold trains on, and of those that it holds out."""
    held_out = f"fold-{index + 1}-of-{count}"
    return f"all-but-{held_out}", held_out


def is_fold(split: str) -> bool:
    return bool(_NAME.fullmatch(split))


def is_of_folds(split: str) -> bool:
    return split == ALL_FOLDS or is_fold(split)


def is_held_out(split: str) -> bool:
    return is_fold(split) and split.startswith("fold")


class Folds:
    """Divides the labelled clips, as rows of the index, and never a recording."""

    def __init__(self, entries: Sequence[Sequence[Any]]) -> None:
        self._entries = entries

    @functools.cached_property
    def recordings(self) -> list[list[int]]:
        """The largest first. Equal ones go by their classes, so that dealing them out spreads each class."""
        entries = [ClipEntry(*entry) for entry in self._entries]
        recording_of = recordings({entry.video: entry.footage for entry in entries})
        # A table can list a segment again in another split, and that is still one clip.
        found: dict[str, dict[tuple[Any, ...], int]] = collections.defaultdict(dict)
        for row, entry in enumerate(entries):
            if label := entry.label:
                segment = label, entry.footage, entry.start, entry.stop, entry.video
                found[recording_of[entry.video]].setdefault(segment, row)
        ordered = sorted(found.values(), key=lambda segments: (-len(segments), min(segments)))
        return [list(segments.values()) for segments in ordered]

    def divided(self, count: int) -> list[list[int]]:
        """`count` folds of about as many clips, in the order of their first ones."""
        folds: list[list[int]] = [[] for _ in range(count)]
        for rows in self.recordings:
            min(folds, key=len).extend(rows)
        return sorted(map(sorted, folds))

    def rows(self, split: str) -> list[int] | None:
        """None unless `split` is one of cross-validation's, and there are recordings enough for it."""
        if split == ALL_FOLDS:
            return self.divided(1)[0]
        match = _NAME.fullmatch(split)
        if not match or not int(match[2]) <= int(match[3]) <= len(self.recordings):
            return None
        folds = self.divided(int(match[3]))
        held_out = folds.pop(int(match[2]) - 1)
        return sorted(row for fold in folds for row in fold) if match[1] else held_out
