"""Cross-validation: its folds, its pooled figures, and its runs."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax.config import load_config
from egoaco_jax.data.folds import Folds, fold_splits
from egoaco_jax.data.index import ClipEntry
from egoaco_jax.evaluation.calibration import Evidence
from egoaco_jax.evaluation.pooling import CrossValidation, Fold, pooled
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.store.runs import own_description
from egoaco_jax.training import cross_validation

# Only v2 shows "open" and "fridge", and only v1 takes the milk.
TABLE = """video,start,stop,verb,noun,split
v0.mp4,0,1,take,cup,train
v1.mp4,0,1,take,cup,validation
v0.mp4,1,2,pour,milk,train
v1.mp4,1,2,pour,milk,validation
v1.mp4,2,3,take,milk,validation
v2.mp4,0,1,take,cup,test
v2.mp4,1,2,open,fridge,test
v2.mp4,2,3,,,test
"""
SETTINGS = ["model.family=tsn", "stages.1.epochs=0", "stages.2.epochs=0"]


@pytest.fixture(scope="module")
def three_videos(faults, tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    (folder / "table.csv").write_text(TABLE)
    egoaco_jax.prepare(annotations=folder / "table.csv", videos=faults / "videos", out=folder / "data")
    return egoaco_jax.open_dataset(folder / "data")


def config_for(dataset, *overrides):
    return load_config("tiny", [f"data.dir={dataset.path}", *SETTINGS, *overrides])


def entry(video, footage, start=0, label="stir"):
    return ClipEntry("", video, None, start, start + 1, None, None, *[0] * 9, label, footage)


def test_copies_and_chapters_share_a_fold_and_a_repeated_segment_counts_once():
    videos = {"a.mp4": "1", "GX010007.MP4": "2", "copy of a.mp4": "1", "GX020007.MP4": "3", "b.mp4": "4"}
    folds = Folds(
        [*map(entry, videos, videos.values()), entry("b.mp4", "4"), entry("c.mp4", "5", label=None)]
    )
    assert folds.divided(3) == [[0, 2], [1, 3], [4]]
    assert [folds.rows(name) for name in fold_splits(1, 3)] == [[0, 2, 4], [1, 3]]
    assert [folds.rows(name) for name in ("fold-1-of-4", "fold-3-of-2", "fold-0-of-2")] == [None] * 3


def test_folds_are_balanced_in_clips_and_in_classes():
    uneven = Folds([entry(f"{n}.mp4", str(n), start) for n in range(1, 21) for start in range(n)])
    assert [len(rows) for rows in uneven.divided(5)] == [42] * 5
    one_clip_each = [entry(f"{n}.mp4", str(n), label="abcde"[n % 5]) for n in range(25)]
    for rows in Folds(one_clip_each).divided(5):
        assert sorted(one_clip_each[row].action for row in rows) == list("abcde")


def test_a_class_that_a_fold_lacks_is_a_mistake_even_in_the_top_five(three_videos, tmp_path):
    folds, held_out = [Fold(tmp_path, rows) for rows in ([0, 2], [1, 3, 4], [5, 6])], []
    for train, test in (fold_splits(i, 3) for i in range(3)):
        vocabulary = three_videos.vocabulary(train)
        truths = np.array([vocabulary.encode(*clip.label) for clip in three_videos[test]]).T
        logits = {  # right wherever it can be
            task: 1.0 * (truth[:, None] == np.arange(len(vocabulary.names(task))))
            for task, truth in zip(vocabulary.tasks, truths, strict=True)
        }
        held_out.append(Scores.of_split(three_videos, test, vocabulary, logits))
    result = CrossValidation(pooled(three_videos, folds, held_out), folds=tuple(folds), recordings=3)
    assert result.right["action"].tolist() == [True, True, True, True, False, True, False]
    assert result.unlearnable == {"verb": 1, "noun": 1, "action": 2} and "85.7, 85.7, 71.4" in str(result)
    for task, right in {"verb": 6, "noun": 6, "action": 5, "product": 6}.items():
        assert result.metrics[f"{task}_top1"] == result.metrics[f"{task}_top5"] == pytest.approx(right / 0.07)
    assert [(*row[:3], row.top1.percent) for row in result.classes["verb"]] == [
        ("take", 4, 3, 100),
        ("pour", 2, 2, 100),
        ("open", 1, 1, 0),
    ]

    for fold in folds:  # Its temperature is the one that its own labels have no part in.
        blind = tuple(None if row in fold.rows else label for row, label in enumerate(result.scores.labels))
        expected = Evidence(dataclasses.replace(result.scores, labels=blind)).temperatures()["action"]
        assert {result.scores.temperatures["action"][row] for row in fold.rows} == {expected}

    result.scores.save(file := tmp_path / "scores.npz")
    mean = egoaco_jax.ensemble([file, file], weights=[1, 2], data=three_videos.path)
    assert mean.metrics == result.metrics and mean.to_json()["action_ece_calibrated"] is None


def test_what_cannot_be_cross_validated_is_refused_before_any_training(three_videos, faults, tmp_path):
    for folds in (1, 4):
        with pytest.raises(egoaco_jax.UserError, match=f"--folds {folds} must be from 2 to 3"):
            egoaco_jax.crossval(config_for(three_videos), tmp_path, folds)
    np.savez(tmp_path / "scores.npz", mine=np.ones(1))
    with pytest.raises(egoaco_jax.UserError, match="another program's scores"):
        egoaco_jax.crossval(config_for(three_videos), tmp_path)
    (tmp_path / "one.csv").write_text("video,start,stop,label\nv0.mp4,0,1,a\ncopies/v0 (1).mp4,1,2,b\n")
    egoaco_jax.prepare(annotations=tmp_path / "one.csv", videos=faults / "videos", out=tmp_path / "one")
    with pytest.raises(egoaco_jax.UserError, match="two recordings or more"):
        egoaco_jax.crossval(config_for(egoaco_jax.open_dataset(tmp_path / "one")), tmp_path / "folds")
    trimmed = tmp_path / "trimmed"
    table = three_videos.path.with_name("table.csv")
    egoaco_jax.prepare(annotations=table, videos=faults / "videos", out=trimmed, background=False)
    with pytest.raises(egoaco_jax.UserError, match="no background"):
        egoaco_jax.crossval(config_for(egoaco_jax.open_dataset(trimmed)), tmp_path / "folds", timeline=True)
    assert not list(tmp_path.rglob("fold-*"))


@pytest.mark.slow
def test_folds_are_ordinary_runs_that_resume(egoaco, three_videos, tmp_path, monkeypatch):
    config, trained, train_on = config_for(three_videos), [], cross_validation.train_on

    def interrupted_once(dataset, config, run):
        trained.append(run.name)
        if len(trained) == 2:
            raise KeyboardInterrupt
        return train_on(dataset, config, run)

    monkeypatch.setattr(cross_validation, "train_on", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        egoaco_jax.crossval(config, tmp_path)
    result = egoaco_jax.crossval(config, tmp_path)
    flags = [f"--config.{setting}" for setting in (*SETTINGS, f"data.dir={three_videos.path}")]
    command = "crossval", "--config", "tiny", *flags, "--workdir", tmp_path, "--json"
    printed = json.loads(egoaco(*command))
    for change in ("--config.learning_rate_scale=2", "--folds=2"):
        with pytest.raises(SystemExit, match="holds a cross-validation with other settings"):
            egoaco(*command, change)
    assert trained == ["fold-1", "fold-2", "fold-2", "fold-3"] and not list(tmp_path.glob("*/best"))
    assert printed == result.to_json() and (printed["clips"], printed["seen_in_training"]) == (7, 0)
    assert 0 < printed["action_ece_calibrated"] < 100

    run, rows = result.folds[2]
    alone = egoaco_jax.evaluate(run)
    assert alone.to_json().keys() == printed.keys() and alone.seen_in_training == 0
    assert alone.scores.ids == tuple(result.scores.ids[row] for row in rows) == ("v2_0", "v2_1")
    np.testing.assert_allclose(result.scores.logits["verb"][rows, 1:], alone.scores.logits["verb"], atol=1e-4)
    assert egoaco_jax.evaluate(run, split="train").is_training_accuracy

    # The first fold has seen v1 and v2, so a recipe that starts from it is judged on v0 alone.
    tuned = egoaco_jax.crossval(
        config_for(three_videos, f"init_from={result.folds[0].run}"), tmp_path / "tuned"
    )
    assert (tuned.clips, tuned.seen_in_training) == (2, 5)


@pytest.mark.slow
def test_held_out_timelines_are_pooled_and_found_once(egoaco, three_videos, tmp_path, monkeypatch):
    config, scored, score_timelines = config_for(three_videos), [], cross_validation.score_timelines

    def counted(finder, dataset, split, window):
        scored.append(split)
        return score_timelines(finder, dataset, split, window)

    monkeypatch.setattr(cross_validation, "score_timelines", counted)
    of_clips = egoaco_jax.crossval(config, tmp_path, 2).to_json()
    result = egoaco_jax.crossval(config, tmp_path, 2, timeline=True)
    flags = [f"--config.{setting}" for setting in (*SETTINGS, f"data.dir={three_videos.path}")]
    command = "crossval", "--config", "tiny", *flags, "--workdir", tmp_path, "--folds=2", "--timeline"
    printed = json.loads(egoaco(*command, "--json"))
    assert scored == ["fold-1-of-2", "fold-2-of-2"] and (tmp_path / "scores-timeline.png").exists()
    assert printed == result.to_json() and printed.items() > of_clips.items()
    assert printed.items() > result.timeline.to_json().items()
    assert (printed["timeline_videos"], printed["timeline_segments"]) == (3, 7)
    assert {"action_top1", "action_edit"} < result.metrics.keys()
    assert all(title in str(result) for title in ("top-1", "F1@50"))

    alone = egoaco_jax.evaluate(result.folds[1].run, timeline=True)
    assert alone.videos and all(video in result.timeline.videos for video in alone.videos)

    shutil.rmtree(result.folds[0].run / "checkpoints")
    for name in ("run.json", "metrics.jsonl"):
        (result.folds[0].run / name).unlink()
    egoaco(*command)
    assert scored[2:] == ["fold-1-of-2"]  # Its timelines were those of weights that are gone.


@pytest.mark.slow
def test_a_finished_run_is_calibrated_and_judged_on_other_videos(three_videos, tmp_path):
    config, run = config_for(three_videos), tmp_path / "run"
    validation = egoaco_jax.train_and_evaluate(config, run).validation
    temperatures = egoaco_jax.load(run).description.temperatures
    assert temperatures == Evidence(validation.scores).temperatures() and 1 not in temperatures.values()
    assert egoaco_jax.load(run / "best").description.temperatures == temperatures  # the same step

    exported = egoaco_jax.export(run, tmp_path / "export").folder
    own, other = (egoaco_jax.evaluate(exported, three_videos.path, split) for split in ("validation", "test"))
    assert own.to_json()["verb_ece_calibrated"] is None and "only before calibration" in str(own)
    assert other.to_json()["verb_ece_calibrated"] not in (None, other.to_json()["verb_ece"])

    egoaco_jax.train_and_evaluate(config_for(three_videos, "data.validation_split="), run)
    assert own_description(run).temperatures == temperatures and not list(run.glob("damaged*"))
