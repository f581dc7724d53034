"""Which two frames a field of EPIC-KITCHENS-55's flow compares."""

import dataclasses

import cv2
import numpy as np
import pytest

from egoaco_jax.data_prep import preparation
from egoaco_jax.video.clip import VideoClip
from egoaco_jax.video.timing import Timing
from tests.clocks import texture
from tests.data_prep.miniatures import epic_tree
from tests.data_prep.test_official import VIDEOS, prepare_epic

COMPUTED = ("--compute-flow", "--short-side", 64)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """Pictures that jump once, from tick 14 to tick 15 of the older video."""
    folder = tmp_path_factory.mktemp("tree")
    return epic_tree(folder, VIDEOS, seconds=0.5, draw=lambda t: np.roll(texture(), int(t > 0.24), 1))


def prepared(folder, tree, *flags, videos=VIDEOS[:1]):
    return prepare_epic(folder, "--videos", tree, *flags, segments=[(video, 0, 0.5) for video in videos])


def moving_frames(clip):
    u = np.median(clip.flow(range(clip.num_frames), 1)[..., 0], axis=(1, 2)) - 127.5
    return np.flatnonzero(np.abs(u) > 5).tolist()


def test_our_pairs_are_those_that_the_official_flow_carries_onto_each_other(tmp_path, tree, shared_data):
    """These RGB frames are every second tick: each field of the half-rate flow moves on by one of them."""
    settings = prepared(tmp_path, tree, *COMPUTED).settings

    def read(part, index):
        file = shared_data / "epic_frames/P01_01" / part / f"frame_{index + 1:010d}.jpg"
        return cv2.imread(str(file), cv2.IMREAD_GRAYSCALE).astype(np.float32)

    lit = np.s_[8:90, 8:220]  # The rest of the room is dark.
    frames, (y, x) = [read("", index) for index in range(20)], np.mgrid[lit].astype(np.float32)
    found = {}
    for field in range(3, 10):  # The publishers' program begins with three irregular pairs.
        u, v = ((read(part, field)[lit] - 127.5) * settings.flow_bound / 127.5 for part in "uv")
        carried = [cv2.remap(frame, x + u, y + v, cv2.INTER_CUBIC).ravel() for frame in frames]
        likeness = np.corrcoef([frame[lit].ravel() for frame in frames], carried)[:20, 20:]
        first, last = Timing(60, range(40)).field_ticks(field, settings)
        found[field] = likeness[first // 2, last // 2] - np.triu(likeness, 1).max()
    assert min(found.values()) > -0.002, found


def test_datasets_and_models_compute_the_same_span(tmp_path, tree):
    dataset = prepared(tmp_path, tree, *COMPUTED)
    # Fields 7, 8 and 9 compare ticks 10 and 16, 12 and 18, and 14 and 20.
    assert moving_frames(dataset["train"][0]) == [14, 15, 16, 17, 18, 19]
    video = next(tree.rglob("P01_01.MP4"))
    assert moving_frames(VideoClip(video, dataset.settings)) == [14, 15, 16, 17, 18, 19]
    released = dataclasses.replace(dataset.settings, flow_gap=3, flow_lead=0)
    assert moving_frames(VideoClip(video, released)) == [12, 13, 14, 15]


@pytest.mark.parametrize("videos", [VIDEOS[:1], VIDEOS], ids=["older", "both"])
def test_a_folder_keeps_its_shorter_flow_until_it_is_overwritten(tmp_path, tree, monkeypatch, capsys, videos):
    with monkeypatch.context() as released:
        released.setattr(preparation, "with_official_span", lambda annotations, *_: annotations)
        before = prepared(tmp_path, tree, *COMPUTED, videos=videos).fingerprint
    assert prepared(tmp_path, tree, *COMPUTED, videos=videos).fingerprint == before
    assert "keeps its gap of 3 frames" in capsys.readouterr().err
    for flags in (["--overwrite"], []):
        clip = prepared(tmp_path, tree, *COMPUTED, *flags, videos=videos)["train"][0]
        assert moving_frames(clip) == [14, 15, 16, 17, 18, 19]
