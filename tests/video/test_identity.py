"""Footage is known by its pictures."""

import hashlib
import shutil

import av
import numpy as np
import pytest

from egoaco_jax.video import identity as module
from egoaco_jax.video.bitstream import Bitstream
from egoaco_jax.video.identity import identity
from egoaco_jax.video.probe import probe
from tests.clocks import clock, copy_packets, write_video
from tests.data_prep.miniatures import NTSC

CODECS = {
    "libx264": ({"x264-params": "keyint=25:open-gop=1:bframes=3"}, ("mp4", "mov", "mkv", "ts")),
    "libx265": ({"x265-params": "keyint=25:log-level=none:pools=none"}, ("mp4", "mkv", "ts")),
    "libvpx-vp9": ({"g": "25", "deadline": "realtime", "cpu-used": "8"}, ("webm", "mp4")),
}


def identify(path):
    return identity(probe(path))


@pytest.fixture(params=["whole", "sampled"])
def length(request, monkeypatch):
    if request.param == "sampled":
        monkeypatch.setattr(module, "_OPENING", (1 << 20, 10))


@pytest.mark.parametrize("codec", CODECS)
def test_a_copy_is_the_same_in_any_container(tmp_path, length, codec):
    options, containers = CODECS[codec]
    original = write_video(tmp_path / "a.mp4", 5, 30 * NTSC, codec=codec, options=options)
    copies = [copy_packets(original, tmp_path / f"b.{suffix}", title="Lunch") for suffix in containers]
    copies.append(shutil.copy(original, tmp_path / "c.bin"))
    assert {identify(copy) for copy in copies} == {identify(original)}


@pytest.mark.parametrize("name", ["a.mov", "a.avi"])
def test_videos_of_one_size_that_differ_only_in_the_middle_are_told_apart(tmp_path, length, name):
    def write(shift):
        def draw(time):
            return clock(time + shift) if 4 < time < 5 else np.zeros_like(clock(0))

        return write_video(tmp_path / str(shift) / name, 10, 10, draw, "rawvideo", pix_fmt="rgb24")

    one, other = write(0), write(1)
    assert one.stat().st_size == other.stat().st_size and identify(one) != identify(other)


def test_the_digest_is_that_of_the_stored_pictures(tmp_path):
    path = write_video(tmp_path / "a.avi", 1, codec="mpeg4")
    with av.open(str(path)) as container:
        pictures = b"".join(map(bytes, container.demux()))
    assert identify(path) == hashlib.sha256(pictures).hexdigest()[:16]


def test_digests_never_change(faults, monkeypatch):
    """Exported models hold them."""
    assert identify(faults / "videos/v0.mp4") == "b545eb82dfe55f57"
    monkeypatch.setattr(module, "_OPENING", (1 << 20, 10))
    assert identify(faults / "videos/long.mp4") == "75f83abe3dfc1ff6"


def test_a_long_video_is_not_read_whole(tmp_path, monkeypatch):
    path = write_video(tmp_path / "a.mp4", 600, 2, options={"preset": "ultrafast", "g": "4"})
    monkeypatch.setattr(module, "_OPENING", (1 << 20, 10))
    monkeypatch.setattr(module, "_WINDOW", (1 << 20, 3))
    read, picture = [], Bitstream.picture
    monkeypatch.setattr(Bitstream, "picture", lambda *args: read.append(1) or picture(*args))
    identify(path)
    assert 10 + 16 * 3 <= len(read) <= 10 + 32 * 3
