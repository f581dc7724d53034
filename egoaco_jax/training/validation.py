"""Scores a run's weights while it trains, on the clips that it has not seen."""

import dataclasses
from collections.abc import Callable

from egoaco_jax.data.dataset import Dataset
from egoaco_jax.description import Description
from egoaco_jax.evaluation.evaluate import scores_of
from egoaco_jax.evaluation.scoring import Scorer
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.training.stages import StagePlan
from egoaco_jax.weights import Weights


class Validator:
    def __init__(self, description: Description, dataset: Dataset, split: str) -> None:
        self._description, self._dataset, self._split = description, dataset, split
        self._scorers: dict[str, Scorer] = {}  # stages with the same head share a compiled program

    def __call__(
        self, plan: StagePlan, step: int, weights: Weights, on_batch: Callable[[], None]
    ) -> Evaluation:
        head = repr(dict(plan.settings.model))
        if head not in self._scorers:
            self._scorers[head] = Scorer(self._description, self._description.build_model(plan.settings))
        logits = self._scorers[head](weights, self._dataset[self._split], on_batch)
        description = dataclasses.replace(self._description, step=step)
        return Evaluation(scores_of(description, self._dataset, self._split, logits))


def in_a_line(evaluation: Evaluation, tasks: tuple[str, ...]) -> str:
    source, figures = evaluation.scores.source, evaluation.figures
    top1 = (
        "{} {:.1f}% ({:.0f}-{:.0f})".format(
            task, figures[f"{task}_top1"].percent, *figures[f"{task}_top1"].interval
        )
        for task in tasks
    )
    if evaluation.is_training_accuracy:
        caveat = " NOT HELD OUT: the model has been trained on them all."
    elif evaluation.seen_in_training:
        caveat = f" Left out, as seen in training: {evaluation.seen_in_training:,}."
    else:
        caveat = "" if source.knows_what_it_saw else " An earlier model in init_from may have seen them."
    return (
        f"Validation at step {source.step} of {source.steps}, on {source.views} views of "
        f"{evaluation.clips:,} clips: {', '.join(top1)}.{caveat}"
    )
