"""Figures cover footage that the model has not seen, and say what they are."""

import dataclasses
import json
import shutil
import types

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax import UserError
from egoaco_jax.config import load_config
from egoaco_jax.data.seen import SeenFootage
from egoaco_jax.evaluation.metrics import Figure, compute_figures
from egoaco_jax.evaluation.scores import Scores, Source
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.vocabulary import Vocabulary
from tests.evaluation.helpers import random_scores

ONE_STAGE = ["model.family=tsn", "data.size=32", "stages.1.epochs=0", "stages.2.epochs=0"]


def prepared(faults, folder, rows, videos=None):
    table = folder.with_suffix(".csv")
    table.write_text("\n".join(["video,start,stop,verb,noun,split", *rows]))
    egoaco_jax.prepare(annotations=table, out=folder, videos=videos or faults / "videos", short_side=32)
    return folder


def trained(dataset, folder, *settings):
    return egoaco_jax.train_and_evaluate(
        load_config("tiny", [*ONE_STAGE, f"data.dir={dataset}", *settings]), folder
    )


@pytest.fixture(scope="module")
def first(faults, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    rows = ["v0.mp4,0,1,take,cup,train", "v0.mp4,2,3,pour,milk,train", "v1.mp4,0,1,take,cup,validation"]
    return trained(prepared(faults, folder / "data", rows), folder / "run")


@pytest.fixture
def renamed(faults, tmp_path):
    """v0 under another name, and another video under the name v0."""
    (tmp_path / "videos").mkdir()
    for old, new in (("v0", "Alice"), ("v2", "v0"), ("v3", "v3")):
        shutil.copy(faults / f"videos/{old}.mp4", tmp_path / f"videos/{new}.mp4")
    held_out = ["Alice.mp4,0.5,1.5", "Alice.mp4,2,3", "Alice.mp4,3,4", "v0.mp4,0,1"]
    rows = ["v3.mp4,0,1,take,cup,train", *(f"{row},take,cup,validation" for row in held_out)]
    return prepared(faults, tmp_path / "data", rows, tmp_path / "videos")


@pytest.mark.slow
def test_training_footage_is_known_by_content_and_left_out(egoaco, first, renamed, tmp_path):
    export = egoaco_jax.export(first.folder, tmp_path / "export").folder
    assert not [file.name for file in export.iterdir() if b"v0.mp4" in file.read_bytes()]
    for model in (first.folder, export):
        evaluation = egoaco_jax.evaluate(model, renamed)
        assert (evaluation.scores.seen, evaluation.seen_in_training, evaluation.clips) == ({0, 1}, 2, 2)
        assert "trained on: 2. The figures leave them out" in str(evaluation)
        assert "other parts of its training videos: 1." in str(evaluation)
    assert (
        json.loads(egoaco("ensemble", evaluation.file, "--out", tmp_path / "mean.npz", "--json"))
        == evaluation.to_json()
    )
    assert egoaco_jax.evaluate(first.folder).seen_in_training == 0
    assert "2 clips, NOT HELD OUT" in egoaco("evaluate", first.folder, "--split", "train")


@pytest.mark.slow
def test_what_was_learned_as_background_is_seen_too(first, faults, tmp_path):
    rows = ["v0.mp4,1.2,1.8,take,cup,validation", "v0.mp4,4,5,take,cup,validation"]
    others = prepared(faults, tmp_path / "others", rows)
    rows = ["v0.mp4,0,1,take,cup,train", "v0.mp4,2,3,pour,milk,train", "v0.mp4,0,3,background,,train"]
    head = "timeline.train=true", "timeline.members=1", "timeline.updates=1"
    with_head = trained(prepared(faults, tmp_path / "data", rows), tmp_path / "run", *head)
    assert egoaco_jax.evaluate(with_head.folder, others).scores.seen == {0}
    assert not egoaco_jax.evaluate(first.folder, others).scores.seen


@pytest.mark.slow
def test_it_is_known_through_init_from_also_when_the_earlier_model_is_gone(first, renamed, tmp_path, capsys):
    export = egoaco_jax.export(first.folder, tmp_path / "export").folder
    second = trained(renamed, tmp_path / "second", f"init_from={export}")
    assert (second["seen_in_training"], second["clips"]) == (2, 2)
    assert "Left out, as seen in training: 2." in capsys.readouterr().err
    export.rmtree()
    assert egoaco_jax.train_and_evaluate(egoaco_jax.run_config(second.folder), second.folder) == second
    assert egoaco_jax.evaluate(second.folder).seen_in_training == 2


@pytest.mark.slow
def test_validation_on_seen_clips_alone_chooses_no_best_weights(first, tmp_path, capsys):
    trained(first.folder.parent / "data", tmp_path, "data.validation_split=train")
    assert "NOT HELD OUT" in capsys.readouterr().err and not (tmp_path / "best").exists()


@pytest.mark.slow
def test_the_best_weights_say_that_their_split_flatters_them(first):
    assert "chosen for their score on this split" in str(egoaco_jax.evaluate(first.folder / "best"))
    assert "chosen" not in str(egoaco_jax.evaluate(first.folder))


def test_overlap_is_that_of_any_pair_of_spans():
    random = np.random.default_rng(0)
    for _ in range(200):
        *trained_on, (start, stop) = [(a, a + b) for a, b in random.integers(1, [30, 6], (5, 2)).tolist()]
        seen = SeenFootage()
        for span in trained_on:
            seen = SeenFootage.from_json(
                json.loads(json.dumps((seen | SeenFootage({"a": [span]})).to_json()))
            )
        clip = types.SimpleNamespace(footage="a", start=start, stop=stop)
        assert seen.overlaps(clip) == any(a < stop and start < b for a, b in trained_on)


def test_seen_clips_enter_no_figure():
    logits = {"action": np.eye(2)[[0, 1, 1, 0]]}
    scores = Scores(
        tuple("abcd"), Vocabulary(labels=("x", "y")), logits, (("x",), ("y",)) * 2, (None,) * 4, "test"
    )
    top1 = [
        Evaluation(dataclasses.replace(scores, seen=set(rows))).metrics["action_top1"]
        for rows in ([], [0, 1], [3])
    ]
    assert top1 == pytest.approx([50, 0, 200 / 3])


def test_an_ensemble_has_seen_what_any_member_has(tmp_path):
    members = [random_scores(seen=frozenset([row]), source=Source(knows_what_it_saw=True)) for row in (1, 5)]
    files = [tmp_path / f"{i}.npz" for i in range(2)]
    for member, file in zip(members, files, strict=True):
        member.save(file)
    assert egoaco_jax.ensemble(files).scores.seen == {1, 5}


@pytest.mark.parametrize(
    ("right", "clips", "interval"), [(81, 263, (25.53, 36.62)), (0, 20, (0, 16.11)), (1, 29, (0.61, 17.18))]
)
def test_intervals_are_wilsons(right, clips, interval):
    """The examples of Newcombe (1998), Statistics in Medicine 17, Table I."""
    assert Figure(100 * right / clips, clips).interval == pytest.approx(interval, abs=0.01)


def test_the_interval_of_a_mean_over_uneven_classes_covers_the_truth():
    random, truth, recall = (
        np.random.default_rng(0),
        np.repeat([0, 1, 2], [80, 8, 3]),
        np.array([0.9, 0.5, 0.4]),
    )
    labels, vocabulary = tuple((str(n),) for n in truth), Vocabulary(labels=("0", "1", "2"))
    covered = []
    for _ in range(300):
        guesses = np.where(random.random(len(truth)) < recall[truth], truth, (truth + 1) % 3)
        scores = Scores(labels, vocabulary, {"action": np.eye(3)[guesses]}, labels, labels, "test")
        low, high = compute_figures(scores)["action_mean_class"].interval
        covered.append(low <= 100 * recall.mean() <= high)
    assert 0.93 <= np.mean(covered) < 1


@pytest.fixture
def both_orders(faults, tmp_path):
    """Perfect scores on each of two tables that list the same clips in opposite orders."""
    vocabulary = Vocabulary(("turn left", "turn right"), ("red",), ((0, 0), (1, 0)))
    for name, order in (("order_a", [0, 1]), ("order_b", [1, 0])):
        egoaco_jax.prepare(
            annotations=faults / f"{name}.csv", out=tmp_path / name, videos=faults / "videos", short_side=32
        )
        logits = {"verb": np.eye(2)[order], "noun": np.ones((2, 1)), "action": np.eye(2)[order]}
        dataset = egoaco_jax.open_dataset(tmp_path / name)
        Scores.of_split(dataset, "validation", vocabulary, logits).save(tmp_path / f"{name}.npz")
    return tmp_path / "order_a.npz", tmp_path / "order_b.npz"


def test_scores_are_joined_by_video_and_times(both_orders, tmp_path):
    a, b = both_orders
    assert egoaco_jax.ensemble([a], data=tmp_path / "order_b").metrics["verb_top1"] == 100
    np.testing.assert_array_equal(egoaco_jax.ensemble([a, b]).scores.logits["verb"], np.eye(2))


def test_scores_of_other_times_or_without_any_are_refused(both_orders, faults, tmp_path):
    a, b = both_orders
    rows = ["both.mp4,0,1,turn left,red,validation", "both.mp4,1.5,2,turn right,red,validation"]
    with pytest.raises(UserError, match=r"different clips.*both\.mp4 1-2 s"):
        egoaco_jax.ensemble([a], data=prepared(faults, tmp_path / "moved", rows))
    dataclasses.replace(Scores.load(a), places=()).save(a)
    with pytest.raises(UserError, match="which video and times"):
        egoaco_jax.ensemble([a, b])
