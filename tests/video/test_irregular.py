"""Videos whose clock jumps, whose picture turns, or that have a bad frame."""

import re
import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from egoaco_jax import UserError, open_dataset
from egoaco_jax.data_prep.footage import Footage
from egoaco_jax.data_prep.segments import Media
from egoaco_jax.video import shapes
from egoaco_jax.video.clip import VideoClip
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.stored import StoredVideo
from tests.clocks import HEIGHT, clock, copy_packets, prepare, prepare_rows, read_clocks, texture, write_video

SMALL = FrameSettings(short_side=HEIGHT)
RATE = 25
B_FRAMES = {"x264-params": "keyint=12:bframes=2:b-adapt=0:scenecut=0"}
MPEG2 = {"codec": "mpeg2video", "options": {"bf": "2"}}
STREAMS = {"a.ts": {"options": B_FRAMES}, "a.m2ts": {}, "mpeg2.ts": MPEG2, "a.mpg": MPEG2, "a.vob": MPEG2}


def numbers(frames):
    """The shared faults' frames show their number as ten upright bars."""
    rows = frames[:, frames.shape[1] // 4, :, 0]
    bits = rows[:, ((np.arange(10) + 0.5) * rows.shape[1] / 10).astype(int)] > 128
    return (bits @ 2 ** np.arange(10)).tolist()


def shown(frames):
    return np.round(read_clocks(frames) * RATE).astype(int).tolist()


def part(path, first, count, starts_at=0, draw=clock, **options):
    """Frames that show `first` onwards, stamped from `starts_at` seconds."""
    source = write_video(path, count / RATE, RATE, lambda time: draw(time + first / RATE), **options)

    def delay(index, packet):
        packet.pts, packet.dts = (t + int(starts_at / packet.time_base) for t in (packet.pts, packet.dts))
        return packet

    return (
        copy_packets(source, path.with_stem("late"), delay).read_bytes() if starts_at else path.read_bytes()
    )


def assert_seeking_agrees(path, straight):
    clip = VideoClip(path, SMALL)
    for index in [len(straight) - 1, *np.random.default_rng(0).permutation(len(straight))[:30]]:
        np.testing.assert_array_equal(clip.frames([index])[0], straight[index])


def assert_prepared_agrees(path, times=(None, None)):
    row = ",".join([path.name, *("" if time is None else str(time) for time in times), "a,b,train"])
    dataset = prepare_rows(path.parents[1], [row], "--flow")
    stored, direct = dataset["train"][0], StoredVideo(path, dataset.settings, *times)
    np.testing.assert_array_equal(stored.frames(), direct.frames())
    every = range(stored.num_frames)
    np.testing.assert_array_equal(stored.flow(every, 1), direct.flow(every, 1))
    return stored


@pytest.mark.parametrize(
    ("table", "first", "size", "is_reread"),
    [
        ("joined", 240, (96, 160), True),
        ("turned", 453, (154, 96), True),
        ("empty_first_frame", 363, (96, 160), False),
    ],
)
def test_the_shared_faults(faults, tmp_path, table, first, size, is_reread):
    prepare("csv", faults / f"{table}.csv", tmp_path / "d", "--videos", faults / "videos", "--short-side", 96)
    dataset = open_dataset(tmp_path / "d")
    (clip,) = dataset["train"]
    assert numbers(clip.frames()) == list(range(first, first + 30)) and clip.size == size
    path = faults / "videos" / clip.video
    np.testing.assert_array_equal(
        StoredVideo(path, dataset.settings, clip.start, clip.stop).frames(), clip.frames()
    )
    assert bool(Footage(Media(path, dataset.settings)).reading) == is_reread


@pytest.mark.parametrize("name", STREAMS)
def test_joined_recordings_play_one_after_another(tmp_path, name):
    starts = [100, 0, 0, 500, 3]  # Back by more than the demuxer takes for a wrap, back, forward, back.
    path = tmp_path / "videos" / name
    path.parent.mkdir()
    path.write_bytes(
        b"".join(part(tmp_path / name, 30 * i, 30, at, **STREAMS[name]) for i, at in enumerate(starts))
    )
    straight = VideoClip(path, SMALL).frames()
    assert shown(straight) == list(range(150))
    assert_seeking_agrees(path, straight)
    assert shown(assert_prepared_agrees(path, (4.6, 5)).frames()) == list(range(115, 125))


@pytest.mark.parametrize("other", [{}, {"mpegts_pmt_start_pid": "900", "mpegts_service_id": "7"}])
def test_a_joined_recording_that_cannot_be_followed_is_not_left_out_silently(tmp_path, other):
    path = tmp_path / "a.ts"
    path.write_bytes(part(path, 0, 30) + part(path, 30, 30, container={"mpegts_start_pid": "700", **other}))
    assert shown(VideoClip(path, SMALL, 0, 1).frames()) == list(range(25))
    with pytest.raises(UserError, match="another kind of recording"):
        VideoClip(path, SMALL)


@pytest.mark.parametrize("moved", [range(17, 60), range(17, 18)], ids=["jump", "glitch"])
@pytest.mark.parametrize("seconds", [-20, 20])
def test_the_clock_may_jump_between_key_frames(tmp_path, moved, seconds):
    content = bytearray(part(tmp_path / "a.ts", 0, 60, 30, options=B_FRAMES))
    for index, header in enumerate(re.finditer(b"\0\0\1\xe0", bytes(content))):
        # Bits 15 to 29 of each stamp (ITU-T H.222.0, 2.4.3.6), which no muxer would let go back.
        for place in (10, 15)[: (content[header.start() + 7] >> 6) - 1] if index in moved else ():
            (middle,) = struct.unpack_from(">H", content, header.start() + place)
            struct.pack_into(">H", content, header.start() + place, middle + 2 * (seconds * 90_000 >> 15))
    (tmp_path / "a.ts").write_bytes(content)
    straight = VideoClip(tmp_path / "a.ts", SMALL).frames()
    assert shown(straight) == list(range(60))
    assert_seeking_agrees(tmp_path / "a.ts", straight)


def test_the_33_bit_clock_may_wrap(tmp_path):
    path = tmp_path / "wrapped.ts"
    path.write_bytes(part(tmp_path / "a.ts", 0, 100, Fraction(2**33, 90_000) - 2, options=B_FRAMES))
    straight = VideoClip(path, SMALL).frames()
    assert shown(straight) == list(range(100))
    assert_seeking_agrees(path, straight)


@pytest.mark.parametrize("pause", [2, 60])
def test_a_short_step_of_the_clock_is_a_pause_and_a_long_one_a_jump(tmp_path, pause):
    frames = [*range(29), *range(29 + pause * RATE, 60 + pause * RATE)]
    path = write_video(tmp_path / "a.ts", rate=RATE, times=[n / RATE for n in frames], options=B_FRAMES)
    straight = VideoClip(path, FrameSettings(short_side=HEIGHT, fps=RATE)).frames()
    assert shown(straight) == frames[:29] + [28] * (pause * RATE if pause < 10 else 0) + frames[29:]


@pytest.mark.parametrize("harm", ["zeroed", "removed"])
def test_a_hole_in_a_transport_stream_is_no_jump(tmp_path, harm):
    content = part(tmp_path / "a.ts", 0, 36 * RATE)
    third = len(content) // 3 // 188 * 188 + 188 * 7
    (tmp_path / "a.ts").write_bytes(
        content[:third] + bytes(third * (harm == "zeroed")) + content[2 * third :]
    )
    assert shown(VideoClip(tmp_path / "a.ts", SMALL, 30, 30.2).frames()) == list(range(750, 755))
    with pytest.raises(UserError, match=r"a\.ts is damaged"):
        VideoClip(tmp_path / "a.ts", SMALL, 18, 19).frames()


def upright(time):
    return np.ascontiguousarray(np.rot90(clock(time)))


def write_turning(tmp_path, name, between=None, **options):
    """20 landscape frames, 20 of another shape and 20 landscape ones, on a steady clock."""
    between = between or {"draw": upright}
    suffix = ".ts" if options.get("codec", "libx264") in ("libx264", "libx265", "mpeg2video") else ".mkv"
    packets = []
    for first in (0, 20, 40):
        part(tmp_path / f"part{suffix}", first, 20, **options, **(between if first == 20 else {}))
        with av.open(str(tmp_path / f"part{suffix}")) as source:
            packets += [(bytes(p), p.is_keyframe) for p in source.demux() if p.size]

    def replace(index, packet):
        return with_data(packet, *packets[index])

    part(tmp_path / f"whole{suffix}", 0, 60, **options)
    return copy_packets(tmp_path / f"whole{suffix}", tmp_path / "videos" / name, replace)


def with_data(packet, data, is_keyframe):
    changed = av.Packet(data)
    changed.pts, changed.dts, changed.duration = packet.pts, packet.dts, packet.duration
    changed.time_base, changed.is_keyframe = packet.time_base, is_keyframe
    return changed


IN_ORDER = {"options": {"preset": "ultrafast", "g": "10"}}
TURNING = {
    "a.ts": IN_ORDER,
    "a.mkv": IN_ORDER,
    "a.mp4": IN_ORDER,
    "hevc.ts": {"codec": "libx265", "options": {"x265-params": "bframes=0:log-level=none:pools=none"}},
    "mpeg2.ts": {"codec": "mpeg2video"},
    "vp8.webm": {"codec": "libvpx"},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "cpu-used": "8"}},
    "mjpeg.mkv": {"codec": "mjpeg", "pix_fmt": "yuvj420p", "color_range": 2},
}


@pytest.mark.parametrize("name", TURNING)
def test_each_frame_of_a_turning_picture_has_its_own_proportions(tmp_path, monkeypatch, name):
    path = write_turning(tmp_path, name, **TURNING[name])
    frames = list(VideoClip(path, SMALL).iter_frames(range(60)))
    assert [frame.shape[:2] for frame in frames] == [(32, 64)] * 20 + [(64, 32)] * 20 + [(32, 64)] * 20
    lost = (19, 39) if name == "mpeg2.ts" else ()  # FFmpeg's decoder drops the last frame of each size.
    assert shown([np.rot90(f, -1) if len(f) == 64 else f for f in frames]) == [
        n - (n in lost) for n in range(60)
    ]
    for limit in (shapes._READ_WHOLE_BYTES, 0):  # A large file is sampled first.
        monkeypatch.setattr(shapes, "_READ_WHOLE_BYTES", limit)
        footage = Footage(Media(path, SMALL))
        assert [footage.size_of(range(n, n + 1)) for n in range(60)] == [f.shape[:2] for f in frames]
        assert footage.reading


def test_a_clip_across_a_turn_has_bars_beside_its_other_frames(tmp_path):
    clip = assert_prepared_agrees(write_turning(tmp_path, "a.ts", **IN_ORDER), (0, 1))
    turned = clip.frames([22])[0]
    assert clip.size == (32, 64) and not turned[:, :24].any() and not turned[:, 40:].any()
    assert shown([np.rot90(turned[:, 24:40], -1)]) == [22]
    assert (clip.flow([19], 1) == 128).all() and (clip.flow([22], 1)[0, :, :24] == 128).all()


@pytest.mark.parametrize("name", ["a.ts", "mpeg2.ts"])
def test_the_shape_of_pixels_may_change(tmp_path, name):
    path = write_turning(tmp_path, name, {"sample_aspect_ratio": Fraction(2, 3)}, **TURNING[name])
    widths = [frame.shape[1] for frame in VideoClip(path, SMALL).iter_frames(range(60))]
    assert widths == [64] * 20 + [42] * 20 + [64] * 20
    assert assert_prepared_agrees(path, (0.8, 1.6)).size == (32, 42)


def test_another_resolution_of_the_same_shape_is_no_turn(tmp_path):
    path = write_turning(tmp_path, "a.webm", {"draw": lambda time: texture(128, 260)}, codec="libvpx")
    assert {frame.shape for frame in VideoClip(path, SMALL).iter_frames(range(60))} == {(32, 64, 3)}
    assert not Footage(Media(path, SMALL)).reading


def spoil(tmp_path, name, bad, data=bytes(64), **options):
    def change(index, packet):
        return with_data(packet, data, packet.is_keyframe) if index in bad else packet

    return copy_packets(
        write_video(tmp_path / name, rate=RATE, **options), tmp_path / "videos" / name, change
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_the_picture_stays_during_a_bad_frame(tmp_path, name):
    path = spoil(tmp_path, name, {0, 20, 21, 49}, **TURNING["mjpeg.mkv"])
    straight = VideoClip(path, SMALL).frames()
    assert shown(straight) == [1, *range(1, 20), 19, 19, *range(22, 49), 48]
    assert_seeking_agrees(path, straight)
    assert_prepared_agrees(path)


@pytest.mark.parametrize("bad", [5, 6, 12, 13, 49])
def test_a_bad_frame_that_others_depend_on_reads_the_same_every_way(tmp_path, bad):
    path = spoil(tmp_path, "a.mp4", {bad}, b"\xff" * 64, options=B_FRAMES)
    straight = VideoClip(path, SMALL).frames()
    assert shown(straight[:4]) == list(range(4)) and shown(straight[24:46]) == list(range(24, 46))
    assert_seeking_agrees(path, straight)
    assert_prepared_agrees(path)


def test_after_an_empty_first_key_frame_the_picture_begins_at_the_next(tmp_path):
    path = spoil(tmp_path, "a.mp4", {0}, options=B_FRAMES)
    assert shown(VideoClip(path, SMALL, 1, 2).frames()) == list(range(25, 50))
    assert shown(assert_prepared_agrees(path).frames()) == list(range(12, 50))


def test_a_frame_may_have_no_bytes_at_all(tmp_path):
    path = write_video(tmp_path / "a.mp4", rate=RATE, **TURNING["mjpeg.mkv"])
    content = bytearray(path.read_bytes())
    struct.pack_into(">I", content, content.rindex(b"stsz") + 16 + 4 * 49, 0)  # The last frame's size.
    path.write_bytes(content)
    assert shown(VideoClip(path, SMALL).frames()) == list(range(49))


@pytest.mark.parametrize("bad", [range(10), range(20, 30), range(40, 50)], ids=str)
def test_many_bad_frames_are_a_hole(tmp_path, bad):
    path = spoil(tmp_path, "a.mp4", bad, **TURNING["mjpeg.mkv"])
    for index in bad:
        with pytest.raises(UserError, match=r"a\.mp4 is damaged"):
            VideoClip(path, SMALL).frames([index])
    assert shown(VideoClip(path, SMALL).frames([15, 35])) == [15, 35]
