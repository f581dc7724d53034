import functools
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from egoaco_jax.evaluation.timeline_metrics import MAP_OVERLAPS, Comparison, Span, timeline_metrics

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "timeline_metrics.json").read_text())
COLUMNS = {"verb": slice(2, 3), "noun": slice(3, 4), "action": slice(2, 4)}


def spans(*rows):
    return [Span(*row) for row in rows]


@pytest.mark.parametrize("fps", [1, REFERENCE["fps"], 30000 / 1001])
@pytest.mark.parametrize("task", COLUMNS)
def test_the_official_scorers_give_the_same(task, fps):
    def read(rows):
        return [Span(row[0] / fps, row[1] / fps, tuple(row[COLUMNS[task]]), *row[4:]) for row in rows]

    metrics = timeline_metrics(
        [
            Comparison([(0, video["frames"] / fps)], read(video["truth"]), read(video["predicted"]))
            for video in REFERENCE["videos"].values()
        ]
    )
    maps = REFERENCE["detection"][task]
    expected = REFERENCE["segmentation"][task] | {"map": np.mean(maps)}
    expected |= {f"map_{least}": value for least, value in zip(MAP_OVERLAPS, maps, strict=True)}
    assert metrics == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_accuracy_and_edit_equal_a_count_frame_by_frame(seed):
    random = np.random.default_rng(seed)
    frames = np.repeat(random.integers(0, 4, (2, 20)), 3, axis=1)
    frames[1] = np.roll(frames[1], 1)
    truth, found = ([Span(i / 7, i / 7 + 1 / 7, c) for i, c in enumerate(row) if c] for row in frames)
    one, other = (tuple(label for label, _ in itertools.groupby(row) if label) for row in frames)

    @functools.cache
    def distance(a, b):
        if not a or not b:
            return len(a + b)
        return min(distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0]))

    metrics = timeline_metrics([Comparison([(0, 60 / 7)], truth, found)])
    assert metrics["frame_accuracy"] == pytest.approx(100 * np.mean(frames[0] == frames[1]))
    assert metrics["edit"] == pytest.approx(100 - 100 * distance(one, other) / max(len(one), len(other)))


def test_unwatched_time_counts_for_nothing_and_parts_its_neighbours():
    truth = spans((2, 4, "cut"), (100, 102, "cut"))
    metrics = timeline_metrics([Comparison([(0, 4), (100, 104)], truth, truth[:1])])
    assert (metrics["frame_accuracy"], metrics["edit"], metrics["map"]) == (75, 50, 50)
    assert metrics["f1_50"] == pytest.approx(200 / 3)


def test_of_overlapping_truths_the_later_has_the_frames_and_both_can_be_detected():
    truth = spans((4, 6, "stir"), (0, 10, "fry"))
    cut_up = timeline_metrics([Comparison([(0, 10)], truth, spans((0, 4, "fry"), truth[0], (6, 10, "fry")))])
    assert (cut_up["frame_accuracy"], cut_up["edit"], cut_up["f1_50"]) == (100, 100, 100)
    assert (cut_up["map_40"], cut_up["map_50"]) == (100, 50)
    assert set(timeline_metrics([Comparison([(0, 10)], truth, truth)]).values()) == {100}


def test_a_detection_takes_the_second_best_truth_when_the_best_is_taken():
    truth, found = spans((0, 10, "cut"), (2, 12, "cut")), spans((0, 10, "cut", 0.9), (0, 10.5, "cut", 0.8))
    assert timeline_metrics([Comparison([(0, 12)], truth, found)])["map"] == 100


def test_finding_nothing_scores_the_background_alone():
    metrics = timeline_metrics([Comparison([(0, 10)], spans((0, 3, "cut")), [])])
    assert metrics.pop("frame_accuracy") == 70
    assert set(metrics.values()) == {0}


def test_a_video_in_which_nothing_happens_is_right_only_if_nothing_is_found():
    assert timeline_metrics([Comparison([(0, 10)], [], [])])["edit"] == 100
    assert timeline_metrics([Comparison([(0, 10)], [], spans((0, 1, "cut")))])["edit"] == 0
