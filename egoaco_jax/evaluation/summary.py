"""Figures with all that a reader needs to trust them: the weights, the views, the clips and the doubt."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from etils import epath

from egoaco_jax.evaluation.calibration import calibration_errors
from egoaco_jax.evaluation.metrics import Figure, compute_figures, rightly_named
from egoaco_jax.evaluation.scores import Scores, Source
from egoaco_jax.evaluation.timeline_scores import TimelineScores
from egoaco_jax.vocabulary import UNKNOWN

_ROW_TITLES = {"verb": "verb", "noun": "noun", "action": "action (head)", "product": "action (verb × noun)"}
_COLUMN_TITLES = {
    "top1": "top-1",
    "top5": "top-5",
    "mean_class": "mean class",
    "precision": "many-shot precision",
    "recall": "many-shot recall",
    "tail_top1": "tail top-1",
    "unseen_top1": "unseen top-1",
    "ece": "ECE",
    "ece_calibrated": "calibrated",
}


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """What `evaluate` and `ensemble` return. It prints as a table."""

    scores: Scores
    file: epath.Path | None = None  # where the scores were saved

    @functools.cached_property
    def figures(self) -> dict[str, Figure]:
        return compute_figures(self.scores)

    @property
    def metrics(self) -> dict[str, float]:
        return {name: figure.percent for name, figure in self.figures.items()}

    @functools.cached_property
    def right(self) -> dict[str, np.ndarray]:
        """By task, whether each of the clips that the figures cover was named rightly."""
        return rightly_named(self.scores)

    @functools.cached_property
    def calibration_errors(self) -> dict[str, float | None]:
        return calibration_errors(self.scores)

    @property
    def clips(self) -> int:
        """How many the figures cover."""
        return sum(map(bool, self.scores.judged_labels))

    @property
    def seen_in_training(self) -> int | None:
        """How many of the split's clips the model has learned from. None if it cannot tell."""
        return len(self.scores.seen) or (0 if self.scores.source.knows_what_it_saw else None)

    @property
    def is_training_accuracy(self) -> bool:
        return bool(self.figures) and not self.scores.has_held_out_labels

    def to_json(self) -> dict[str, Any]:
        source = self.scores.source
        bounds = {
            f"{name}_{end}": value
            for name, figure in self.figures.items()
            for end, value in zip(("low", "high"), figure.interval, strict=True)
        }
        facts = {"clips": self.clips, "seen_in_training": self.seen_in_training, "weights": source.weights}
        return (
            self.metrics
            | bounds
            | self.calibration_errors
            | facts
            | {"step": source.step, "steps": source.steps, "views": source.views}
        )

    def _title(self) -> str:
        return f"Split {self.scores.split}"

    def heading(self) -> list[str]:
        scores, source = self.scores, self.scores.source
        views = f"{source.views} a clip, of {source.crop}" if source.views else source.crop
        warning = ", NOT HELD OUT" if self.is_training_accuracy else ""
        return [
            f"{self._title()}: {len(scores.ids):,} clips{warning}",
            f"Weights: {source.weights}",
            f"Views: {views}",
        ]

    def table(self) -> list[list[str]]:
        """The cells, with a header row and a title column; empty where there are no figures."""
        cells = {key: str(figure) for key, figure in self.figures.items()}
        cells |= {key: f"{error:.1f}" for key, error in self.calibration_errors.items() if error is not None}
        titles = {"action": "action"} if self.scores.vocabulary.labels else _ROW_TITLES
        columns = [name for name in _COLUMN_TITLES if any(f"{row}_{name}" in cells for row in titles)]
        rows = [[title, *(cells.get(f"{row}_{c}", "-") for c in columns)] for row, title in titles.items()]
        return [["% (95% interval)", *map(_COLUMN_TITLES.__getitem__, columns)], *rows] if columns else []

    def caveats(self) -> list[str]:
        """What a reader has to know before comparing these figures with others."""
        return [*self._on_training_footage(), *self._on_clips_and_classes()]

    def _on_training_footage(self) -> Iterator[str]:
        scores = self.scores
        if self.is_training_accuracy:
            yield "The model was trained on all of these clips, so the figures say nothing about new footage."
        elif scores.seen and self.figures:
            yield f"Clips that the model was trained on: {len(scores.seen):,}. The figures leave them out."
        if not self.figures or self.is_training_accuracy:
            return
        if alike := len(scores.from_seen_video - scores.seen):
            yield f"Clips from other parts of its training videos: {alike:,}. New videos will be harder."
        yield from doubts_about(scores.source)
        if scores.set_the_temperatures:
            yield "Calibration error (ECE) is given only before calibration, which these videos may have set."

    def _on_clips_and_classes(self) -> Iterator[str]:
        scores, clips = self.scores, len(self.scores.ids)
        labels = [label for label in scores.judged_labels if label]
        if not labels:
            yield "The split has no labels, so there is no accuracy to report."
        elif len(labels) < clips:
            yield f"The figures cover {len(labels):,} labelled clips."
        if not scores.vocabulary.names_actions:
            yield "The action head is not judged, because the model was imported without --actions."
        elif unknown := sum(scores.vocabulary.encode(*label)[-1] == UNKNOWN for label in labels):
            yield f"Clips whose action the model has no class for: {unknown:,}. Its head gets them wrong."
        yield from missing_from(scores, clips)

    def __str__(self) -> str:
        return "\n".join([*self.heading(), *aligned(self.table()), *self.caveats()])


def doubts_about(source: Source) -> Iterator[str]:
    if not source.knows_what_it_saw:
        yield (
            "These clips may not be held out: the model was imported, or it or a dataset is from "
            "version 0.1, which did not record footage."
        )
    if source.chosen_on_these_clips:
        yield "These weights were chosen for their score on this split, which flatters them."


def missing_from(scores: Scores | TimelineScores, clips: int) -> Iterator[str]:
    official_size = scores.official.get("split_sizes", {}).get(scores.split, clips)
    if clips != official_size:
        yield f"The official split has {official_size:,} clips, so the figures are not comparable."
    if scores.skipped_videos:
        yield f"The dataset was prepared without these videos: {', '.join(scores.skipped_videos)}."


def aligned(table: list[list[str]]) -> list[str]:
    """Its lines, with the titles on the left of their column and the other cells on the right of theirs."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [
        "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for title, *cells in table
    ]
