"""Finds the same clips and the same classes in two sets of scores, whatever their order."""

import collections
from collections.abc import Hashable, Sequence

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.vocabulary import UNKNOWN, Vocabulary


def matching_rows(wanted: Scores, among: Scores, both: str) -> list[int]:
    """For each clip of `wanted`, its row in `among`. `both` names the two in messages."""
    if wanted.dataset != among.dataset:
        raise UserError(f"{both} are from different datasets: {wanted.dataset} and {among.dataset}.")
    mismatch = f"{both} have different clips; evaluate on one split."
    # An official id names a video and times. A table's ids may only count its rows.
    if wanted.dataset != "csv" or wanted.fingerprint == among.fingerprint:
        return _positions(wanted.ids, among.ids, mismatch, wanted.ids, among.ids)
    if not (wanted.places and among.places):
        raise UserError(
            f"{both} are from datasets that were prepared apart, and scores of format version 1 do not say "
            "which video and times a clip has. Run `egoaco evaluate` again."
        )
    by_content = all(place.footage for place in wanted.places + among.places)
    names = ([f"{p.video} {p.start:g}-{p.stop:g} s" for p in each.places] for each in (wanted, among))
    return _positions(_clip_keys(wanted, by_content), _clip_keys(among, by_content), mismatch, *names)


def matching_columns(wanted: Vocabulary, among: Vocabulary, task: str, both: str) -> list[int]:
    mismatch = f"{both} have different {task} classes; train both on one split."
    keys = class_keys(wanted, task), class_keys(among, task)
    return _positions(*keys, mismatch, wanted.names(task), among.names(task))


def _clip_keys(scores: Scores, by_content: bool) -> list[Hashable]:
    """Copies of a video give clips with the same pictures. They are paired in the order of their labels."""
    keys: dict[int, Hashable] = {}
    repeats: collections.Counter[Hashable] = collections.Counter()
    for row in sorted(range(len(scores.ids)), key=lambda row: scores.labels[row] or ()):
        video, footage, start, stop = scores.places[row]
        place = footage if by_content else video, round(start, 3), round(stop, 3)
        keys[row] = place, repeats[place]
        repeats[place] += 1
    return [keys[row] for row in range(len(keys))]


def class_keys(vocabulary: Vocabulary, task: str) -> Sequence[Hashable]:
    """Actions are matched as pairs: "put down" + "pan" and "put" + "down pan" read alike."""
    if task != "action" or vocabulary.labels:
        return vocabulary.names(task)
    return [
        name if verb == UNKNOWN else (vocabulary.verbs[verb], vocabulary.nouns[noun])
        for name, (verb, noun) in zip(vocabulary.actions, vocabulary.pairs, strict=True)
    ]


def _positions(
    wanted: Sequence[Hashable], among: Sequence[Hashable], mismatch: str, *names: Sequence[str]
) -> list[int]:
    """Where each of `wanted` stands in `among`. The two must hold the same items, which have `names`."""
    index = {item: i for i, item in enumerate(among)}
    if strays := index.keys() ^ set(wanted):
        name_of = dict(zip((*wanted, *among), (name for each in names for name in each), strict=True))
        some = ", ".join(sorted(repr(name_of[stray]) for stray in strays)[:3])
        raise UserError(f"{mismatch} Only one of the two has {some} ({len(strays):,} in all).")
    return [index[item] for item in wanted]
