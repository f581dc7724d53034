"""Submissions to the action detection challenge."""

import json
import zipfile

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.evaluation.timeline_scores import ScoredStretch, TimelineScores
from egoaco_jax.evaluation.timeline_summary import TimelineEvaluation
from egoaco_jax.timelines.segments import Segment
from tests.clocks import prepare
from tests.data_prep import miniatures
from tests.evaluation.helpers import numbered_vocabulary, random_scores
from tests.inference.helpers import describe, write_run

LEVELS = {"sls_pt": 1, "sls_tl": 3, "sls_td": 3}


def segment(start, stop, verb, noun, score=1.0):
    return Segment(start, stop, f"v{verb}", f"n{noun}", f"v{verb} n{noun}", score)


FOUND = (segment(1.5, 2, 96, 299, 0.25),)


def timelines(found=FOUND, split="test", **fields):
    defaults = {
        "stretches": (ScoredStretch("P01_101", 0, 9, (), found), ScoredStretch("P01_102", 0, 9, (), ())),
        "vocabulary": numbered_vocabulary(97, 300, [(96, 299)]),
        "clips": 3,
        "dataset": "epic100",
        "official": {"split_sizes": {split: 3}},
        "supervision": LEVELS,
    }
    return TimelineScores(split=split, **defaults | fields)


@pytest.fixture
def submit(egoaco, tmp_path):
    def run(scores, *flags):
        scores.save(tmp_path / "found.json")
        egoaco("submit", tmp_path / "found.json", *flags, "--out", tmp_path / "out.zip")
        with zipfile.ZipFile(tmp_path / "out.zip") as archive:
            return {name: json.loads(archive.read(name)) for name in archive.namelist()}

    return run


def times_of(row):
    return [np.array(row[f"{end}_timestamp"].split(":"), float) @ [3600, 60, 1] for end in ("start", "stop")]


def mean_average_precision(rows, results, task):
    """From an annotation file's rows and a submission's results, by the definition and nothing of ours."""

    def label(row):
        return f"{row['verb_class']},{row['noun_class']}" if task == "action" else int(row[f"{task}_class"])

    precisions = []
    for wanted in set(map(label, rows)):
        truths = [(r["video_id"], *times_of(r)) for r in rows if label(r) == wanted]
        guesses = [(-e["score"], v, *e["segment"]) for v in results for e in results[v] if e[task] == wanted]
        for least in (0.1, 0.2, 0.3, 0.4, 0.5):
            free, hits = list(truths), []
            for _, video, start, stop in sorted(guesses):
                ious = [
                    (v == video) * (min(stop, b) - max(start, a)) / (max(stop, b) - min(start, a))
                    for v, a, b in free
                ]
                hits.append(max(ious, default=0) >= least)
                if hits[-1]:
                    free.pop(np.argmax(ious))
            so_far = np.cumsum(hits) / np.arange(1, len(hits) + 1)
            precisions.append(sum(so_far[rank:].max() for rank in np.flatnonzero(hits)) / len(truths))
    return 100 * np.mean(precisions)


def test_the_zip_has_the_challenges_format(submit):
    entry = {"verb": 96, "noun": 299, "action": "96,299", "score": 0.25, "segment": [1.5, 2]}
    header = {"version": "0.2", "challenge": "action_detection", **LEVELS, "sls_pt": 2}
    results = {"P01_101": [entry], "P01_102": []}
    assert submit(timelines(), "--sls-pt", 2) == {"test.json": {**header, "results": results}}
    assert list(submit(timelines(split="validation"))) == ["validation.json"]
    assert list(submit(timelines(clips=2), "--partial")) == ["test.json"]


def test_the_written_detections_score_what_evaluate_says(submit, shared_data):
    rows = miniatures.read_rows(shared_data / "epic100" / "EPIC_100_validation.csv")
    rows, random, stretches = rows[:300], np.random.default_rng(0), []
    for video in sorted({row["video_id"] for row in rows}):
        truth, found = [], []
        for row in (row for row in rows if row["video_id"] == video):
            times = times_of(row)
            classes = np.array([row["verb_class"], row["noun_class"]], int)
            truth.append(segment(*times, *classes))
            moved = np.sort(times + random.normal(0, 1, 2))
            found.append(segment(*moved, *classes * (random.random(2) > 0.2), random.random()))
        stretches.append(ScoredStretch(video, 0, 3600, tuple(truth), tuple(found)))
    scores = timelines(split="validation", stretches=tuple(stretches))
    results, metrics = submit(scores)["validation.json"]["results"], TimelineEvaluation(scores).metrics
    for task in ("verb", "noun", "action"):
        assert 10 < metrics[f"{task}_map"] < 90
        assert metrics[f"{task}_map"] == pytest.approx(mean_average_precision(rows, results, task))


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (timelines(dataset="epic55"), "of split test of epic55"),
        (timelines(split="train"), "of split train of epic100"),
        (timelines(clips=2, skipped_videos=("P01_103",)), "2 of the 3 clips.*P01_103"),
        (timelines(official={}), "official classes"),
        (timelines(supervision={"sls_tl": 3}), "--sls-pt and --sls-td"),
        (timelines(found=(segment(0, 1, 0, 0, np.nan),)), "not finite"),
        (timelines(found=()), "no segments"),
    ],
)
def test_what_would_waste_an_attempt_is_never_written(submit, tmp_path, scores, message):
    with pytest.raises(SystemExit, match=message):
        submit(scores)
    assert not (tmp_path / "out.zip").exists()


def test_timelines_do_not_mix_with_clip_scores(submit, tmp_path):
    random_scores().save(tmp_path / "clips.npz")
    for extra in ([tmp_path / "clips.npz"], ["--actions", "head"]):
        with pytest.raises(SystemExit, match="one file of timelines"):
            submit(timelines(), *extra)


@pytest.mark.slow
def test_epic100_goes_from_its_videos_to_a_detection_submission(shared_data, tmp_path):
    videos = miniatures.real_epic_rows(tmp_path / "annotations", "epic100", shared_data)
    root = miniatures.epic_tree(tmp_path / "tree", videos)
    prepare("epic100", tmp_path / "annotations", tmp_path / "dataset", "--videos", root, "--background")
    dataset = egoaco_jax.open_dataset(tmp_path / "dataset")
    run = write_run(tmp_path / "run", describe(dataset=dataset, vocabulary=dataset.vocabulary("train")))
    result = egoaco_jax.evaluate(run, split="test", timeline=True)
    assert not result.metrics and "no labels" in str(result)
    # The test file's times must not choose which parts of a video are searched.
    assert result.videos[0].stretches == [pytest.approx((0, miniatures.SECONDS), abs=0.05)]
    with zipfile.ZipFile(egoaco_jax.submit([result.file], tmp_path / "out.zip").file) as archive:
        ((video, entries),) = json.loads(archive.read("test.json"))["results"].items()
    assert video == "P01_101" and len(entries) == len(result.videos[0].found)
    verbs = miniatures.read_rows(shared_data / "epic100" / "EPIC_100_verb_classes.csv")
    assert {row["key"]: int(row["id"]) for row in verbs}[result.videos[0].found[0].verb] == entries[0]["verb"]
