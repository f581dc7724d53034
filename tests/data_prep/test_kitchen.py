"""The synthetic kitchen's own properties. `make demo` is the run that learns it."""

import collections

import numpy as np
import pytest

from egoaco_jax import open_dataset
from egoaco_jax.data_prep import kitchen
from tests.data_prep.folders import everything


def test_every_action_is_equally_common_and_held_out_clips_are_new():
    train, test = (list(kitchen.scenes(split, 32)) for split in ("train", "test"))
    assert set(collections.Counter((scene.verb, scene.noun) for scene in train).values()) == {2}
    assert not {scene.frames.tobytes() for scene in train} & {scene.frames.tobytes() for scene in test}


def test_verbs_come_in_pairs_that_differ_only_in_the_order_of_their_frames():
    for forwards, backwards in (("take", "put"), ("open", "close")):
        one, other = (kitchen._scene(verb, "pot", np.random.default_rng(0)) for verb in (forwards, backwards))
        np.testing.assert_array_equal(one.frames, other.frames[::-1])
        assert not np.array_equal(one.frames, other.frames)


def test_the_noun_is_one_of_three_things_and_lies_where_the_scene_says():
    colours = {noun: colour for noun, (colour, _) in kitchen._NOUNS.items()}
    for scene in kitchen.scenes("test", 8):
        frame, (x, y, _) = scene.frames[5].astype(int), scene.active[5]
        assert np.abs(frame[round(y) + 3, round(x)] - colours[scene.noun]).max() < 5
        assert sum((np.abs(frame - colour).max(-1) < 5).sum() > 50 for colour in colours.values()) == 3


@pytest.mark.slow
def test_another_number_of_clips_replaces_the_dataset_under_its_reader(tmp_path):
    reader = open_dataset(kitchen.prepared(tmp_path, 17))
    expected = everything(reader)
    assert len(open_dataset(kitchen.prepared(tmp_path, 2))["train"]) == 2
    assert everything(reader) == expected
