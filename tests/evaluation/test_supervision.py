"""The level of training data that scores declare, by EPIC-KITCHENS-100's definitions."""

import types

import pytest

from egoaco_jax.config import load_config
from egoaco_jax.description import Description
from egoaco_jax.evaluation.provenance import provenance
from tests.evaluation.helpers import KITCHEN


@pytest.mark.parametrize(
    ("split", "clips", "sizes", "level"),
    [
        ("train", 100, {"train": 100}, 3),
        ("train", 99, {"train": 100}, None),
        ("train", 26, {"train": 100}, None),
        ("train", 25, {"train": 100}, 2),
        ("train", 0, {"train": 100}, None),  # An export of version 0.1 does not say how many.
        ("train_and_validation", 120, {"train": 100, "train_and_validation": 120}, 4),
        ("train_and_validation", 20, {"train": 100, "train_and_validation": 120}, None),
        ("validation", 20, {"validation": 20}, None),
        ("train", 67_217, {"test": 13_092}, 3),
        ("train_and_validation", 67_217 + 9_668, {"test": 13_092}, 4),
    ],
)
def test_a_part_of_a_split_is_not_declared_as_the_whole(split, clips, sizes, level):
    config = load_config("tiny", [f"data.train_split={split}"])
    description = Description(config, KITCHEN, dataset_fingerprint="its own", training_clips=clips)
    dataset = types.SimpleNamespace(fingerprint="another", classes={}, official={"split_sizes": sizes})
    assert provenance(description, dataset, "test")["supervision"].get("sls_td") == level
