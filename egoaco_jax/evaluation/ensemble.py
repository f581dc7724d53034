"""The weighted mean of several models' scores."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from etils import epath

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.matching import matching_columns, matching_rows
from egoaco_jax.evaluation.scores import Scores, Source, check_destination
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.files import absolute


def ensemble(
    files: Sequence[epath.PathLike],
    out: epath.PathLike | None = None,
    weights: Sequence[float] | None = None,
    data: str | None = None,
) -> Evaluation:
    """Averages score files' logits, and saves them as `out`. With `data`, its labels judge them."""
    weights = [1.0] * len(files) if weights is None else weights
    if len(weights) != len(files):
        raise UserError(f"--weights needs one number for each of the {len(files)} files, not {len(weights)}.")
    if not 0 < sum(weights) < math.inf or min(weights) < 0:
        raise UserError("--weights must be finite and not negative, and at least one must be above zero.")
    destination = absolute(out) if out else None
    if destination in map(absolute, files):
        raise UserError(f"--out {out} is one of the files to average. Choose another name.")
    if destination:
        check_destination(destination)
    scores = _mean(files, [weight / sum(weights) for weight in weights])
    if data:
        scores = _relabelled(scores, data)
    if destination:
        scores.save(destination)
    return Evaluation(scores, destination)


def _mean(files: Sequence[epath.PathLike], shares: Sequence[float]) -> Scores:
    """Files are read one at a time."""
    first = Scores.load(files[0])
    total = {task: np.zeros_like(logits) for task, logits in first.logits.items()}
    mean, sources = dataclasses.replace(first, logits=total), []
    for i, (file, share) in enumerate(zip(files, shares, strict=True)):
        member = _aligned(Scores.load(file), first, f"{files[0]} and {file}") if i else first
        for task, logits in member.logits.items():
            if not np.isfinite(logits).all():
                raise UserError(f"{file} has {task} scores that are not finite. Leave that model out.")
            total[task] += share * logits
        sources.append(member.source)
        # An ensemble has had as much supervision as its best supervised member, and has seen what any has.
        known = sorted(mean.supervision.keys() & member.supervision.keys())
        mean = dataclasses.replace(
            mean,
            supervision={key: max(mean.supervision[key], member.supervision[key]) for key in known},
            skipped_videos=tuple(dict.fromkeys(mean.skipped_videos + member.skipped_videos)),
            seen=mean.seen | member.seen,
            from_seen_video=mean.from_seen_video | member.from_seen_video,
        )
    if len(files) == 1:
        return mean
    # No member's temperatures suit the mean.
    return dataclasses.replace(mean, source=_together(sources), temperatures={}, set_the_temperatures=False)


def _together(sources: Sequence[Source]) -> Source:
    weights, _, _, views, crops, chosen, knows = zip(*sources, strict=True)
    return Source(
        weights=f"an ensemble of {len(sources)} ({'; '.join(dict.fromkeys(weights))})",
        views=sum(views) if all(views) else None,
        crop="; ".join(dict.fromkeys(crops)),
        chosen_on_these_clips=any(chosen),
        knows_what_it_saw=all(knows),
    )


def _aligned(member: Scores, first: Scores, both: str) -> Scores:
    """The member, with its clips and classes in the order of `first`."""
    rows = matching_rows(first, member, both)
    if member.vocabulary.tasks != first.vocabulary.tasks:
        raise UserError(f"{both} cannot be averaged: one has single labels, and one verbs and nouns.")
    for clip_id, label, row in zip(first.ids, first.labels, rows, strict=True):
        if member.labels[row] != label:
            raise UserError(
                f"{both} disagree on the label of clip {clip_id}: {label} and {member.labels[row]}. "
                "Evaluate both on datasets made from the same annotations."
            )
    logits = {
        task: values[:, matching_columns(first.vocabulary, member.vocabulary, task, both)]
        for task, values in member.logits.items()
    }
    same_classes = dataclasses.replace(member, vocabulary=first.vocabulary, logits=logits)
    return dataclasses.replace(_onto(first, same_classes, rows), skipped_videos=member.skipped_videos)


def _relabelled(scores: Scores, data: str) -> Scores:
    from egoaco_jax.data.dataset import open_dataset

    dataset = open_dataset(data)
    if dataset.name != scores.dataset or scores.split not in dataset:
        raise UserError(f"--data {data} is not a {scores.dataset} dataset with a split {scores.split}.")
    blank = {task: np.zeros((len(dataset[scores.split]), x.shape[1])) for task, x in scores.logits.items()}
    clips = Scores.of_split(dataset, scores.split, scores.vocabulary, blank, official=scores.official)
    return _onto(
        clips, scores, matching_rows(clips, scores, f"The scores and split {scores.split} of {data}")
    )


def _onto(clips: Scores, scores: Scores, rows: list[int]) -> Scores:
    """`clips`, with what `scores` say of them in these rows."""
    return dataclasses.replace(
        clips,
        logits={task: logits[rows] for task, logits in scores.logits.items()},
        seen=frozenset(i for i, row in enumerate(rows) if row in scores.seen),
        from_seen_video=frozenset(i for i, row in enumerate(rows) if row in scores.from_seen_video),
        source=scores.source,
        supervision=scores.supervision,
    )
