"""Temperatures against logits whose true one is known, and calibration error against its definition."""

import dataclasses

import numpy as np
import pytest

from egoaco_jax.evaluation.calibration import Evidence
from egoaco_jax.evaluation.ranking import ABSENT
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.vocabulary import Vocabulary

CLASSES = Vocabulary(labels=tuple("abcdefgh"))


def scores_with(logits, names):
    labels, clips = tuple((name,) for name in names), len(names)
    logits = {"action": np.asarray(logits, np.float32)}
    return Scores(tuple(map(str, range(clips))), CLASSES, logits, labels, (None,) * clips, "test")


def drawn(temperature, clips=4000):
    """The labels follow softmax(logits / temperature), by the Gumbel-max trick."""
    random = np.random.default_rng(0)
    honest = 2 * random.standard_normal((clips, 8))
    truth = (honest + random.gumbel(size=honest.shape)).argmax(axis=1)
    return scores_with(honest * temperature, [CLASSES.labels[i] for i in truth])


def fitted(scores, **options):
    return Evidence(scores).temperatures(**options)["action"]


def direct_ece(scores, temperature):
    powers = np.exp(scores.logits["action"].astype(float) / temperature)
    confidence = powers.max(axis=1) / powers.sum(axis=1)
    right = np.array(CLASSES.labels)[powers.argmax(axis=1)] == np.array(scores.labels)[:, 0]
    bins = [(low / 10 < confidence) & (confidence <= (low + 1) / 10) for low in range(10)]
    return 100 * sum(b.mean() * abs(confidence[b].mean() - right[b].mean()) for b in bins if b.any())


@pytest.mark.parametrize("temperature", [0.2, 1, 3])
def test_a_known_temperature_is_recovered(temperature):
    assert fitted(drawn(temperature)) == pytest.approx(temperature, rel=0.06)


def test_a_few_clips_that_are_all_right_or_all_wrong_do_not_make_it_wild():
    logits = np.tile(3 * np.eye(8)[0], (15, 1))  # 74% sure
    assert 0.4 < fitted(scores_with(logits, "a" * 15)) < 1 < fitted(scores_with(logits, "b" * 15)) < 5
    assert fitted(scores_with(logits, "a" * 15), without=list(range(15))) == 1


def test_clips_of_a_class_that_the_model_lacks_lower_its_confidence_to_its_accuracy():
    scores = scores_with(np.tile(9 * np.eye(8)[0], (1000, 1)), "a" * 750 + "z" * 250)
    power = np.exp(9 / fitted(scores))
    assert power / (power + 7) == pytest.approx(0.75, abs=0.01)


def test_clips_that_say_nothing_of_the_temperature_leave_it_alone():
    scores = drawn(3, clips=200)
    logits = scores.logits["action"].copy()
    logits[100:120], logits[120:140, 1:] = np.nan, ABSENT
    spoilt = dataclasses.replace(scores, logits={"action": logits}, seen=frozenset(range(140, 200)))
    assert fitted(spoilt) == fitted(scores, without=list(range(100, 200))) != fitted(scores)
    assert Evidence(dataclasses.replace(scores, seen=frozenset(range(200)))).temperatures() == {}
    assert "action_ece" not in Evaluation(spoilt).to_json()


def test_the_error_is_the_usual_one_and_is_not_given_for_clips_that_set_the_temperature(tmp_path):
    scores = dataclasses.replace(drawn(3), temperatures={"action": (3.0,) * 4000})
    scores.save(tmp_path / "scores.npz")
    printed = Evaluation(Scores.load(tmp_path / "scores.npz")).to_json()
    assert printed["action_ece"] == pytest.approx(direct_ece(scores, 1)) and printed["action_ece"] > 20
    assert printed["action_ece_calibrated"] == pytest.approx(direct_ece(scores, 3))
    assert printed["action_ece_calibrated"] < 3

    circular = Evaluation(dataclasses.replace(scores, set_the_temperatures=True))
    assert circular.to_json() == printed | {"action_ece_calibrated": None}
    assert "only before calibration" in str(circular)
