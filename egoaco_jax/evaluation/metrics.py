"""Accuracy in percent, and the figures that the EPIC-KITCHENS challenges add."""

import dataclasses
import json
from collections.abc import Iterable

import numpy as np

from egoaco_jax.console import say
from egoaco_jax.evaluation.ranking import best_classes, best_pairs
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.vocabulary import TASKS, UNKNOWN, Vocabulary

# "action" is the model's own action head. "product" is softmax(verb) × softmax(noun) over all pairs.
ROW_TITLES = {"verb": "verb", "noun": "noun", "action": "action (head)", "product": "action (verb × noun)"}
COLUMN_TITLES = {
    "top1": "top-1",
    "top5": "top-5",
    "mean_class": "mean class",
    "precision": "many-shot precision",
    "recall": "many-shot recall",
    "tail_top1": "tail top-1",
    "unseen_top1": "unseen top-1",
}


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """One task's labelled clips. Classes are integers; a pair is verb · (number of nouns) + noun."""

    truth: np.ndarray  # [clips]. A class that the model lacks has a negative number of its own.
    guesses: np.ndarray  # [clips, <= 5], best first

    @property
    def right(self) -> np.ndarray:
        return self.guesses[:, 0] == self.truth

    def recall(self, classes: Iterable[int]) -> list[float]:
        return [self.right[self.truth == class_].mean() for class_ in classes]

    def precision(self, classes: Iterable[int]) -> list[float]:
        guessed = (self.right[self.guesses[:, 0] == class_] for class_ in classes)
        return [right.sum() / max(len(right), 1) for right in guessed]


def names_actions(vocabulary: Vocabulary) -> bool:
    """False for a model imported without its list of actions, whose action head cannot be judged."""
    return UNKNOWN not in vocabulary.pairs[0]


def _outcomes(scores: Scores) -> dict[str, _Outcome]:
    labelled = [i for i, label in enumerate(scores.labels) if label]
    labels = [label for label in scores.labels if label]
    verbs, nouns, _ = np.array([scores.vocabulary.encode(*label) for label in labels]).T
    as_number = np.array([len(scores.vocabulary.nouns), 1])

    def outcome(truth: np.ndarray, names: list, guesses: np.ndarray, *sources: str) -> _Outcome:
        numbers = {name: -2 - i for i, name in enumerate(dict.fromkeys(names))}
        # A diverged model's NaN would sort as class 0 and earn that class's clips.
        finite = np.all([np.isfinite(scores.logits[task]).all(axis=1) for task in sources], axis=0)
        return _Outcome(
            truth=np.where(truth == UNKNOWN, [numbers[name] for name in names], truth),
            guesses=np.where(finite[:, None], guesses, UNKNOWN)[labelled],
        )

    best = {task: best_classes(scores.logits[task], 5) for task in TASKS}
    pairs = np.where((verbs == UNKNOWN) | (nouns == UNKNOWN), UNKNOWN, np.c_[verbs, nouns] @ as_number)
    head_pairs = np.array(scores.vocabulary.pairs) @ as_number
    product, _ = best_pairs(scores.logits["verb"], scores.logits["noun"], 5)
    outcomes = {
        "verb": outcome(verbs, [verb for verb, _ in labels], best["verb"], "verb"),
        "noun": outcome(nouns, [noun for _, noun in labels], best["noun"], "noun"),
        "action": outcome(pairs, labels, head_pairs[best["action"]], "action"),
        "product": outcome(pairs, labels, product @ as_number, "verb", "noun"),
    }
    if not names_actions(scores.vocabulary):
        del outcomes["action"]
    return outcomes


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
        who in newcomers for who, label in zip(scores.participants, scores.labels, strict=True) if label
    ]
    return {
        "tail": {"verb": verbs, "noun": nouns, "action": verbs | nouns, "product": verbs | nouns},
        "unseen": dict.fromkeys(outcomes, np.array(unseen)),
    }


def compute_metrics(scores: Scores) -> dict[str, float]:
    """Figures named `ROW_COLUMN`, as in `ROW_TITLES` and `COLUMN_TITLES`, over the labelled clips.

    A label that the model has no class for counts as a mistake. A figure with no clips is left out.
    """
    if not any(scores.labels):
        return {}
    outcomes = _outcomes(scores)
    many_shot, subsets = _many_shot_classes(scores), _subsets(scores, outcomes)
    metrics: dict[str, float] = {}
    for task, outcome in outcomes.items():
        present_many_shot = np.intersect1d(many_shot.get(task, []), outcome.truth)
        terms: dict[str, np.ndarray | list[float]] = {
            "top1": outcome.right,
            "top5": (outcome.guesses == outcome.truth[:, None]).any(axis=1),
            "mean_class": outcome.recall(np.unique(outcome.truth)),
            "precision": outcome.precision(present_many_shot),
            "recall": outcome.recall(present_many_shot),
            **{f"{name}_top1": outcome.right[members[task]] for name, members in subsets.items()},
        }
        metrics |= {f"{task}_{name}": 100 * float(np.mean(each)) for name, each in terms.items() if len(each)}
    return metrics


def metrics_table(metrics: dict[str, float]) -> list[list[str]]:
    """The cells of a table with a header row and a title column; empty where there are no metrics."""
    columns = [name for name in COLUMN_TITLES if any(f"{task}_{name}" in metrics for task in ROW_TITLES)]
    if not columns:
        return []
    cells = {key: f"{value:.2f}" for key, value in metrics.items()}
    rows = [
        [title, *(cells.get(f"{task}_{name}", "-") for name in columns)] for task, title in ROW_TITLES.items()
    ]
    return [["%", *(COLUMN_TITLES[name] for name in columns)], *rows]


def caveats(scores: Scores) -> list[str]:
    """What a reader has to know before comparing these figures with others."""
    notes = []
    clips, labels = len(scores.ids), [label for label in scores.labels if label]
    if not labels:
        notes.append("The split has no labels, so there is no accuracy to report.")
    elif len(labels) < clips:
        notes.append(f"The figures cover the {len(labels):,} clips that have labels.")
    if not names_actions(scores.vocabulary):
        notes.append("The action head is not judged, because the model was imported without --actions.")
    elif unknown := sum(scores.vocabulary.encode(*label)[2] == UNKNOWN for label in labels):
        notes.append(f"Clips whose action the model has no class for: {unknown:,}. Its head gets them wrong.")
    official_size = scores.official.get("split_sizes", {}).get(scores.split, clips)
    if clips != official_size:
        notes.append(f"The official split has {official_size:,} clips, so the figures are not comparable.")
    if scores.skipped_videos:
        notes.append(f"The dataset was prepared without these videos: {', '.join(scores.skipped_videos)}.")
    return notes


def format_metrics(scores: Scores, metrics: dict[str, float]) -> str:
    table = metrics_table(metrics)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) for title, *cells in table
    ]
    return "\n".join([f"Split {scores.split}: {len(scores.ids):,} clips", *lines, *caveats(scores)])


def print_metrics(scores: Scores, as_json: bool) -> None:
    metrics = compute_metrics(scores)
    print(json.dumps(metrics, indent=2) if as_json else format_metrics(scores, metrics))
    if as_json:
        for note in caveats(scores):
            say(note)
