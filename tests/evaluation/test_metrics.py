import ast
import csv
import json
from pathlib import Path

import numpy as np
import pytest

from egoaco_jax.evaluation.metrics import compute_metrics
from egoaco_jax.evaluation.ranking import best_pairs
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.probabilities import softmax
from egoaco_jax.vocabulary import PAIR_TASKS
from tests.evaluation.helpers import KITCHEN, numbered_vocabulary, random_scores

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "official_metrics.json").read_text())
OUR_NAME = {"verb": "verb", "noun": "noun", "action": "product"}


def read(path, column=None):
    with path.open() as file:
        return [row[column] if column else row for row in csv.DictReader(file)]


def reference_scores(rows, verbs, nouns, **fields):
    """The logits that the official scorers were given."""
    random = np.random.RandomState(0)
    logits = {"action": np.zeros((len(rows), 1))}
    for task, classes in (("verb", verbs), ("noun", nouns)):
        logits[task] = random.standard_normal((len(rows), classes)).astype(np.float32)
        logits[task][range(len(rows)), [int(row[f"{task}_class"]) for row in rows]] += 2.5
    return random_scores(
        len(rows),
        numbered_vocabulary(verbs, nouns, [(0, 0)]),
        logits=logits,
        labels=tuple((f"v{row['verb_class']}", f"n{row['noun_class']}") for row in rows),
        participants=tuple(row["participant_id"] for row in rows),
        **fields,
    )


def test_epic100_metrics_equal_the_official_scorers(shared_data):
    folder = shared_data / "epic100"
    unseen = read(folder / "EPIC_100_unseen_participant_ids_validation.csv", "participant_id")
    official = {
        f"tail_{t}s": list(map(int, read(folder / f"EPIC_100_tail_{t}s.csv", t))) for t in PAIR_TASKS[:2]
    }
    official["unseen_participants"] = {"validation": unseen, "test": ["P01"]}
    rows = read(folder / "EPIC_100_validation.csv")
    metrics = compute_metrics(reference_scores(rows, 97, 300, split="validation", official=official))
    expected = REFERENCE["epic100_validation"]
    for task, name in OUR_NAME.items():
        ours = [metrics[f"{name}_{figure}"] for figure in ("top1", "top5", "tail_top1", "unseen_top1")]
        theirs = expected["all"][task] + expected["tail"][task] + expected["unseen"][task]
        assert ours == pytest.approx(theirs, abs=1e-3)


def test_epic55_metrics_equal_the_official_scorers(shared_data):
    folder = shared_data / "epic55"
    official = {
        f"many_shot_{t}s": list(
            map(ast.literal_eval, read(folder / f"EPIC_many_shot_{t}s.csv", f"{t}_class"))
        )
        for t in PAIR_TASKS
    }
    rows = [row for row in read(folder / "EPIC_train_action_labels.csv") if row["participant_id"] >= "P26"]
    metrics = compute_metrics(reference_scores(rows, 125, 352, official=official))
    expected = REFERENCE["epic55_validation"]
    for task, name in OUR_NAME.items():
        ours = [metrics[f"{name}_{figure}"] for figure in ("top1", "top5", "precision", "recall")]
        theirs = [*expected["accuracy"][task], expected["precision"][task], expected["recall"][task]]
        assert ours == pytest.approx(theirs, abs=1e-3)


def guessing(guesses, labels):
    """Scores that are sure of each (verb, noun, action) index in `guesses`."""
    columns = zip(PAIR_TASKS, np.array(guesses).T, strict=True)
    logits = {task: np.eye(len(KITCHEN.names(task)))[column] for task, column in columns}
    return random_scores(len(labels), logits=logits, labels=tuple(labels))


def test_mean_class_weighs_classes_and_top1_weighs_clips():
    metrics = compute_metrics(guessing([(0, 0, 0)] * 4, [("take", "crème")] * 3 + [("<b>", "pan")]))
    for task in (*PAIR_TASKS, "product"):
        assert (metrics[f"{task}_top1"], metrics[f"{task}_mean_class"]) == (75, 50)


def test_a_pair_unseen_in_training_is_wrong_for_the_head_and_open_to_the_product():
    scores = guessing([(0, 0, 0), (1, 0, 2)], [("take", "crème"), ("<b>", "crème")])
    metrics = compute_metrics(scores)
    assert (metrics["action_top1"], metrics["action_top5"], metrics["product_top1"]) == (50, 50, 100)
    assert "no class for: 1." in str(Evaluation(scores))


def test_each_class_that_the_model_lacks_counts_as_a_class_got_wrong():
    labels = [("take", "pan"), ("stir", "pan"), ("peel", "pan"), ("peel", "pan")]
    metrics = compute_metrics(guessing([(0, 1, 1)] * 4, labels))
    assert metrics["verb_top1"] == metrics["verb_top5"] == metrics["product_top5"] == 25
    assert metrics["verb_mean_class"] == metrics["action_mean_class"] == pytest.approx(100 / 3)
    assert metrics["noun_top1"] == 100


def test_unlabelled_clips_enter_no_metric():
    partly = guessing([(0, 0, 0)] * 3, [None, ("take", "crème"), None])
    assert set(compute_metrics(partly).values()) == {100}
    unlabelled = random_scores(3, labels=(None,) * 3)
    assert compute_metrics(unlabelled) == {}
    assert "top-1" not in str(Evaluation(unlabelled))


@pytest.mark.parametrize(("value", "verb_top1"), [(0.0, 50), (np.nan, 0)])
def test_ties_and_nan_earn_nothing_extra(value, verb_top1):
    logits = {task: np.full((4, len(KITCHEN.names(task))), value) for task in PAIR_TASKS}
    assert compute_metrics(random_scores(4, logits=logits))["verb_top1"] == verb_top1


def test_a_report_names_skipped_videos_and_an_incomplete_split():
    scores = random_scores(skipped_videos=("P01_11",), official={"split_sizes": {"test": 13092}})
    text = str(Evaluation(scores))
    assert "P01_11" in text and "13,092" in text


@pytest.mark.parametrize(("verbs", "nouns", "count"), [(30, 40, 100), (3, 200, 100), (2, 2, 5), (9, 9, 5)])
def test_best_pairs_equal_a_search_of_all_pairs(verbs, nouns, count):
    random = np.random.default_rng(0)
    verb_logits, noun_logits = random.standard_normal((7, verbs)), random.standard_normal((7, nouns))
    products = (softmax(verb_logits)[:, :, None] * softmax(noun_logits)[:, None]).reshape(7, -1)
    pairs, scores = best_pairs(verb_logits, noun_logits, count)
    np.testing.assert_array_equal(pairs @ [nouns, 1], np.argsort(-products)[:, :count])
    np.testing.assert_allclose(np.exp(scores), -np.sort(-products)[:, :count])
