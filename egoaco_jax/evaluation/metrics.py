"""Accuracy in percent, and the figures that the EPIC-KITCHENS challenges add."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from egoaco_jax.evaluation.ranking import best_classes, best_pairs, is_absent
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.vocabulary import UNKNOWN

_Z = 1.959964  # the standard deviations that hold 95%


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """One task's labelled clips. Classes are integers; a pair is verb · (number of nouns) + noun."""

    truth: np.ndarray  # [clips]. A class that the model lacks has a negative number of its own.
    guesses: np.ndarray  # [clips, <= 5], best first

    @property
    def right(self) -> np.ndarray:
        return self.guesses[:, 0] == self.truth

    def mean_over(self, classes: Iterable[int], members: np.ndarray) -> Figure | None:
        """The mean over `classes` of the share right among the clips that `members` gives each."""
        groups = [self.right[members == class_] for class_ in classes]
        if not groups:
            return None
        sizes = np.maximum([len(group) for group in groups], 1)
        # As uncertain as a plain share of this many clips (Kish's effective sample size).
        clips = len(groups) ** 2 / np.sum(1 / sizes)
        return Figure(100 * float(np.mean([group.sum() for group in groups] / sizes)), float(clips))


class Figure(NamedTuple):
    percent: float
    clips: float

    @classmethod
    def share(cls, hits: np.ndarray) -> Figure | None:
        return cls(100 * float(hits.mean()), len(hits)) if len(hits) else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which holds for few clips and at 0 or 100%."""
        share, spread = self.percent / 100, _Z**2 / self.clips
        centre, reach = share + spread / 2, math.sqrt(spread * share * (1 - share) + spread**2 / 4)
        return max(0, 100 * (centre - reach) / (1 + spread)), min(100, 100 * (centre + reach) / (1 + spread))

    def __str__(self) -> str:
        return "{:.1f} ({:.1f}-{:.1f})".format(self.percent, *self.interval)


def _outcomes(scores: Scores) -> dict[str, _Outcome]:
    """The row "action" is the model's own head, and "product" is softmax(verb) × softmax(noun)."""
    vocabulary, rows = scores.vocabulary, scores.judged_rows
    labels = [label for label in scores.judged_labels if label]
    truths = np.array([vocabulary.encode(*label) for label in labels]).T

    def outcome(
        truth: np.ndarray, names: list, guesses: np.ndarray, logits: np.ndarray, *sources: str
    ) -> _Outcome:
        numbers = {name: -2 - i for i, name in enumerate(dict.fromkeys(names))}
        # A diverged model's NaN would sort as class 0 and earn that class's clips.
        finite = np.all([np.isfinite(scores.logits[task]).all(axis=1) for task in sources], axis=0)
        return _Outcome(
            truth=np.where(truth == UNKNOWN, [numbers[name] for name in names], truth),
            guesses=np.where(finite[:, None] & ~is_absent(logits), guesses, UNKNOWN)[rows],
        )

    best = {task: best_classes(scores.logits[task], 5) for task in vocabulary.tasks}
    top = {task: np.take_along_axis(scores.logits[task], best[task], axis=1) for task in best}
    if vocabulary.labels:
        return {"action": outcome(truths[0], labels, best["action"], top["action"], "action")}
    verbs, nouns, _ = truths
    as_number = np.array([len(vocabulary.nouns), 1])
    pairs = np.where((verbs == UNKNOWN) | (nouns == UNKNOWN), UNKNOWN, np.c_[verbs, nouns] @ as_number)
    head_pairs = np.array(vocabulary.pairs) @ as_number
    product, top_product = best_pairs(scores.logits["verb"], scores.logits["noun"], 5)
    outcomes = {
        "verb": outcome(verbs, [label[0] for label in labels], best["verb"], top["verb"], "verb"),
        "noun": outcome(nouns, [label[-1] for label in labels], best["noun"], top["noun"], "noun"),
        "action": outcome(pairs, labels, head_pairs[best["action"]], top["action"], "action"),
        "product": outcome(pairs, labels, product @ as_number, top_product, "verb", "noun"),
    }
    if not vocabulary.names_actions:
        del outcomes["action"]
    return outcomes


def rightly_named(scores: Scores) -> dict[str, np.ndarray]:
    """By task, and for "product", whether the best guess is right: bool, for each of the `judged_rows`."""
    return {task: each.right for task, each in _outcomes(scores).items()} if any(scores.labels) else {}


def _many_shot_classes(scores: Scores) -> dict[str, list[int]]:
    """EPIC-KITCHENS-55 averages precision and recall over these."""
    if "many_shot_verbs" not in scores.official:
        return {}
    pairs = [
        verb * len(scores.vocabulary.nouns) + noun for verb, noun in scores.official["many_shot_actions"]
    ]
    verbs, nouns = scores.official["many_shot_verbs"], scores.official["many_shot_nouns"]
    return {"verb": verbs, "noun": nouns, "action": pairs, "product": pairs}


def _subsets(scores: Scores, outcomes: dict[str, _Outcome]) -> dict[str, dict[str, np.ndarray]]:
    """EPIC-KITCHENS-100 reports top-1 on these: subset -> task -> bool [clips]."""
    if "tail_verbs" not in scores.official:
        return {}
    verbs = np.isin(outcomes["verb"].truth, scores.official["tail_verbs"])
    nouns = np.isin(outcomes["noun"].truth, scores.official["tail_nouns"])
    newcomers = set(scores.official["unseen_participants"].get(scores.split, ()))
    unseen = [
        who in newcomers
        for who, label in zip(scores.participants, scores.judged_labels, strict=True)
        if label
    ]
    return {
        "tail": {"verb": verbs, "noun": nouns, "action": verbs | nouns, "product": verbs | nouns},
        "unseen": dict.fromkeys(outcomes, np.array(unseen)),
    }


def compute_figures(scores: Scores) -> dict[str, Figure]:
    """Figures named as in `verb_top1`, over the labelled clips that the model has not learned from.

    A label that the model has no class for counts as a mistake. A figure with no clips is left out.
    """
    if not any(scores.labels):
        return {}
    outcomes = _outcomes(scores)
    many_shot, subsets = _many_shot_classes(scores), _subsets(scores, outcomes)
    figures: dict[str, Figure] = {}
    for task, outcome in outcomes.items():
        present_many_shot = np.intersect1d(many_shot.get(task, []), outcome.truth)
        own = {
            "top1": Figure.share(outcome.right),
            "top5": Figure.share((outcome.guesses == outcome.truth[:, None]).any(axis=1)),
            "mean_class": outcome.mean_over(np.unique(outcome.truth), outcome.truth),
            "precision": outcome.mean_over(present_many_shot, outcome.guesses[:, 0]),
            "recall": outcome.mean_over(present_many_shot, outcome.truth),
            **{f"{name}_top1": Figure.share(outcome.right[of[task]]) for name, of in subsets.items()},
        }
        figures |= {f"{task}_{name}": figure for name, figure in own.items() if figure}
    return figures


def compute_metrics(scores: Scores) -> dict[str, float]:
    """`compute_figures`, in percent."""
    return {name: figure.percent for name, figure in compute_figures(scores).items()}
