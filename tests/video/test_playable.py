"""Copies for browsers keep the original's times, in picture and sound."""

import shutil
import subprocess

import av
import numpy as np
import pytest

from egoaco_jax.video.container import VideoError
from egoaco_jax.video.playable import needs_copy, write_copy
from egoaco_jax.video.probe import probe
from tests.clocks import read_clocks, write_video


def test_a_copy_is_playable_and_shows_each_frame_at_its_time(tmp_path):
    info = probe(write_video(tmp_path / "old.avi", 1, 12, codec="mpeg4"))
    write_copy(info, copy := tmp_path / "copy.mp4")
    assert needs_copy(info) and not needs_copy(probe(copy))
    with av.open(str(copy)) as file:
        times, images = zip(*((x.time, x.to_ndarray(format="rgb24")) for x in file.decode()), strict=True)
    assert len(times) == 12 and read_clocks(images) == pytest.approx(times, abs=1e-3)


def test_a_damaged_video_leaves_no_copy(tmp_path):
    info = probe(write_video(tmp_path / "a.mkv", 1, 10))
    info.path.write_bytes(b"gone")
    with pytest.raises(VideoError, match=r"a\.mkv is damaged"):
        write_copy(info, tmp_path / "copy.mp4")
    assert list(tmp_path.iterdir()) == [info.path]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
def test_sound_that_starts_late_keeps_its_time(tmp_path):
    pictures, both = write_video(tmp_path / "a.mp4", 3, 10), tmp_path / "both.mkv"
    tone = ["-itsoffset", "1.5", "-f", "lavfi", "-i", "sine=duration=1:sample_rate=22050"]
    subprocess.run(["ffmpeg", "-i", pictures, *tone, "-c:v", "copy", "-c:a", "pcm_s16le", both], check=True)
    write_copy(probe(both), tmp_path / "copy.mp4")
    with av.open(str(tmp_path / "copy.mp4")) as file:
        loud = [frame.time for frame in file.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.03]
    assert (loud[0], loud[-1]) == pytest.approx((1.5, 2.5), abs=0.06)
