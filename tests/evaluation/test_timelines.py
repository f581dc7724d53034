"""Scoring a split's timelines: which time counts, what is saved, and what is refused."""

import dataclasses
import json
from types import SimpleNamespace

import pytest
from PIL import Image

import egoaco_jax
from egoaco_jax.evaluation.timeline_scores import TimelineScores
from egoaco_jax.timelines.finder import TimelineFinder
from egoaco_jax.timelines.segments import Alternative, Segment
from egoaco_jax.vocabulary import Vocabulary
from tests.clocks import prepare_rows, write_video
from tests.inference.helpers import SHORT_SIDE, describe, drifting_colours, write_run

# Of a.mp4, 4 to 6 s was not watched. The model has no verb "stir", and spells "TAKE" otherwise.
ROWS = [
    "a.mp4,0,4,background,,test",
    "a.mp4,6,10,background,,test",
    "a.mp4,1,3,TAKE,pan,test",
    "a.mp4,7,8,stir,pan,test",
    "b.mp4,0,1.04,<b>,pan,train",
    "b.mp4,1.04,2,<b>,pan,validation",
    "b.mp4,2.5,3,<b>,pan,validation",
    "c.mp4,,,,,unlabelled",
]
TAKE_PAN = "take", "pan", "take pan"
FOUND = [
    Segment(1, 3, *TAKE_PAN, 0.9, (Alternative("<b>", "pan", "<b> pan", 0.1),)),
    Segment(7, 8, *TAKE_PAN, 0.5),
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    for name, seconds in (("a", 10), ("b", 3), ("c", 1)):
        write_video(folder / "videos" / f"{name}.mp4", seconds, 10, drifting_colours)
    return prepare_rows(folder, ROWS, "--short-side", SHORT_SIDE)


@pytest.fixture
def finder(dataset, tmp_path, monkeypatch):
    """Stands for the model tmp_path/model, which finds `FOUND` in every video."""

    def of_stretches(stretches, window):
        return ([s for s in FOUND if each.frames.start <= s.start < each.frames.stop] for each in stretches)

    finder = SimpleNamespace(description=describe(dataset=dataset), has_head=True, of_stretches=of_stretches)
    monkeypatch.setattr(TimelineFinder, "load", lambda *_: finder)
    monkeypatch.chdir(tmp_path)
    return finder


def evaluate(split="test", **options):
    return egoaco_jax.evaluate("model", split=split, timeline=True, **options)


def test_only_watched_time_is_scored_and_a_class_that_the_model_lacks_is_an_error(finder):
    result = evaluate()
    figures = result.to_json()
    for row, expected in {
        "verb": (87.5, 50, 50, 50),
        "noun": (100, 100, 100, 100),
        "action": (87.5, 50, 50, 50),
        "background": (62.5, 0, 0, 0),
    }.items():
        names = "frame_accuracy", "edit", "f1_50", "map"
        assert [figures[f"{row}_{name}"] for name in names] == pytest.approx(expected)
    assert (figures["timeline_seconds"], figures["seen_in_training"]) == (8, 0)
    assert figures["timeline_method"] == "temporal head"
    (video,) = result.videos
    assert (video.name, video.stretches, video.found) == ("a.mp4", [(0, 4), (6, 10)], FOUND)
    assert video.truth == [Segment(1, 3, *TAKE_PAN, 1), Segment(7, 8, "stir", "pan", "stir pan", 1)]
    assert "always background" in str(result) and "no class for: 1." in str(result)


def test_a_model_of_single_labels_is_judged_on_actions_alone(finder):
    vocabulary = Vocabulary(labels=("Take Pan",))
    finder.description = dataclasses.replace(finder.description, vocabulary=vocabulary)
    finder.of_stretches = lambda stretches, window: [[Segment(1, 3, None, None, "Take Pan", 1)], []]
    metrics = evaluate().metrics
    assert {key.partition("_")[0] for key in metrics} == {"action", "background"}
    assert (metrics["action_frame_accuracy"], metrics["action_map"]) == (87.5, 50)


def test_training_footage_is_named_and_left_out(finder):
    beside = evaluate("validation")
    assert beside.seen_in_training == 0 and "Other parts of its training videos" in str(beside)
    finder.description.config.data.train_split = "test"
    own = evaluate()
    assert own.seen_in_training == 2 and "NOT HELD OUT" in str(own) and own.seconds == 8

    finder.description.config.data.train_split = "train"
    footage = egoaco_jax.open_dataset(finder.description.config.data.dir)["test"][0].footage
    seen = dataclasses.replace(finder.description.seen, spans={footage: [(8.5, 9.5)]})
    finder.description = dataclasses.replace(finder.description, seen=seen)
    partly = evaluate()
    assert (partly.seen_in_training, partly.seconds, partly.metrics["action_edit"]) == (1, 4, 100)
    assert "trained on: 0:00:04. They are left out" in str(partly)


def test_the_command_saves_the_timelines_and_a_picture(finder, egoaco, tmp_path):
    printed = json.loads(egoaco("evaluate", "model", "--split", "test", "--timeline", "--json"))
    result = evaluate()
    assert printed == result.to_json()
    assert sorted(path.name for path in result.file.parent.iterdir()) == [
        "test-timeline.json",
        "test-timeline.png",
    ]
    stored = TimelineScores.load(result.file)
    assert stored == result.scores and stored.stretches[0].found[0].alternatives == FOUND[0].alternatives
    assert evaluate(window=1.5).file.name == "test-timeline-1.5s.json"

    (tmp_path / "mine.png").write_text("mine")
    egoaco("evaluate", "model", "--split", "test", "--timeline", "--out", "mine.json")
    assert (tmp_path / "mine.png").read_text() == "mine"
    Image.open(tmp_path / "mine-2.png").verify()


def test_only_timelines_are_replaced_and_only_whole_ones_are_read(finder, tmp_path):
    (tmp_path / "labels.json").write_text("{}")
    with pytest.raises(egoaco_jax.UserError, match="exists and is not"):
        evaluate(out="labels.json")
    assert (tmp_path / "labels.json").read_text() == "{}"
    file = evaluate().file
    whole = file.read_text()
    for text, message in (
        (whole.replace('"format_version": 1', '"format_version": 2'), "newer egoaco-jax"),
        (whole[:-9], "damaged"),
    ):
        file.write_text(text)
        with pytest.raises(egoaco_jax.UserError, match=message):
            TimelineScores.load(file)
    assert evaluate().file.read_text() == whole


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--window", 2], "add --timeline"),
        (["--timeline", "--window", "nan"], "seconds above 0"),
        (["--timeline", "--split", "unlabelled"], "predict --timeline"),
        (["--timeline", "--split", "train"], "no labelled clip with watched time beside it"),
    ],
)
def test_what_cannot_judge_a_timeline_is_refused(finder, egoaco, tmp_path, flags, message):
    with pytest.raises(SystemExit, match=message):
        egoaco("evaluate", "model", *flags)
    assert not list(tmp_path.iterdir())


def test_a_dataset_without_background_is_refused(finder, dataset):
    trimmed = prepare_rows(dataset.path.parent, ROWS[2:4], "--no-background", out="trimmed")
    with pytest.raises(egoaco_jax.UserError, match=r"no background.*--background"):
        evaluate(data=trimmed.path)


@pytest.mark.slow
def test_a_model_without_a_head_slides_a_window_over_what_was_watched(dataset, tmp_path):
    run = write_run(tmp_path / "run", describe(dataset=dataset))
    result = egoaco_jax.evaluate(run, split="test", timeline=True)
    assert result.file == run / "scores" / "test-timeline.json"
    assert result.to_json()["timeline_method"] == "sliding window" and "without a temporal head" in str(
        result
    )
    (video,) = result.videos
    assert sum(each.stop - each.start for each in video.found) == pytest.approx(8)
    assert not any(each.start < 6 and each.stop > 4 for each in video.found)
