"""Sampling, cropping and batching, on clips whose pixels say where they came from."""

import collections
import dataclasses
import functools
import itertools

import numpy as np
import pytest

from egoaco_jax.data.pipeline import AugmentedFrames, TrainingBatches, evaluation_batch, prefetched
from egoaco_jax.data.views import ViewSettings, evaluation_views, sample_indices


@dataclasses.dataclass
class Ramp:
    """Red is the frame's index, green the row and blue the column. Everything moves right and down."""

    num_frames: int = 200
    height: int = 128
    width: int = 200
    id: str = "ramp"

    def frames(self, indices):
        grid = np.meshgrid(indices, range(self.height), range(self.width), indexing="ij")
        return np.stack(grid, -1).astype(np.uint8)

    def iter_frames(self, indices):
        return iter(self.frames(indices))

    def flow(self, indices, stack):
        return np.full((len(indices), self.height, self.width, stack, 2), (200, 150), np.uint8).reshape(
            len(indices), self.height, self.width, -1
        )


SETTINGS = ViewSettings(frames=4, size=112)


def test_each_frame_comes_from_its_own_segment():
    rng = np.random.default_rng(0)
    for length, frames in rng.integers(1, 60, (300, 2)):
        indices = sample_indices(length, frames, rng.random(frames))
        assert (np.diff(indices) >= 0).all() and indices[0] >= 0 and indices[-1] < length
        assert (indices + 1 > np.arange(frames) * length / frames).all()
        assert (indices < np.arange(1, frames + 1) * length / frames).all()


def test_the_two_test_views_are_the_middle_and_first_frames_cropped_at_the_centre():
    views = evaluation_views(Ramp(), SETTINGS)["rgb"]
    assert views[:, :, 0, 0, 0].tolist() == [[25, 75, 125, 175], [0, 50, 100, 150]]
    np.testing.assert_array_equal(views[1, 0], Ramp().frames([0])[0, 8:120, 44:156])


def test_snippets_surround_each_frame_and_stay_inside_the_clip():
    views = evaluation_views(Ramp(num_frames=4), dataclasses.replace(SETTINGS, frames=2, snippet=3))["rgb"]
    assert views[:, :, 0, 0, 0].tolist() == [[0, 1, 2, 2, 3, 3], [0, 0, 1, 1, 2, 3]]


def test_ten_crops_are_the_corners_and_the_centre_both_ways():
    views = evaluation_views(Ramp(), dataclasses.replace(SETTINGS, test_offsets=(0.5,), ten_crop=True))["rgb"]
    assert views[:5, 0, 0, 0, 1:].tolist() == [[8, 44], [0, 0], [0, 88], [16, 0], [16, 88]]
    np.testing.assert_array_equal(views[5:], views[:5, :, :, ::-1])


def test_shrinking_averages_fine_detail_and_does_not_alias():
    class Stripes(Ramp):
        def frames(self, indices):
            return (super().frames(indices)[..., [2, 2, 2]] % 2) * np.uint8(200)

    views = evaluation_views(Stripes(height=256, width=256), dataclasses.replace(SETTINGS, size=50))["rgb"]
    assert (views == 100).all()


def test_a_training_clip_has_one_crop_and_one_flip_that_negates_u():
    settings = dataclasses.replace(SETTINGS, streams=("rgb", "flow"), flow_stack=2)
    views = AugmentedFrames([Ramp()], settings, seed=0)([0] * 200, range(200))
    seen = set()
    for rgb, flow in zip(views["rgb"], views["flow"], strict=True):
        assert (rgb[..., 1:] == rgb[0, ..., 1:]).all()
        rows, columns = rgb[0, :, 0, 1].astype(int), rgb[0, 0, :, 2].astype(int)
        flipped = columns[0] > columns[-1]
        assert (flow == ((55, 150) if flipped else (200, 150)) * 2).all()
        side, top, left = rows[-1] - rows[0] + 1, rows[0], columns.min()
        assert (top, left) in {(0, 0), (0, 200 - side), (128 - side, 0), (128 - side, 200 - side)} | {
            ((128 - side) // 2, (200 - side) // 2)
        }
        seen.add((side, flipped))
    assert seen == {(side, flipped) for side in (128, 112, 96, 84) for flipped in (False, True)}
    assert len(np.unique(views["rgb"][:, 0, 0, 0, 0])) > 40  # of the first segment's 50 frames


def test_jitter_among_test_frames_mixes_them_segment_by_segment():
    settings = dataclasses.replace(SETTINGS, jitter_among_test_frames=True)
    frames = AugmentedFrames([Ramp()], settings, seed=0)
    drawn = {frames.view(0, draw).indices for draw in range(200)}
    assert drawn == set(itertools.product((0, 25), (50, 75), (100, 125), (150, 175)))


def test_views_repeat_with_their_period():
    frames = AugmentedFrames([Ramp()], SETTINGS, seed=0, period=3)
    assert [frames.view(0, draw) == frames.view(0, 1) for draw in range(5)] == [
        False,
        True,
        False,
        False,
        True,
    ]


def batches(seed=0):
    clips = [Ramp(height=20, width=30), Ramp(height=30, width=20)] * 5  # landscape beside portrait
    labels = np.repeat(np.arange(10)[:, None], 3, axis=1)
    return TrainingBatches(AugmentedFrames(clips, ViewSettings(2, 16), seed), labels, seed, batch_size=4)


def test_every_epoch_has_every_clip_once_in_a_new_order():
    stream = [clip for step in range(5) for clip in batches()(step, range(4))["labels"][:, 0]]
    assert (
        collections.Counter(stream[:10]) == collections.Counter(stream[10:]) == collections.Counter(range(10))
    )
    assert stream[:10] != stream[10:]


@pytest.mark.parametrize("steps", [range(1), range(1, 2), range(2, 9), range(5, 5)])
def test_the_draws_of_some_steps_are_those_that_their_batches_ask_for(steps):
    asked = []
    loader = TrainingBatches(lambda *given: asked.extend(zip(*given, strict=True)), np.zeros(10), 0, 4)
    for step in steps:
        loader(step, range(4))
    assert sorted(asked) == [(clip, draw) for clip, draws in enumerate(loader.draws(steps)) for draw in draws]


def test_a_batch_depends_on_the_seed_and_step_and_not_on_who_loads_it():
    whole = batches()(7, range(4))["inputs"]["rgb"]
    halves = [batches()(7, rows)["inputs"]["rgb"] for rows in (range(2), range(2, 4))]
    np.testing.assert_array_equal(np.concatenate(halves), whole)
    assert not np.array_equal(batches(seed=1)(7, range(4))["inputs"]["rgb"], whole)
    with prefetched(functools.partial(batches(), rows=range(4)), range(5, 9)) as loaded:
        np.testing.assert_array_equal(list(loaded)[2]["inputs"]["rgb"], whole)


@pytest.mark.parametrize(("rows", "black"), [(range(2), [False, True]), (range(2, 4), [True, True])])
def test_a_last_batch_is_padded_with_black_and_not_with_another_clip(rows, black):
    views = evaluation_batch([Ramp()] * 5, SETTINGS, 4, rows, index=1)["rgb"]
    assert [not clip.any() for clip in views] == black


@pytest.mark.parametrize(("height", "width"), [(128, 228), (228, 128), (90, 250)])
def test_a_whole_frame_view_reaches_every_edge(height, width):
    settings = dataclasses.replace(SETTINGS, whole_frame=True, test_scale=1.0)
    view = evaluation_views(Ramp(height=height, width=width), settings)["rgb"][0, 0]
    centres = (np.arange(112) + 0.5) / 112
    np.testing.assert_allclose(view[:, 0, 1], centres * height - 0.5, atol=1)
    np.testing.assert_allclose(view[0, :, 2], centres * width - 0.5, atol=1)
