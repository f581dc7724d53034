"""The report's advice on what to label next."""

import dataclasses
from collections import Counter

import numpy as np

from egoaco_jax.reports.explaining import _training_labels
from egoaco_jax.reports.page import render_report
from egoaco_jax.reports.to_label import confused_pairs, scarce_classes
from egoaco_jax.vocabulary import Vocabulary
from tests.evaluation.helpers import random_scores
from tests.inference.conftest import dataset, video  # noqa: F401
from tests.inference.helpers import describe
from tests.reports.test_outputs import Page, explanation

GUESSES = {
    "saw": Counter(saw=2, sand=1, file=1),
    "sand": Counter(saw=3, file=2),
    "glue": Counter(saw=1),
}


def test_scarce_classes_include_those_that_training_or_the_split_lacks():
    classes, trained = ("file", "sand", "saw", "wax"), {"file": 4, "sand": 5, "saw": 4}
    assert scarce_classes(classes, trained, GUESSES) == [
        ("glue", 0, 1, 0),
        ("wax", 0, 0, 0),
        ("saw", 4, 4, 2),
        ("file", 4, 0, 0),
    ]
    assert scarce_classes(classes, None, GUESSES) == [("glue", 0, 1, 0)]


def test_a_pair_is_listed_once_with_both_directions():
    assert confused_pairs(GUESSES) == [
        ("sand", "saw", 3, 1),
        ("sand", "file", 2, 0),
        ("glue", "saw", 1, 0),
        ("saw", "file", 1, 0),
    ]
    assert confused_pairs({"a": Counter(b=1), "b": Counter(a=1)}) == [("a", "b", 1, 1)]


def test_the_page_counts_by_the_models_spelling_and_keeps_names_as_text():
    labels, logits = (("SAW",), ("saw",), ("<i>new",)), {"action": np.eye(2)[[1, 0, 0]]}
    scores = dataclasses.replace(
        random_scores(3), vocabulary=Vocabulary(labels=("sand", "saw")), logits=logits, labels=labels
    )

    def words(trained_on):
        page = Page(render_report(scores, "", lambda _: explanation((), 1), 1, trained_on))
        return " ".join(" ".join(page.texts).split())

    known, unknown = words([("sand",)] * 5 + [("Saw",)] * 2), words(None)
    assert "named right <i>new none 1 0 saw 2 2 1 Most" in known and "saw sand 1 0 2 and 5" in known
    assert "named right <i>new none 1 0 Most" in unknown and "was not found" in unknown


def test_training_is_counted_only_in_the_data_that_the_model_learned_from(dataset):  # noqa: F811
    own = describe(dataset=dataset)
    assert _training_labels(own, dataset) == [("take", "crème")]
    own.config.data.dir = ""  # as in an export
    assert _training_labels(own, dataset) == [("take", "crème")]
    assert _training_labels(dataclasses.replace(own, dataset_fingerprint="0" * 24), dataset) is None
    assert _training_labels(describe(), dataset) is None
