"""How well found segments match true ones, in percent.

Frame accuracy, edit and F1 are those of action segmentation (MS-TCN), and mAP is EPIC-KITCHENS-100's.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

F1_OVERLAPS = (10, 25, 50)
MAP_OVERLAPS = (10, 20, 30, 40, 50)
_BACKGROUND = -1
# Seconds are rounded, unlike frame numbers. That must neither part neighbours nor miss an IoU of just 0.5.
_ROUNDING = 1e-7


class Span(NamedTuple):
    start: float
    stop: float
    label: Hashable
    score: float = 1.0


class Comparison(NamedTuple):
    """One video, for one task. Whatever no span covers within the `stretches` is background."""

    stretches: Sequence[tuple[float, float]]
    truth: Sequence[Span]
    found: Sequence[Span]


def timeline_metrics(videos: Sequence[Comparison]) -> dict[str, float]:
    """`frame_accuracy`, `edit`, `f1_10`, `f1_25`, `f1_50`, `map_10` to `map_50`, and their mean, `map`."""
    return segmentation_metrics(videos) | detection_metrics(videos)


def segmentation_metrics(videos: Sequence[Comparison]) -> dict[str, float]:
    """Each moment has one label. Accuracy and F1 are pooled over the videos, and edit is their mean."""
    right = watched = 0.0
    edits, runs = [], 0
    overlaps: list[float] = []
    for video in videos:
        starts, stops, true_labels, found_labels = _pieces(video)
        right += (stops - starts)[true_labels == found_labels].sum()
        watched += (stops - starts).sum()
        truth, found = _runs(starts, stops, true_labels), _runs(starts, stops, found_labels)
        edits.append(_edit_score([run.label for run in truth], [run.label for run in found]))
        runs += len(truth) + len(found)
        # A found run may claim only the true run that it fits best, and each is a hit only once.
        best: dict[int, float] = defaultdict(float)
        for _, candidates in _candidates(truth, found):
            for overlap, index in candidates[:1]:
                best[index] = max(best[index], overlap)
        overlaps += best.values()
    hits = {least: sum(overlap >= least / 100 for overlap in overlaps) for least in F1_OVERLAPS}
    return {
        "frame_accuracy": 100 * float(right / watched),
        "edit": 100 * float(np.mean(edits)),
        **{f"f1_{least}": 200 * count / runs if runs else 100.0 for least, count in hits.items()},
    }


def detection_metrics(videos: Sequence[Comparison]) -> dict[str, float]:
    """Interpolated average precision, as a mean over the classes in the truth. Nothing is merged."""
    true_counts: dict[Hashable, int] = defaultdict(int)
    guesses = defaultdict(list)
    for number, video in enumerate(videos):
        for span in video.truth:
            true_counts[span.label] += 1
        for span, candidates in _candidates(video.truth, video.found):
            guesses[span.label].append((span.score, [(iou, (number, index)) for iou, index in candidates]))
    means = dict.fromkeys((f"map_{least}" for least in MAP_OVERLAPS), 0.0)
    for label, count in true_counts.items():
        ranked = [candidates for _, candidates in sorted(guesses[label], key=lambda guess: -guess[0])]
        for least in MAP_OVERLAPS:
            means[f"map_{least}"] += 100 * _average_precision(ranked, count, least / 100) / len(true_counts)
    return {"map": float(np.mean(list(means.values()))), **means}


def _pieces(video: Comparison) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The stretches, cut wherever a label may change: starts, stops, true classes and found classes."""
    watched = [Span(start, stop, None) for start, stop in video.stretches]
    edges = np.unique([span[:2] for span in (*watched, *video.truth, *video.found)])
    classes: dict[Hashable, int] = {}

    def paint(spans: Sequence[Span]) -> np.ndarray:
        """Where spans overlap, the one that began last wins, and then the shorter, so few are hidden."""
        painted = np.full(len(edges) - 1, _BACKGROUND)
        for span in sorted(spans, key=lambda span: (span.start, -span.stop)):
            first, last = edges.searchsorted(span[:2])
            painted[first:last] = classes.setdefault(span.label, len(classes))
        return painted

    kept = (paint(watched) != _BACKGROUND) & (np.diff(edges) > _ROUNDING)
    return edges[:-1][kept], edges[1:][kept], paint(video.truth)[kept], paint(video.found)[kept]


def _runs(starts: np.ndarray, stops: np.ndarray, labels: np.ndarray) -> list[Span]:
    """Neighbours with one label merge, but never across time that was not watched."""
    breaks = (labels[1:] != labels[:-1]) | (starts[1:] - stops[:-1] > 10 * _ROUNDING)
    firsts, lasts = np.r_[True, breaks], np.r_[breaks, True]
    runs = map(Span, starts[firsts].tolist(), stops[lasts].tolist(), labels[firsts].tolist())
    return [run for run in runs if run.label != _BACKGROUND]


def _edit_score(truth: list[Hashable], found: list[Hashable]) -> float:
    """1 − Levenshtein's distance over the longer length."""
    shorter, longer = map(np.array, sorted((truth, found), key=len))
    columns = row = np.arange(len(longer) + 1)
    for label in shorter:
        row = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (longer != label))]
        row = np.minimum.accumulate(row - columns) + columns  # insertions, which run along the row
    return 1 - row[-1] / max(len(longer), 1)


def _candidates(
    truth: Sequence[Span], found: Sequence[Span]
) -> Iterator[tuple[Span, list[tuple[float, int]]]]:
    """Each found span, with the IoU and index of the true spans of its class that it meets, best first."""
    members = defaultdict(list)
    for index in sorted(range(len(truth)), key=lambda index: truth[index].start):
        members[truth[index].label].append(index)
    starts = {label: np.array([truth[i].start for i in own]) for label, own in members.items()}
    reach = {label: np.maximum.accumulate([truth[i].stop for i in own]) for label, own in members.items()}
    for span in found:
        near = []
        if span.label in members:
            first = reach[span.label].searchsorted(span.start, "right")
            near = members[span.label][first : starts[span.label].searchsorted(span.stop)]
        yield span, sorted(((_iou(span, truth[i]), i) for i in near), key=lambda pair: -pair[0])


def _iou(one: Span, other: Span) -> float:
    shared = min(one.stop, other.stop) - max(one.start, other.start)
    return (shared + _ROUNDING) / (max(one.stop, other.stop) - min(one.start, other.start) + _ROUNDING)


def _average_precision(
    ranked: Sequence[Sequence[tuple[float, Hashable]]], true_count: int, least: float
) -> float:
    """Each guess, the surest first, takes the best of its candidates that is still free."""
    taken = set()
    precisions = []
    for rank, candidates in enumerate(ranked, 1):
        for overlap, match in candidates:
            if overlap >= least and match not in taken:
                taken.add(match)
                precisions.append(len(taken) / rank)
                break
    return float(np.maximum.accumulate(precisions[::-1]).sum()) / true_count if precisions else 0.0
