"""Averaging several models' scores, matched by clip id and class name."""

import dataclasses
import math
from collections.abc import Hashable, Sequence

import numpy as np

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.vocabulary import TASKS, UNKNOWN, Vocabulary


def _class_keys(vocabulary: Vocabulary, task: str) -> Sequence[Hashable]:
    """Actions are matched as pairs: "put down" + "pan" and "put" + "down pan" read alike."""
    if task != "action":
        return vocabulary.names(task)
    return [
        name if verb == UNKNOWN else (vocabulary.verbs[verb], vocabulary.nouns[noun])
        for name, (verb, noun) in zip(vocabulary.actions, vocabulary.pairs, strict=True)
    ]


def positions(wanted: Sequence[Hashable], among: Sequence[Hashable], mismatch: str) -> list[int]:
    """Where each of `wanted` stands in `among`. The two must hold the same items."""
    index = {item: i for i, item in enumerate(among)}
    if strays := sorted(map(repr, index.keys() ^ set(wanted))):
        raise UserError(
            f"{mismatch} Only one of the two has {', '.join(strays[:3])} ({len(strays):,} in all)."
        )
    return [index[item] for item in wanted]


def _aligned(member: Scores, first: Scores, both: str) -> dict[str, np.ndarray]:
    """The member's logits, with its clips and classes in the order of `first`."""
    if member.dataset != first.dataset:
        raise UserError(f"{both} are from different datasets: {first.dataset} and {member.dataset}.")
    rows = positions(first.ids, member.ids, f"{both} score different clips; evaluate both on one split.")
    for clip_id, label, row in zip(first.ids, first.labels, rows, strict=True):
        if member.labels[row] != label:
            raise UserError(
                f"{both} disagree on the label of clip {clip_id}: {label} and {member.labels[row]}. "
                "Evaluate both on datasets made from the same annotations."
            )
    logits = {}
    for task in TASKS:
        mismatch = f"{both} have different {task} classes; train both on one split."
        columns = positions(
            _class_keys(first.vocabulary, task), _class_keys(member.vocabulary, task), mismatch
        )
        logits[task] = member.logits[task][np.ix_(rows, columns)]
    return logits


def ensemble(paths: Sequence[str], weights: Sequence[float] | None = None) -> Scores:
    """The weighted mean of the files' logits. Files are read one at a time."""
    weights = [1.0] * len(paths) if weights is None else weights
    if len(weights) != len(paths):
        raise UserError(f"--weights needs one number for each of the {len(paths)} files, not {len(weights)}.")
    if min(weights) < 0 or not 0 < sum(weights) < math.inf:
        raise UserError("--weights must be finite and not negative, and at least one must be above zero.")
    first = Scores.load(paths[0])
    total = {task: np.zeros_like(first.logits[task]) for task in TASKS}
    skipped: dict[str, None] = {}
    supervision = dict(first.supervision)
    for i, (path, weight) in enumerate(zip(paths, weights, strict=True)):
        member = Scores.load(path) if i else first
        for task, logits in _aligned(member, first, f"{paths[0]} and {path}").items():
            if not np.isfinite(logits).all():
                raise UserError(f"{path} has {task} scores that are not finite. Leave that model out.")
            total[task] += weight / sum(weights) * logits
        skipped |= dict.fromkeys(member.skipped_videos)
        # An ensemble has had as much supervision as its best supervised member.
        known = supervision.keys() & member.supervision.keys()
        supervision = {key: max(supervision[key], member.supervision[key]) for key in sorted(known)}
    return dataclasses.replace(first, logits=total, skipped_videos=tuple(skipped), supervision=supervision)
