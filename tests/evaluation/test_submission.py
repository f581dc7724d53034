import json
import zipfile

import numpy as np
import pytest

from egoaco_jax.probabilities import softmax
from tests.evaluation.helpers import numbered_vocabulary, random_scores

PAIRS = [(i % 90, 2 * i) for i in range(120)]
LEVELS = {"sls_pt": 1, "sls_tl": 3, "sls_td": 3}


def epic(dataset, split, clips=3, pairs=PAIRS, **fields):
    vocabulary = numbered_vocabulary(*{"epic55": (125, 352), "epic100": (97, 300)}[dataset], pairs)
    fields = {"official": {"split_sizes": {split: 3}}, "supervision": LEVELS} | fields
    return random_scores(clips, vocabulary, dataset=dataset, split=split, labels=(None,) * clips, **fields)


@pytest.fixture
def submit(egoaco, tmp_path):
    def run(members, *flags):
        paths = [tmp_path / f"{i}.npz" for i in range(len(members))]
        for member, path in zip(members, paths, strict=True):
            member.save(path)
        egoaco("submit", *paths, "--out", tmp_path / "out.zip", *flags)
        with zipfile.ZipFile(tmp_path / "out.zip") as archive:
            return {name: json.loads(archive.read(name)) for name in archive.namelist()}

    return run


def test_epic55_zip(submit):
    seen, unseen = epic("epic55", "test_s1"), epic("epic55", "test_s2", ids=("7", "8", "9"), seed=1)
    files = submit([unseen, seen])
    assert set(files) == {"seen.json", "unseen.json"}
    for file, scores in ((files["seen.json"], seen), (files["unseen.json"], unseen)):
        results = file.pop("results")
        assert file == {"version": "0.1", "challenge": "action_recognition"}
        assert tuple(results) == scores.ids
        for i, result in enumerate(results.values()):
            assert result["verb"] == {str(k): float(scores.logits["verb"][i, k]) for k in range(125)}
            assert result["noun"] == {str(k): float(scores.logits["noun"][i, k]) for k in range(352)}
            ranked = sorted(zip(scores.logits["action"][i].tolist(), PAIRS, strict=True))
            assert result["action"] == {f"{verb},{noun}": score for score, (verb, noun) in ranked[-100:]}


def test_epic100_zip_declares_the_models_supervision_unless_told_otherwise(submit):
    file = submit([epic("epic100", "test")], "--sls-pt", 0)["test.json"]
    assert len(file.pop("results")) == 3
    assert file == {"version": "0.2", "challenge": "action_recognition", **LEVELS, "sls_pt": 0}


@pytest.mark.parametrize(("pairs", "flags"), [(PAIRS, ["--actions", "product"]), (PAIRS[:5], [])])
def test_product_actions(submit, pairs, flags):
    scores = epic("epic100", "test", pairs=pairs)
    actions = submit([scores], *flags)["test.json"]["results"]["clip0"]["action"]
    products = np.outer(softmax(scores.logits["verb"][0]), softmax(scores.logits["noun"][0]))
    assert set(actions) == {f"{v},{n}" for v, n in np.argwhere(products >= np.sort(products, None)[-100])}


def diverged():
    scores = epic("epic100", "test")
    scores.logits["noun"][1, 5] = np.inf
    return scores


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([epic("epic55", "test_s1")], "one for test_s2"),
        ([epic("epic100", "validation")], "is of validation"),
        ([epic("epic100", "test")] * 2, "egoaco ensemble"),
        ([epic("epic55", "test_s1"), epic("epic100", "test")], "not of epic100 and epic55"),
        ([random_scores()], "not of csv"),
        ([epic("epic100", "test", clips=2, skipped_videos=("P01_101",))], "2 of the 3 clips.*P01_101"),
        ([epic("epic100", "test", ids=("a", "a", "b"))], "twice"),
        ([epic("epic100", "test", official={})], "official classes"),
        ([epic("epic100", "test", supervision={"sls_tl": 3})], "--sls-pt and --sls-td"),
        ([diverged()], "not finite"),
    ],
)
def test_what_the_server_would_reject_is_never_written(submit, tmp_path, members, message):
    with pytest.raises(SystemExit, match=message):
        submit(members)
    assert not (tmp_path / "out.zip").exists()


def test_only_a_submission_is_replaced(submit, tmp_path):
    submit([epic("epic100", "test")])
    assert len(submit([epic("epic100", "test", clips=2)], "--partial")["test.json"]["results"]) == 2
    with zipfile.ZipFile(tmp_path / "out.zip", "w") as archive:
        archive.writestr("thesis.tex", "")
    with pytest.raises(SystemExit, match="not a submission"):
        submit([epic("epic100", "test")])
