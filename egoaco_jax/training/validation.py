"""Scores a run's weights while it trains, on the clips that it has not seen."""

import dataclasses
from collections.abc import Callable

from egoaco_jax.description import Description
from egoaco_jax.evaluation.evaluate import scores_of
from egoaco_jax.evaluation.scoring import Scorer
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.store.features import StoredFeatures
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.training.inputs import TrainingData
from egoaco_jax.training.stages import StagePlan
from egoaco_jax.weights import Weights


class Validator:
    def __init__(self, description: Description, data: TrainingData, split: str) -> None:
        self._description, self._dataset, self._split = description, data.dataset, split
        self._clips = data.validation_clips
        self._scorers: dict[str, Scorer] = {}  # stages with the same head and inputs share a compiled program

    def __call__(
        self,
        plan: StagePlan,
        step: int,
        weights: Weights,
        features: StoredFeatures | None,
        integers: IntegerStages,
        on_batch: Callable[[], None],
    ) -> Evaluation:
        start = (features or integers).depth
        program = repr((dict(plan.settings.model), start))
        if program not in self._scorers:
            model = self._description.build_model(plan.settings)
            workers = self._description.config.run.workers
            self._scorers[program] = Scorer(self._description, model, start, workers)
        if features:
            logits = self._scorers[program].from_store(weights, self._clips, features, on_batch)
        else:
            logits = self._scorers[program](weights, self._dataset[self._split], on_batch, integers)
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
