"""The page shows the frames that the product means, and the attention and true labels that go with them."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import egoaco_jax
from benchmarks.browser import PATIENCE
from egoaco_jax.video.clip import VideoClip
from egoaco_jax.video.frames import FrameSettings
from tests.clocks import prepare_rows, read_clocks, write_video
from tests.reports.review.helpers import Drafter, videos_in

pytestmark = pytest.mark.slow
RATIO_WHEN_PAINTED = """async () => {
    for (let frames = 0; frames < 3; frames++) await new Promise(requestAnimationFrame);
    const video = document.querySelector("video");
    return video.videoWidth / video.videoHeight;
}"""


def on_screen(page):
    """The picture, without the bars beside it and the caption over it."""
    page.wait_for_picture()
    ratio, box = page.page.evaluate(RATIO_WHEN_PAINTED), page.page.locator("#video").bounding_box()
    width = min(box["width"], box["height"] * ratio)
    x, y = box["x"] + (box["width"] - width) / 2, box["y"] + (box["height"] - width / ratio) / 2
    page.page.evaluate("document.getElementById('caption').hidden = true")
    png = page.page.screenshot(clip={"x": x, "y": y, "width": width, "height": width / ratio})
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))


def after_its_sound(video, path, seconds):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    inputs = ["-itsoffset", str(seconds), "-i", video, "-f", "lavfi", "-i", "sine=duration=2"]
    subprocess.run(["ffmpeg", "-v", "error", *inputs, "-c:v", "copy", path], check=True)
    return path


def test_a_time_shows_the_frame_of_that_time(visit, tmp_path):
    uneven = np.cumsum([0] + [0.04] * 20 + [0.13, 0.04, 0.31] * 3).round(3)
    videos = {  # With whether each needs a copy.
        write_video(tmp_path / "steady.mp4", 2, "30000/1001"): False,
        write_video(tmp_path / "uneven.mp4", rate=25, times=uneven, options={"bf": "0"}): False,
        write_video(tmp_path / "reordered.mp4", rate=25, times=uneven): True,
        write_video(tmp_path / "late.mp4", rate=25, times=5 + np.arange(50) / 25): True,
        after_its_sound(write_video(tmp_path / "silent.mp4", 2, 25), tmp_path / "delayed.mp4", 0.52): False,
        write_video(tmp_path / "stream.ts", 2, 25): True,
        write_video(tmp_path / "old.avi", 2, 12, codec="mpeg4"): True,
    }
    file = egoaco_jax.review(Drafter(), list(videos), tmp_path / "review").page
    page = visit(file)
    for video, is_copied in videos.items():
        assert ("review_files" in videos_in(file)[video.name]["sources"][0]) == is_copied
        clip = VideoClip(video, FrameSettings(short_side=32))
        page.open_video(video.name)
        page.press("0")
        for index in (clip.num_frames - 2, clip.num_frames // 2):
            page.click(clip.time(index - 1), "ruler")
            page.press("ArrowRight")
            assert read_clocks([on_screen(page)]) == read_clocks(clip.frames([index])), (video.name, index)


def test_real_videos_are_upright_and_on_time(visit, shared_data, tmp_path):
    names = ["bbb_800x640_768kbps_30fps_avc_2b_firstpts_10_sec.mp4", "edit_list_positive_shift.mp4"]
    names += ["video_90.mov", "video_180.mov", "sample_rotate_and_reflect.mp4", "sample_fragmented.mp4"]
    names += ["sample_android_slow_motion.mp4", "no_duration.webm"]
    videos = [shared_data / "videos" / name for name in names]
    page = visit(egoaco_jax.review(Drafter(), videos, tmp_path).page)
    for video in videos:
        clip = VideoClip(video, FrameSettings(short_side=64))
        index = clip.num_frames // 2
        page.open_video(video.name)
        page.press("0")
        page.click(clip.time(index), "ruler")
        shown = Image.fromarray(on_screen(page))
        assert shown.width / shown.height == pytest.approx(clip.size[1] / clip.size[0], rel=0.03)
        small = np.asarray(shown.resize(clip.size[::-1], Image.Resampling.BOX))
        errors = np.abs(clip.frames([index - 1, index, index + 1]).astype(int) - small).mean(axis=(1, 2, 3))
        assert errors[1] < min(8, errors.min() + 0.05), (video.name, errors)


def test_attention_lights_the_place_where_the_model_looked(visit, tmp_path):
    video = write_video(tmp_path / "grey.mp4", 2, 10, lambda _: np.full((32, 64, 3), 200, np.uint8))
    model = Drafter()
    page = visit(egoaco_jax.review(model, video, tmp_path / "review").page)
    assert on_screen(page)[5:-5, 5:-5].min() > 190
    page.press("h")
    page.page.evaluate("""async () => {
        const canvas = document.getElementById("attention");
        const dimming = () => canvas.getContext("2d").getImageData(5, canvas.height / 2, 1, 1).data[3];
        for (let frames = 0; !dimming() && frames < 3600; frames++) await new Promise(requestAnimationFrame);
    }""")
    lit = on_screen(page)[5:-5, 5:-5, 0] > 120
    top, left, rows, columns = model.description.views.test_crops[0].box(*lit.shape)
    expected = np.zeros_like(lit)
    expected[top : top + rows // 2, left + columns // 2 : left + columns] = True
    assert (lit & expected).sum() / (lit | expected).sum() > 0.85
    page.press("h")
    assert on_screen(page)[5:-5, 5:-5].min() > 190


def test_true_labels_are_shown_but_not_saved(visit, saved, tmp_path):
    video = write_video(tmp_path / "videos" / "a.mp4", 4, 10)
    dataset = prepare_rows(tmp_path, ["a.mp4,1,2.5,open,jar,test"])
    page = visit(egoaco_jax.review(Drafter(), video, tmp_path / "review", data=dataset.path).page)
    assert page.text("true-label") == "True: open jar" and page.page.is_visible("#truth")
    page.click(3.5)
    page.press("x")
    assert saved(page) == ([], [(3, 4)])
    video.unlink()
    page.page.reload()
    expect(page.page.locator("#missing")).to_be_visible(timeout=PATIENCE)
