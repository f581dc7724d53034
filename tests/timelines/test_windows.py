import itertools
import json

import numpy as np
import pytest

from egoaco_jax import UserError, open_dataset
from egoaco_jax.data.views import evaluation_views
from egoaco_jax.inference.model import Model
from egoaco_jax.models import Prediction
from egoaco_jax.timelines.segments import Joiner, Moment
from egoaco_jax.timelines.windows import SlidingWindow, Windows
from egoaco_jax.video.clip import VideoClip
from egoaco_jax.vocabulary import Vocabulary
from tests.clocks import prepare
from tests.inference.helpers import describe, random_weights


@pytest.mark.parametrize(("family", "hop"), [("egoaco", 3), ("hf_tsn", 1), ("tsn", 4)])
@pytest.mark.slow
def test_shared_work_gives_each_window_the_logits_that_it_has_alone(family, hop, video):
    description = describe(f"model.family={family}")
    model = Model(description, random_weights(description))
    windows = Windows(total=4, steps=4, hop=hop)
    step = 0.2  # seconds
    clip = VideoClip(video, description.frames, 1, 1 + step * windows.points)
    shared = list(SlidingWindow(description, model.module, model.variables).predictions(clip, windows))
    assert len(shared) == 4
    for index, prediction in enumerate(shared):
        start = 1 + step * hop * index
        views = evaluation_views(
            VideoClip(video, description.frames, start, start + 4 * step), description.views
        )
        np.testing.assert_allclose(prediction.action, model.logits(views["rgb"][:1]).action, atol=1e-5)


def test_each_frame_is_read_once_however_much_the_windows_overlap(model, video, monkeypatch):
    asked, frames = [], VideoClip.iter_frames
    monkeypatch.setattr(
        VideoClip, "iter_frames", lambda clip, indices: asked.extend(indices) or frames(clip, indices)
    )
    list(model.timeline(video, window=1, stride=0.25))
    assert asked == sorted(set(asked)) and len(asked) == 24


@pytest.mark.parametrize("seconds", [0.1, 1.99, 2, 2.3, 7.77, 3600])
@pytest.mark.parametrize("stride", [0.001, 0.5, 2])
def test_windows_name_every_moment_once(seconds, stride):
    windows = Windows.over(seconds, 20, 2, stride)
    borders = [windows.border(index) for index in range(windows.total + 1)]
    assert (borders[0], borders[-1]) == (0, 1) and all(np.diff(borders) > 0)
    assert seconds < 2 or abs(seconds * 20 / windows.points - 2) <= max(stride, 0.1) / 2


@pytest.fixture
def scripted(monkeypatch):
    """Nine windows of 2 s over the 6 s video: sure of action 2, then unsure of 0, then sure of 3."""
    logits = np.eye(4)[[2, 2, 2, 0, 0, 3, 3, 3, 3]] * np.array([9, 9, 9, 0.1, 0.1, 9, 9, 9, 9])[:, None]
    monkeypatch.setattr(
        SlidingWindow, "predictions", lambda *_: (Prediction(x, x, x) for x in logits[:, None])
    )


def test_neighbours_merge_and_the_threshold_leaves_gaps(model, video, scripted):
    segments = list(model.timeline(video, window=2))
    assert [each.action for each in segments] == ["<b> pan", "take crème", "=1+1 crème"]
    assert [(each.start, each.stop) for each in segments] == list(itertools.pairwise([0, 2.25, 3.25, 6]))
    assert list(model.timeline(video, window=2, threshold=0.5)) == segments[::2]


def test_the_csv_goes_back_through_prepare_with_its_names(egoaco, run, video, scripted, tmp_path):
    command = "predict", run, video, "--timeline", "--window", 2
    egoaco(*command, "--out", tmp_path / "found.csv")
    prepare("csv", tmp_path / "found.csv", tmp_path / "dataset", "--videos", video.parent)
    clips = [
        (clip.start, clip.stop, clip.verb, clip.noun) for clip in open_dataset(tmp_path / "dataset")["train"]
    ]
    assert clips == [(0, 2.25, "<b>", "pan"), (2.25, 3.25, "take", "crème"), (3.25, 6, "=1+1", "crème")]
    assert [tuple(each.values())[1:5] for each in json.loads(egoaco(*command, "--json"))] == clips


def test_times_count_from_the_videos_start_not_the_ranges(model, video):
    segments = list(model.timeline(video, start=2, stop=5))
    assert (segments[0].start, segments[-1].stop) == (2, 5)


@pytest.mark.parametrize("option", [{"window": 0}, {"window": np.nan}, {"stride": 99}, {"threshold": 50}])
def test_impossible_settings_are_named(model, video, option):
    with pytest.raises(UserError, match=f"--{next(iter(option))}"):
        model.timeline(video, **option)


def test_neighbours_merge_unless_a_gap_or_another_action_parts_them():
    pieces = [(0, 3, 0, 0.2), (3, 4, 0, 0.6), (5, 6, 0, 0.5), (6, 7, 1, 0.5)]
    moments = [Moment(*times, action, (None, None), np.array([p, 1 - p])) for *times, action, p in pieces]
    joiner = Joiner(Vocabulary(labels=("a", "b")))
    found = [segment for moment in (*moments, None) for segment in joiner.add(moment)]
    assert [(each.start, each.stop, each.action) for each in found] == [(0, 4, "a"), (5, 6, "a"), (6, 7, "b")]
    assert [each.confidence for each in found] == pytest.approx([0.3, 0.5, 0.5])
    assert found[0].alternatives == ((None, None, "b", pytest.approx(0.7)),)
    assert joiner.add(None) == []
