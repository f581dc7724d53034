"""Reading video files: the right moment, the right way up, in the right colours."""

import shutil
import subprocess

import av
import numpy as np
import pytest

from egoaco_jax.errors import UserError
from egoaco_jax.video.clip import VideoClip
from egoaco_jax.video.frames import FrameSettings
from tests.clocks import HEIGHT, prepare_rows, read_clocks, texture, write_video
from tests.data_prep.miniatures import NTSC

SMALL = FrameSettings(short_side=HEIGHT)
OPEN_GOP = {"x264-params": "keyint=25:open-gop=1:bframes=3:b-adapt=0:scenecut=0"}
FORMATS = {
    "b_frames.mp4": {},
    "open_gop.mp4": {"options": OPEN_GOP},
    "open_gop.mkv": {"options": OPEN_GOP},
    "broadcast.ts": {"options": OPEN_GOP},
    "fragmented.mp4": {"container": {"movflags": "frag_keyframe+empty_moov"}},
    "b_frames.avi": {},
    "elementary.h264": {},
    "hevc.mp4": {"codec": "libx265", "options": {"x265-params": "keyint=25:log-level=none:pools=none"}},
    "vp8.webm": {"codec": "libvpx", "options": {"g": "25"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "25", "deadline": "realtime", "cpu-used": "8"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "mpeg2.ts": {"codec": "mpeg2video", "options": {"bf": "2"}},
}


@pytest.mark.parametrize("name", FORMATS)
def test_seeking_gives_the_frames_of_a_straight_read(tmp_path, name):
    path = write_video(tmp_path / name, seconds=6, rate=25, **FORMATS[name])
    clip = VideoClip(path, SMALL)
    straight = clip.frames()
    np.testing.assert_allclose(read_clocks(straight), np.arange(150) / 25, atol=1e-6)
    jumpy = VideoClip(path, SMALL)
    for index in [149, 0, 24, 25, 23, 100, *np.random.default_rng(0).integers(0, 150, 25)]:
        fresh = VideoClip(path, SMALL) if index % 2 else jumpy
        np.testing.assert_array_equal(fresh.frames([index])[0], straight[index])


@pytest.mark.parametrize("rate", [60 * NTSC, 30 * NTSC, 90])
@pytest.mark.parametrize("fps", [None, 10])
def test_a_late_segment_shows_its_annotated_time(tmp_path, rate, fps):
    write_video(tmp_path / "videos/a.mp4", rate=rate, times=None, seconds=20)
    rows = ["a.mp4,00:00:18.37,19.5,a,b,train", "a.mp4,00:00:00.00,0.5,a,b,train"]
    late, first = prepare_rows(tmp_path, rows, *(["--fps", fps] if fps else []))["train"]
    period = 1 / float(fps or rate)
    np.testing.assert_allclose(
        read_clocks(late.frames()), 18.37 + np.arange(late.num_frames) * period, atol=period
    )
    assert abs(late.num_frames * period - 1.13) <= period
    assert read_clocks(first.frames([0])) == 0


@pytest.mark.parametrize("name", ["variable.mp4", "variable.mkv"])
def test_a_variable_rate_holds_each_frame_as_a_player_does(tmp_path, name):
    times = np.cumsum([0, *np.random.default_rng(0).choice([0.04, 0.04, 0.04, 0.08, 0.6], 60)]).round(2)
    path = write_video(tmp_path / name, rate=25, times=times.tolist())
    settings = FrameSettings(short_side=HEIGHT, fps=25)
    clip = VideoClip(path, settings)
    shown = times[np.searchsorted(times, np.arange(clip.num_frames) / 25 + 1e-6) - 1]
    assert shown[-1] == times[-1]
    np.testing.assert_allclose(read_clocks(clip.frames()), shown)
    for index in range(0, clip.num_frames, 3):
        assert read_clocks(VideoClip(path, settings).frames([index])) == pytest.approx(shown[index])


def test_a_recording_may_start_between_key_frames(tmp_path):
    content = write_video(tmp_path / "whole.ts", seconds=4, rate=25).read_bytes()
    (tmp_path / "cut.ts").write_bytes(content[len(content) // 188 // 3 * 188 :])
    shown = read_clocks(VideoClip(tmp_path / "cut.ts", SMALL).frames())
    np.testing.assert_allclose(shown, np.arange(48, 100) / 25)


@pytest.mark.parametrize("short_side", [16, 33])
def test_tiny_and_odd_sizes_have_frames_and_flow(tmp_path, short_side):
    write_video(tmp_path / "videos/a.mp4", seconds=1 / 30)
    (clip,) = prepare_rows(tmp_path, ["a.mp4,,,a,b,train"], "--flow", "--short-side", short_side)["train"]
    assert clip.frames().shape == (1, short_side, 2 * short_side, 3)
    assert (clip.flow([0], 5) == 128).all()


def test_rising_reads_decode_each_packet_once(tmp_path, monkeypatch):
    clip = VideoClip(write_video(tmp_path / "a.mp4", seconds=8, options={"g": "1000"}), SMALL)
    opened = []
    monkeypatch.setattr(av, "open", lambda *a, real=av.open, **k: opened.append(a) or real(*a, **k))
    for start in range(0, 220, 10):
        clip.frames(range(start, start + 20, 2))
        clip.flow([start, start + 5], 5)
    assert len(opened) == 2  # With one key frame, going back would open the file again.


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"colorspace": 1},
        {"colorspace": 1, "color_range": 2},
        {"colorspace": 1, "pix_fmt": "yuv420p10le"},
        {"codec": "libvpx-vp9", "color_range": 2},
        {"codec": "ffv1", "pix_fmt": "bgr0"},
    ],
    ids=str,
)
def test_colours_survive_every_matrix_and_range(tmp_path, tags):
    colours = np.array([(255, 0, 0), (40, 180, 60), (30, 30, 30), (220, 220, 220)], np.uint8)
    image = colours.repeat(32, axis=0)[None].repeat(32, axis=0)
    path = write_video(tmp_path / "videos/a.mkv", seconds=0.1, draw=lambda time: image, **tags)
    for source in VideoClip(path, SMALL), prepare_rows(tmp_path, ["a.mkv,,,a,b,train"])["train"][0]:
        np.testing.assert_allclose(source.frames([1])[0, 16, 16::32].astype(int), colours, atol=6)


@pytest.mark.parametrize(("transfer", "white"), [(16, 148), (18, 191)], ids=["PQ", "HLG"])
def test_hdr_is_not_washed_out(tmp_path, transfer, white):
    """`white` is the signal level of paper white (ITU-R BT.2408), which would look grey as it is."""
    image = np.full((32, 64, 3), white, np.uint8)
    tags = {"pix_fmt": "yuv420p10le", "color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    path = write_video(tmp_path / "a.mp4", seconds=0.1, draw=lambda time: image, **tags)
    pixel = VideoClip(path, SMALL).frames([0])[0, 16, 32].astype(int)
    assert pixel.min() > white + 5 and np.ptp(pixel) < 6


def test_stored_and_direct_clips_agree(tmp_path):
    path = write_video(
        tmp_path / "videos/a.mp4", draw=lambda t: np.roll(texture(), round(t * t * 15), axis=1)
    )
    rows = ["a.mp4,0.52,1.3,a,b,train", "a.mp4,1.7,,a,b,train", "a.mp4,1.98,2.1,a,b,train"]
    dataset = prepare_rows(tmp_path, rows, "--flow", "--short-side", 64, "--quality", 98)
    for stored, times in zip(dataset["train"], [(0.52, 1.3), (1.7, None), (1.98, 2.1)], strict=True):
        direct = VideoClip(path, dataset.settings, *times)
        assert (direct.num_frames, direct.start, direct.stop) == (
            stored.num_frames,
            stored.start,
            stored.stop,
        )
        indices = [stored.num_frames - 1, 0, stored.num_frames // 2, 0]
        assert np.abs(direct.frames(indices).astype(int) - stored.frames(indices)).mean() < 6
        assert np.abs(direct.flow(indices, 5).astype(int) - stored.flow(indices, 5)).mean() < 1


def test_flow_has_the_recorded_direction_and_scale(tmp_path):
    def slide(time):
        return np.roll(texture(), (round(-30 * time), round(60 * time)), axis=(0, 1))

    clip = VideoClip(write_video(tmp_path / "a.mp4", seconds=0.3, draw=slide), FrameSettings(short_side=64))
    pixels = (np.median(clip.flow([4], 2), axis=(0, 1, 2)) - 127.5) / 127.5 * 20 * 64 / 256
    np.testing.assert_allclose(pixels, [2, -1, 2, -1], atol=0.1)


@pytest.mark.parametrize(("start", "stop"), [(2.5, None), (1, 0.5), (-1, 1), (float("nan"), None)])
def test_impossible_times_are_refused(tmp_path, start, stop):
    with pytest.raises(UserError, match=r"a\.mp4"):
        VideoClip(write_video(tmp_path / "a.mp4"), SMALL, start, stop)


# Frames and displayed width over height.
AWKWARD = {
    "bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4": (120, 1137 / 640),
    "edit_list_positive_shift.mp4": (270, 16 / 9),
    "h265_10bits.mp4": (30, 1),
    "no_duration.webm": (74, 16 / 9),
    "sample.avi": (98, 2.4),
    "sample_android_slow_motion.mp4": (16, 16 / 9),
    "sample_fragmented.mp4": (30, 1.5),
    "sample_rotate_and_reflect.mp4": (30, 1 / 1.5),
    "video_0.mov": (3, 568 / 320),
    "video_90.mov": (3, 320 / 568),
    "video_180.mov": (3, 568 / 320),
}


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="compares with the ffmpeg command")
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_videos_look_as_ffmpeg_shows_them(shared_data, name):
    path, (count, aspect) = shared_data / "videos" / name, AWKWARD[name]
    clip = VideoClip(path, FrameSettings(short_side=64))
    height, width = clip.size
    assert clip.num_frames == count and width / height == pytest.approx(aspect, rel=0.02)
    index = min(count - 1, 20)
    # The first frame that the fps filter gives from that time on is the one on screen then.
    filters = f"fps={clip.fps},trim=start={clip.time(index - 0.1)},scale={width}:{height}:flags=area"
    filters += "+accurate_rnd+full_chroma_int"
    command = ["ffmpeg", "-v", "error", "-i", path, "-vf", filters, "-frames:v", "1", "-vsync", "0"]
    raw = subprocess.check_output([*command, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"])
    expected = np.frombuffer(raw, np.uint8).reshape(height, width, 3)
    assert np.abs(clip.frames([index])[0].astype(int) - expected).mean() < 4


def test_audio_alone_is_refused(shared_data):
    with pytest.raises(UserError, match=r"sample_audio_only\.mp4 has no picture"):
        VideoClip(shared_data / "videos/sample_audio_only.mp4", SMALL)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_turned_and_mirrored_videos_come_out_upright(tmp_path, degrees, mirrored):
    image = texture(32, 64)
    with av.open(str(tmp_path / "a.mov"), "w") as output:
        stream = output.add_stream("png", 10, height=32, width=64, pix_fmt="rgb24")
        stream.set_display_rotation(degrees, hflip=mirrored)
        output.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")) + stream.encode())
    expected = np.rot90(image, degrees // 90)[:, :: -1 if mirrored else 1]
    np.testing.assert_array_equal(VideoClip(tmp_path / "a.mov", SMALL).frames()[0], expected)


def test_a_title_that_is_not_utf8_does_not_stop_a_video_from_opening(tmp_path):
    path = tmp_path / "titled.mkv"
    with av.open(path, "w") as container:
        container.metadata["title"] = "creme"
        stream = container.add_stream("mpeg4", 10)
        container.mux(
            stream.encode(av.VideoFrame.from_ndarray(np.full((480, 640, 3), 200, np.uint8), "rgb24"))
        )
        container.mux(stream.encode())
    path.write_bytes(path.read_bytes().replace(b"creme", "crème".encode("latin-1")))
    assert VideoClip(path, FrameSettings()).frames([0]).mean() == pytest.approx(200, abs=3)
