"""The held-out scores of a cross-validation's folds as one set, and what they say of each class."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.folds import ALL_FOLDS
from egoaco_jax.evaluation.calibration import Evidence
from egoaco_jax.evaluation.matching import class_keys
from egoaco_jax.evaluation.metrics import Figure
from egoaco_jax.evaluation.provenance import of_all_folds
from egoaco_jax.evaluation.ranking import ABSENT
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.evaluation.summary import Evaluation, aligned
from egoaco_jax.evaluation.timeline_scores import TimelineScores
from egoaco_jax.evaluation.timeline_summary import TimelineEvaluation
from egoaco_jax.vocabulary import names_in


class Fold(NamedTuple):
    run: epath.Path
    rows: list[int]  # of its held-out clips in the pooled scores


class ClassResult(NamedTuple):
    name: str
    clips: int
    videos: int
    top1: Figure


def pooled(dataset: Dataset, folds: Sequence[Fold], held_out: Sequence[Scores]) -> Scores:
    """Over the classes of all folds. Each clip's temperatures are those that the other folds set."""
    vocabulary, clips = dataset.vocabulary(ALL_FOLDS), len(dataset[ALL_FOLDS])
    logits = {task: np.full((clips, len(vocabulary.names(task))), ABSENT) for task in vocabulary.tasks}
    pairs = list(zip(folds, held_out, strict=True))
    for task in vocabulary.tasks:
        column = {key: i for i, key in enumerate(class_keys(vocabulary, task))}
        for fold, own in pairs:
            columns = [column[key] for key in class_keys(own.vocabulary, task)]
            logits[task][np.ix_(fold.rows, columns)] = own.logits[task]
    first = held_out[0]
    scores = Scores.of_split(
        dataset,
        ALL_FOLDS,
        vocabulary,
        logits,
        official=first.official,
        supervision=first.supervision,
        seen=frozenset(fold.rows[row] for fold, own in pairs for row in own.seen),
        from_seen_video=frozenset(fold.rows[row] for fold, own in pairs for row in own.from_seen_video),
        source=of_all_folds([own.source for own in held_out]),
    )
    evidence = Evidence(scores)
    temperatures: dict[str, np.ndarray] = collections.defaultdict(lambda: np.ones(clips))
    for fold in folds:
        for task, temperature in evidence.temperatures(without=fold.rows).items():
            temperatures[task][fold.rows] = temperature
    return dataclasses.replace(scores, temperatures={t: tuple(x.tolist()) for t, x in temperatures.items()})


def pooled_timelines(dataset: Dataset, held_out: Sequence[TimelineScores]) -> TimelineScores:
    return dataclasses.replace(
        held_out[0],
        stretches=tuple(stretch for own in held_out for stretch in own.stretches),
        vocabulary=dataset.vocabulary(ALL_FOLDS),
        split=ALL_FOLDS,
        clips=sum(own.clips for own in held_out),
        method=" or ".join(sorted({own.method for own in held_out}, reverse=True)),
        source=of_all_folds([own.source for own in held_out]),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class CrossValidation(Evaluation):
    """What `crossval` returns: an evaluation in which each clip is scored by the fold that held it out."""

    folds: tuple[Fold, ...]
    recordings: int
    timeline: TimelineEvaluation | None = None  # of the held-out timelines, if they were asked for

    @property
    def metrics(self) -> dict[str, float]:
        return super().metrics | (self.timeline.metrics if self.timeline else {})

    def to_json(self) -> dict[str, Any]:
        """The clips' keys keep the values that they have without timelines."""
        of_clips = super().to_json()
        return of_clips | (self.timeline.to_json() if self.timeline else {}) | of_clips

    @functools.cached_property
    def classes(self) -> dict[str, list[ClassResult]]:
        """By task, the commonest first."""
        rows, places, classes = self.scores.judged_rows, self.scores.places, {}
        for task, names in self._true_names.items():
            members = collections.defaultdict(list)
            for i, row in enumerate(rows):
                members[names[row]].append(i)
            classes[task] = [
                ClassResult(name, len(own), len({places[rows[i]].video for i in own}), top1)
                for name, own in sorted(members.items(), key=lambda item: (-len(item[1]), item[0]))
                if (top1 := Figure.share(self.right[task][own]))
            ]
        return classes

    @functools.cached_property
    def unlearnable(self) -> dict[str, int]:
        """By task, how many of the judged clips have a class that no other fold has."""
        counts = {}
        for task, names in self._true_names.items():
            folds = collections.Counter(name for fold in self.folds for name in {names[r] for r in fold.rows})
            counts[task] = sum(folds[names[row]] == 1 for row in self.scores.judged_rows)
        return counts

    @functools.cached_property
    def _true_names(self) -> dict[str, list[str]]:
        names = [names_in(label or ()) for label in self.scores.labels]
        return {task: [each[task] for each in names] for task in self.scores.vocabulary.tasks}

    @property
    def _is_each_in_turn(self) -> bool:
        return len(self.folds) == self.recordings

    def _title(self) -> str:
        how = "each held out in turn" if self._is_each_in_turn else f"held out in {len(self.folds)} folds"
        return f"Cross-validation on {self.recordings:,} recordings, {how}"

    def _on_clips_and_classes(self) -> Iterator[str]:
        yield from super()._on_clips_and_classes()
        counts = ", ".join(f"{task} {count:,}" for task, count in self.unlearnable.items())
        ceilings = ", ".join(f"{100 * (1 - count / self.clips):.1f}" for count in self.unlearnable.values())
        other = "other video" if self._is_each_in_turn else "video of another fold"
        yield f"Clips of a class that no {other} has: {counts}. So the ceiling of top-1 is {ceilings}."

    def __str__(self) -> str:
        """The pooled figures come last, where a terminal leaves them in view."""
        tables = (
            [[task, "clips", "videos", "top-1 % (95% interval)"]]
            + [[name, f"{clips:,}", f"{videos:,}", str(top1)] for name, clips, videos, top1 in classes]
            for task, classes in self.classes.items()
        )
        parts = [*("\n".join(aligned(table)) for table in tables), super().__str__()]
        return "\n\n".join(parts + [str(self.timeline)] * bool(self.timeline))
