"""What int8 costs a model: both ONNX programs on held-out clips, which have no part in the quantising."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from etils import epath

from egoaco_jax.console import progress
from egoaco_jax.cores import usable_cores
from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.seen import SeenFootage
from egoaco_jax.data.views import Views, evaluation_views, row
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.evaluate import choose_split, scores_of
from egoaco_jax.evaluation.summary import Evaluation, aligned
from egoaco_jax.store.onnx.runtime import session

_SAMPLES = 32  # clips that set the ranges of features


@dataclasses.dataclass(frozen=True)
class Int8Cost:
    """It prints as a table."""

    float32: Evaluation
    int8: Evaluation

    @property
    def lost(self) -> dict[str, float]:
        """By task, in points of top-1 accuracy."""
        return {task: before - after for task, (before, after) in self._top1.items()}

    @property
    def _top1(self) -> dict[str, list[float]]:
        return {
            task: [each.metrics[f"{task}_top1"] for each in (self.float32, self.int8)]
            for task in self.float32.scores.vocabulary.tasks
            if f"{task}_top1" in self.float32.metrics
        }

    def _changed(self, task: str) -> int:
        rows = self.float32.scores.judged_rows
        before, after = (each.scores.logits[task][rows].argmax(1) for each in (self.float32, self.int8))
        return int((before != after).sum())

    def __str__(self) -> str:
        table = [["top-1, %", "float32", "int8", "points lost", "answers changed"]]
        for task, both in self._top1.items():
            table.append([task, *(f"{x:.1f}" for x in (*both, self.lost[task])), f"{self._changed(task):,}"])
        heading = f"Split {self.float32.scores.split}: {self.float32.clips:,} held-out clips"
        doubt = [] if self.float32.seen_in_training is not None else [_MAY_BE_SEEN]
        return "\n".join([heading, *aligned(table), *doubt])


_MAY_BE_SEEN = "The model does not record its training footage, so it may have seen these clips."


class Trial:
    """Finds the clips at once, so that a lack of them shows before any work."""

    def __init__(self, description: Description, data: epath.PathLike | None, split: str | None) -> None:
        try:
            dataset, self._clips = choose_split(description, data, split)
        except UserError as error:
            raise UserError(f"--int8 measures its accuracy on held-out clips, but {error}") from None
        self._views, vocabulary = description.views, description.vocabulary
        blank = {task: np.zeros((len(self._clips), len(vocabulary.names(task)))) for task in vocabulary.tasks}
        self._blank = scores_of(description, dataset, self._clips.name, blank)
        if not self._blank.has_held_out_labels:
            raise UserError(
                f"--int8 measures its accuracy on held-out clips, but split {self._clips.name} of "
                f"{dataset.path} has no labelled clip that is new to the model: "
                "choose another --split or --data"
            )
        source = description.config.data.train_split
        judged = SeenFootage.of(dataset, self._clips.name, with_background=False)
        training = dataset[source] if source in dataset and source != self._clips.name else ()
        self.sample_clips = _spread([clip for clip in training if not judged.overlaps(clip)])
        self._no_samples = UserError(
            f"--int8 sets a convolution's ranges on split {source}, and {dataset.path} has no such clips "
            "apart from those that it is measured on: give --data with both kinds"
        )

    def samples(self) -> Iterator[Views]:
        """The central view of each. Only convolutions need any."""
        if not self.sample_clips:
            raise self._no_samples
        with progress("calibrating", len(self.sample_clips), "clips") as bar:
            for clip in self.sample_clips:
                yield row(evaluation_views(clip, self._views), slice(1))
                bar.update()

    def cost(self, float32: bytes, int8: bytes) -> Int8Cost:
        return Int8Cost(self._evaluate(float32, "float32"), self._evaluate(int8, "int8"))

    def _evaluate(self, program: bytes, precision: str) -> Evaluation:
        rows, logits = self._blank.judged_rows, {task: x.copy() for task, x in self._blank.logits.items()}
        loaded = session(program, usable_cores())
        with progress(f"scoring in {precision}", len(rows), "clips") as bar:
            for index in rows:
                views = evaluation_views(self._clips[index], self._views)
                for view in range(count := self._views.test_views):
                    results = loaded.run(list(logits), row(views, slice(view, view + 1)))
                    for task, result in zip(logits, results, strict=True):
                        logits[task][index] += result[0] / count
                bar.update()
        return Evaluation(dataclasses.replace(self._blank, logits=logits))


def _spread(clips: Sequence[Clip]) -> list[Clip]:
    return [clips[i] for i in np.linspace(0, len(clips) - 1, min(len(clips), _SAMPLES)).round().astype(int)]
