"""What to label next: the classes that training had too few clips of, and the pairs that get confused."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

FEW_CLIPS, _PAIRS = 5, 8
# True class -> what the model called its clips.
Guesses = Mapping[str, collections.Counter[str]]


class Scarce(NamedTuple):
    name: str
    in_training: int
    in_split: int
    right: int


class Confused(NamedTuple):
    one: str
    other: str
    one_as_other: int
    other_as_one: int


def scarce_classes(
    classes: Sequence[str], trained: Mapping[str, int] | None, guesses: Guesses
) -> list[Scarce]:
    """The rarest first. Without the counts of training, only those missing from the model's `classes`."""
    counts = dict.fromkeys(classes, FEW_CLIPS) if trained is None else trained
    rows = []
    for name in {*classes, *guesses}:
        if counts.get(name, 0) < FEW_CLIPS:
            called = guesses.get(name, collections.Counter())
            rows.append(Scarce(name, counts.get(name, 0), called.total(), called[name]))
    return sorted(rows, key=lambda row: (row.in_training, -row.in_split, row.name))


def confused_pairs(guesses: Guesses) -> list[Confused]:
    """By the mistakes in both directions together. The commoner direction comes first in each."""
    wrong = collections.Counter(
        {(true, guess): n for true, called in guesses.items() for guess, n in called.items() if guess != true}
    )
    pairs = [
        Confused(one, other, count, wrong[other, one])
        for (one, other), count in wrong.items()
        if (count, other) > (wrong[other, one], one)
    ]
    return sorted(pairs, key=lambda pair: (-pair.one_as_other - pair.other_as_one, pair))[:_PAIRS]
