"""One self-contained HTML page on how a model does on a split."""

import base64
import collections
import dataclasses
import importlib.resources
from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import numpy as np
import simplejpeg

from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.inference.results import Explanation, Ranking
from egoaco_jax.probabilities import softmax
from egoaco_jax.reports.drawing import draw_picture
from egoaco_jax.reports.to_label import FEW_CLIPS, confused_pairs, scarce_classes
from egoaco_jax.vocabulary import UNKNOWN, Label, Vocabulary, names_in

MATRIX_CLASSES = 30  # A larger matrix fits no screen. The tables still list every class.
_RIGHT_EXAMPLES = 3


@dataclasses.dataclass(frozen=True)
class ClassRow:
    name: str
    guesses: collections.Counter[str]  # What the model called this class's clips.

    @property
    def clips(self) -> int:
        return self.guesses.total()

    @property
    def accuracy(self) -> float:
        return 100 * self.guesses[self.name] / self.clips

    @property
    def confusions(self) -> list[tuple[str, int]]:
        return [(name, count) for name, count in self.guesses.most_common(4) if name != self.name][:3]


def _true_name(label: Label, task: str, vocabulary: Vocabulary) -> str:
    """The model's spelling of a label, if it has that class."""
    index = vocabulary.encode(*label)[vocabulary.tasks.index(task)]
    return names_in(label).get(task, label[0]) if index == UNKNOWN else vocabulary.names(task)[index]


def _judged_tasks(vocabulary: Vocabulary) -> tuple[str, ...]:
    return vocabulary.tasks if vocabulary.names_actions else vocabulary.tasks[:-1]


def class_rows(scores: Scores, task: str) -> list[ClassRow]:
    """A row for each class that occurs in the split, commonest first."""
    names = scores.vocabulary.names(task)
    guesses: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for label, guess in zip(scores.judged_labels, scores.logits[task].argmax(axis=1), strict=True):
        if label:
            guesses[_true_name(label, task, scores.vocabulary)][names[guess]] += 1
    return sorted((ClassRow(*item) for item in guesses.items()), key=lambda row: (-row.clips, row.name))


def confusion_matrix(rows: Sequence[ClassRow]) -> tuple[list[str | None], np.ndarray]:
    """The columns' names and the counts [true, guessed]. A last column, None, gathers other guesses."""
    rows = rows[:MATRIX_CLASSES]
    columns: list[str | None] = [row.name for row in rows]
    counts = np.array([[row.guesses[other.name] for other in rows] for row in rows])
    others = [row.clips for row in rows] - counts.sum(axis=1)
    return ([*columns, None], np.c_[counts, others]) if others.any() else (columns, counts)


def _to_label(
    vocabulary: Vocabulary, task: str, rows: Sequence[ClassRow], trained_on: Sequence[Label] | None
) -> dict[str, Any]:
    guesses = {row.name: row.guesses for row in rows}
    counts = collections.Counter(_true_name(label, task, vocabulary) for label in trained_on or ())
    scarce = scarce_classes(vocabulary.names(task), None if trained_on is None else counts, guesses)
    return {"scarce": scarce, "confused": confused_pairs(guesses), "trained": counts}


def _ranking(scores: Scores, index: int, top: int) -> Ranking:
    logits = {task: x[index] for task, x in scores.logits.items()}
    temperatures = {task: each[index] for task, each in scores.temperatures.items()}
    return Ranking.of(logits, scores.vocabulary, top, temperatures)


def pick_examples(scores: Scores, mistakes: int) -> dict[str, list[int]]:
    """Section title -> clips, by falling confidence of the action head."""
    logits, temperatures = scores.logits["action"], scores.temperatures.get("action")
    surest = sorted(
        range(len(logits)), key=lambda i: -softmax(logits[i], temperatures[i] if temperatures else 1).max()
    )
    if not any(scores.labels):
        return {"Most confident predictions": surest[:mistakes]}
    guesses = np.stack([scores.logits[task].argmax(axis=1) for task in scores.vocabulary.tasks], axis=1)
    deciding = [-1] if scores.vocabulary.names_actions else [0, 1]  # The action, or else verb and noun.
    labelled = ((i, label) for i, label in enumerate(scores.judged_labels) if label)
    right = {i: (guesses[i] == scores.vocabulary.encode(*label))[deciding].all() for i, label in labelled}
    return {
        "Most confident mistakes": [i for i in surest if i in right and not right[i]][:mistakes],
        "Most confident right answers": [i for i in surest if right.get(i)][:_RIGHT_EXAMPLES],
    }


def _example(scores: Scores, index: int, explanation: Explanation) -> dict[str, Any]:
    picture = simplejpeg.encode_jpeg(draw_picture(explanation, heading=[], tile=112), quality=85)
    return {
        "id": scores.ids[index],
        "label": scores.labels[index],
        "ranking": _ranking(scores, index, 3),
        "branches": list(explanation.attention),
        "jpeg": base64.b64encode(picture).decode(),
    }


def render_report(
    scores: Scores,
    title: str,
    explain: Callable[[int], Explanation],
    mistakes: int,
    trained_on: Sequence[Label] | None = None,
) -> str:
    """`explain` gives the explanation of a clip by its place in the split; few clips are asked for.

    `trained_on` has the label of each training clip, if they are known.
    """
    tables = {task: rows for task in _judged_tasks(scores.vocabulary) if (rows := class_rows(scores, task))}
    source = importlib.resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string(source).render(
        title=title,
        scores=scores,
        evaluation=Evaluation(scores),
        tasks={task: (rows, *confusion_matrix(rows)) for task, rows in tables.items()},
        to_label={
            task: _to_label(scores.vocabulary, task, tables.get(task, []), trained_on)
            for task in _judged_tasks(scores.vocabulary)
        },
        few_clips=FEW_CLIPS,
        knows_training=trained_on is not None,
        examples={
            section: [_example(scores, i, explain(i)) for i in clips]
            for section, clips in pick_examples(scores, mistakes).items()
        },
    )
