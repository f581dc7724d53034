"""A split's timelines as figures, beside those of finding nothing, with what a reader needs to trust them."""

import collections
import dataclasses
import datetime
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from etils import epath

from egoaco_jax.evaluation.summary import aligned, doubts_about, missing_from
from egoaco_jax.evaluation.timeline_metrics import F1_OVERLAPS, Comparison, Span, timeline_metrics
from egoaco_jax.evaluation.timeline_scores import WINDOW, ScoredStretch, TimelineScores
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.vocabulary import UNKNOWN, Label

_COLUMN_TITLES = {
    "frame_accuracy": "frame accuracy",
    "edit": "edit",
    **{f"f1_{least}": f"F1@{least}" for least in F1_OVERLAPS},
    "map": "mAP",
}


class VideoTimeline(NamedTuple):
    name: str
    stretches: list[tuple[float, float]]  # the starts and stops of the time that was scored
    truth: list[Segment]
    found: list[Segment]


@dataclasses.dataclass(frozen=True)
class TimelineEvaluation:
    """What `evaluate` returns for timelines. It prints as a table."""

    scores: TimelineScores
    file: epath.Path | None = None  # where the timelines were saved

    @functools.cached_property
    def _judged(self) -> list[ScoredStretch]:
        """The stretches that are held out or, if none of those has an action, all. None without labels."""
        labelled = list(self.scores.stretches) if self.scores.is_labelled else []
        held_out = [stretch for stretch in labelled if not stretch.is_seen]
        return held_out if any(stretch.truth for stretch in held_out) else labelled

    @functools.cached_property
    def videos(self) -> list[VideoTimeline]:
        """What the figures cover or, in a split without labels, all that was found."""
        videos: dict[str, VideoTimeline] = {}
        for stretch in self._judged or self.scores.stretches:
            video = videos.setdefault(stretch.video, VideoTimeline(stretch.video, [], [], []))
            video.stretches.append((stretch.start, stretch.stop))
            video.truth.extend(stretch.truth)
            video.found.extend(stretch.found)
        return list(videos.values())

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        """As in `verb_edit`. The row `background` is a timeline that is empty, and so suits every task."""
        if not self._judged:
            return {}
        rows = {
            task: [Comparison(v.stretches, _spans(v.truth, task), _spans(v.found, task)) for v in self.videos]
            for task in self.scores.vocabulary.tasks
        }
        rows["background"] = [video._replace(found=[]) for video in rows["action"]]
        return {f"{row}_{name}": x for row in rows for name, x in timeline_metrics(rows[row]).items()}

    @property
    def seconds(self) -> float:
        """How many the figures cover."""
        return _seconds(self._judged)

    @property
    def seen_in_training(self) -> int | None:
        """How many true segments lie in stretches that the model has learned from. None if it cannot tell."""
        seen = sum(len(stretch.truth) for stretch in self.scores.stretches if stretch.is_seen)
        return seen or (0 if self.scores.source.knows_what_it_saw else None)

    @property
    def is_training_accuracy(self) -> bool:
        return any(stretch.is_seen for stretch in self._judged)

    def to_json(self) -> dict[str, Any]:
        source = self.scores.source
        return self.metrics | {
            "timeline_method": self.scores.method,
            "timeline_window": self.scores.window,
            "timeline_seconds": self.seconds,
            "timeline_videos": len({stretch.video for stretch in self._judged}),
            "timeline_segments": sum(len(stretch.truth) for stretch in self._judged),
            "seen_in_training": self.seen_in_training,
            "weights": source.weights,
            "step": source.step,
            "steps": source.steps,
        }

    def heading(self) -> list[str]:
        scores, videos = self.scores, self.videos
        time = _in_words(self._judged or scores.stretches)
        true, found = sum(len(v.truth) for v in videos), sum(len(v.found) for v in videos)
        warning = ", NOT HELD OUT" if self.is_training_accuracy else ""
        return [
            f"Timelines of split {scores.split}: {time} in {len(videos):,} video{'s' * (len(videos) > 1)}"
            + warning,
            f"Segments: {f'{true:,} true, ' * bool(self._judged)}{found:,} found",
            f"Weights: {scores.source.weights}",
            f"Method: {scores.method}" + (f" of {scores.window:g} s" if scores.window else ""),
        ]

    def table(self) -> list[list[str]]:
        """The cells, with a header row and a title column; empty where there are no figures."""
        if not self.metrics:
            return []
        titles = {task: task for task in self.scores.vocabulary.tasks} | {"background": "always background"}
        rows = [[titles[r], *(f"{self.metrics[f'{r}_{c}']:.1f}" for c in _COLUMN_TITLES)] for r in titles]
        return [["%", *_COLUMN_TITLES.values()], *rows]

    def caveats(self) -> list[str]:
        """What a reader has to know before comparing these figures with others."""
        return [*self._on_training_footage(), *self._on_method_and_labels()]

    def _on_training_footage(self) -> Iterator[str]:
        if self.is_training_accuracy:
            yield "The model was trained on these stretches, so the figures say nothing about new footage."
        elif self._judged:
            if seen := [each for each in self.scores.stretches if each.is_seen]:
                yield f"Stretches that the model was trained on: {_in_words(seen)}. They are left out."
            if alike := [each for each in self._judged if each.is_from_seen_video]:
                yield f"Other parts of its training videos: {_in_words(alike)}. New videos will be harder."
            yield from doubts_about(self.scores.source)

    def _on_method_and_labels(self) -> Iterator[str]:
        scores, vocabulary = self.scores, self.scores.vocabulary
        if WINDOW in scores.method and scores.window is None:
            yield "A model without a temporal head slides a window, which never finds background."
        if not self._judged:
            yield "The split has no labels, so there is nothing to measure the timelines against."
        labels = collections.Counter(_label(each) for stretch in self._judged for each in stretch.truth)
        unknown = sum(count for label, count in labels.items() if vocabulary.encode(*label)[-1] == UNKNOWN)
        if unknown and vocabulary.names_actions:
            yield f"True segments whose action the model has no class for: {unknown:,}. They count as errors."
        yield from missing_from(scores, scores.clips)

    def __str__(self) -> str:
        return "\n".join([*self.heading(), *aligned(self.table()), *self.caveats()])


def _label(segment: Segment) -> Label:
    """Actions are matched as pairs: "put down" + "pan" and "put" + "down pan" read alike."""
    return (segment.verb, segment.noun) if segment.verb and segment.noun else (segment.action,)


def _spans(segments: Iterable[Segment], task: str) -> list[Span]:
    return [
        Span(
            each.start, each.stop, _label(each) if task == "action" else getattr(each, task), each.confidence
        )
        for each in segments
    ]


def _seconds(stretches: Iterable[ScoredStretch]) -> float:
    return sum(stretch.stop - stretch.start for stretch in stretches)


def _in_words(stretches: Iterable[ScoredStretch]) -> str:
    return str(datetime.timedelta(seconds=round(_seconds(stretches))))
