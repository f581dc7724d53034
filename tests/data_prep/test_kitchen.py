"""The synthetic kitchen's own properties. `make demo` is the run that learns it."""

import collections
import csv

import av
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


def test_the_table_times_each_action_and_the_hand_is_away_between_them(tmp_path, monkeypatch):
    monkeypatch.setattr(kitchen, "TEST_CLIPS", 0)
    rows = list(csv.DictReader(kitchen.render(tmp_path, 8).read_text().splitlines()))
    with av.open(tmp_path / "train0.mp4") as container:
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])
    spans = [slice(*(round(float(row[end]) * kitchen.FPS) for end in ("start", "stop"))) for row in rows]
    idle = np.ones(len(frames), bool)
    for span, scene in zip(spans, kitchen.scenes("train", 8), strict=True):
        assert np.abs(frames[span].astype(np.int16) - scene.frames).mean() < 4
        idle[span] = False
    has_hand = (np.abs(frames.astype(np.int16) - kitchen._SKIN).max(-1) < 15).sum((1, 2)) > 40
    assert has_hand[~idle].all() and has_hand[idle].mean() < 0.2 and 0.1 < idle.mean() < 0.4
    assert len({span.stop - span.start for span in spans}) > 3


@pytest.mark.slow
def test_another_number_of_clips_replaces_the_dataset_under_its_reader(tmp_path):
    reader = open_dataset(kitchen.prepared(tmp_path, 17))
    expected = everything(reader)
    assert len(open_dataset(kitchen.prepared(tmp_path, 2))["train"]) == 2
    assert everything(reader) == expected
