import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation import scores as scores_module
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.vocabulary import PAIR_TASKS, Vocabulary
from tests.evaluation.helpers import KITCHEN, random_scores


@pytest.fixture
def average(egoaco, tmp_path):
    def run(members, *flags):
        paths = [tmp_path / f"{i}.npz" for i in range(len(members))]
        for member, path in zip(members, paths, strict=True):
            member.save(path)
        printed = egoaco("ensemble", *paths, "--out", tmp_path / "mean.npz", *flags)
        return Scores.load(tmp_path / "mean.npz"), printed

    return run


def test_scores_come_back_as_saved(tmp_path):
    scores = random_scores(2, labels=(("<b>", "crème"), None), skipped_videos=("a",), official={"x": [1]})
    scores.save(tmp_path / "new" / "scores")
    np.testing.assert_equal(vars(Scores.load(tmp_path / "new" / "scores")), vars(scores))
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["scores"]


def test_saving_keeps_earlier_scores_and_replaces_nothing_else(tmp_path):
    for clips in (2, 3):
        random_scores(clips).save(tmp_path / "scores.npz")
    assert len(Scores.load(tmp_path / "scores.npz").ids) == 3
    assert len(Scores.load(tmp_path / "scores.npz.earlier").ids) == 2
    np.savez(tmp_path / "mine.npz", features=[1])
    with pytest.raises(UserError, match="not a score file"):
        random_scores().save(tmp_path / "mine.npz")
    assert np.load(tmp_path / "mine.npz")["features"] == [1]


def test_newer_truncated_and_foreign_files_are_refused(tmp_path, monkeypatch):
    path = tmp_path / "scores.npz"
    with monkeypatch.context() as patch:
        patch.setattr(scores_module, "FORMAT_VERSION", 99)
        random_scores().save(path)
    with pytest.raises(UserError, match="newer"):
        Scores.load(path)
    np.save(tmp_path / "array.npy", [1])
    for content in (path.read_bytes()[:500], b"", b"id,verb\n", (tmp_path / "array.npy").read_bytes()):
        path.write_bytes(content)
        with pytest.raises(UserError, match="not a score file"):
            Scores.load(path)


def test_weighted_mean(average):
    a = random_scores(seed=1, supervision={"sls_pt": 1, "sls_td": 4})
    b = random_scores(seed=2, supervision={"sls_pt": 2, "sls_td": 3}, skipped_videos=("P01_02",))
    mean, printed = average([a, b], "--weights", 3, 1, "--json")
    for task in PAIR_TASKS:
        np.testing.assert_allclose(
            mean.logits[task], 0.75 * a.logits[task] + 0.25 * b.logits[task], atol=1e-6
        )
    assert mean.supervision == {"sls_pt": 2, "sls_td": 4} and mean.skipped_videos == ("P01_02",)
    assert "action_top1" in json.loads(printed)


def test_clips_and_classes_are_matched_by_name_not_position(average):
    a = random_scores()
    pairs = tuple((2 - verb, 1 - noun) for verb, noun in KITCHEN.pairs[::-1])
    backwards = dataclasses.replace(
        a,
        ids=a.ids[::-1],
        labels=a.labels[::-1],
        vocabulary=Vocabulary(KITCHEN.verbs[::-1], KITCHEN.nouns[::-1], pairs),
        logits={task: logits[::-1, ::-1] for task, logits in a.logits.items()},
    )
    np.testing.assert_equal(average([a, backwards])[0].logits, a.logits)


@pytest.mark.parametrize(
    ("other", "flags", "message"),
    [
        (random_scores(13), [], "different clips.*'clip12'"),
        (random_scores(dataset="egtea"), [], "different datasets"),
        (random_scores(labels=(("take", "pan"),) * 12), [], "label of clip clip0"),
        (
            random_scores(
                vocabulary=dataclasses.replace(KITCHEN, pairs=KITCHEN.pairs[:3]),
                labels=random_scores().labels,
            ),
            [],
            "different action classes",
        ),
        (random_scores(logits={t: x * np.nan for t, x in random_scores().logits.items()}), [], "not finite"),
        (random_scores(), ["--weights", 1], "one number for each"),
        (random_scores(), ["--weights", 0, 0], "above zero"),
        (random_scores(), ["--weights", 1, "nan"], "finite"),
    ],
)
def test_mismatches_are_refused(average, tmp_path, other, flags, message):
    with pytest.raises(SystemExit, match=message):
        average([random_scores(), other], *flags)
    assert not (tmp_path / "mean.npz").exists()


def test_a_member_is_never_overwritten(egoaco, tmp_path):
    random_scores().save(tmp_path / "a.npz")
    with pytest.raises(SystemExit, match="one of the files"):
        egoaco("ensemble", tmp_path / "a.npz", "--out", tmp_path / "a.npz")


def test_ensemble_and_submit_start_without_jax():
    modules = "sys, egoaco_jax.commands.ensemble, egoaco_jax.commands.submit"
    assert (
        subprocess.run([sys.executable, "-c", f"import {modules}; sys.exit('jax' in sys.modules)"]).returncode
        == 0
    )
