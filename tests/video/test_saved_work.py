"""What reading a video leaves out changes no pixel."""

import numpy as np
import pytest

from egoaco_jax.video import probe
from egoaco_jax.video.clip import VideoClip
from egoaco_jax.video.decoder import Decoder
from egoaco_jax.video.frames import FrameSettings, decoding_buffer
from tests.clocks import HEIGHT, read_clocks, write_video

SMALL = FrameSettings(short_side=HEIGHT, fps=25)
PYRAMID = {"x264-params": "keyint=40:bframes=3:b-adapt=0:scenecut=0"}


def test_frames_that_nobody_needs_are_not_decoded(tmp_path, monkeypatch):
    decoded, decode = [], Decoder._decode

    def counting(decoder, after_seek):
        for timed in decode(decoder, after_seek):
            decoded.append(round(timed.time * 25))
            yield timed

    monkeypatch.setattr(Decoder, "_decode", counting)
    clip = VideoClip(write_video(tmp_path / "a.mp4", rate=25, options=PYRAMID), SMALL)
    wanted = [3, 10, 17, 24, 31]
    np.testing.assert_allclose(read_clocks(clip.frames(wanted)) * 25, wanted)
    # In this pyramid, only the even frames are referred to.
    assert [index for index in decoded if index <= 31] == sorted({*wanted, *range(0, 31, 2)})


@pytest.mark.parametrize("gaps", [[0.04], [0.02, 0.04, 0.04, 0.08, 0.2]], ids=["steady", "variable"])
def test_any_choice_of_frames_shows_what_a_player_does(tmp_path, gaps):
    rng = np.random.default_rng(0)
    times = np.cumsum([0, *rng.choice(gaps, 70)]).round(2)
    path = write_video(tmp_path / "a.mp4", rate=25, times=times.tolist(), options=PYRAMID)
    reused = VideoClip(path, SMALL)
    for count in range(2, 14):
        for clip in (VideoClip(path, SMALL), reused):
            indices = rng.integers(clip.num_frames, size=count)
            shown = times[np.searchsorted(times, indices / 25 + 1e-6) - 1]
            np.testing.assert_allclose(read_clocks(clip.frames(indices)), shown)


def test_a_file_is_probed_again_only_when_it_has_changed(tmp_path, monkeypatch):
    probed, measure = [], probe.probe
    monkeypatch.setattr(probe, "probe", lambda path: probed.append(path) or measure(path))
    for seconds in (1, 2):
        path = write_video(tmp_path / "a.mp4", seconds, rate=25)
        assert [VideoClip(path, SMALL).num_frames for _ in range(2)] == [25 * seconds] * 2
    assert len(probed) == 2


def test_no_row_of_a_decoding_buffer_is_aligned():
    assert all(row.ctypes.data % 16 for row in decoding_buffer(8, 454, 4))
