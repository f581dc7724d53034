"""The picture of timelines, read back pixel by pixel."""

import io

import numpy as np
from PIL import Image

from egoaco_jax.reports import timeline_picture as picture
from egoaco_jax.reports.timeline_picture import VideoTimelines, draw_timelines
from egoaco_jax.timelines.segments import Segment


def segments(*rows):
    return [Segment(start, stop, None, None, name, 1.0) for start, stop, name in rows]


def drawn(*videos):
    return np.asarray(Image.open(io.BytesIO(draw_timelines(videos))))


def test_each_moment_shows_its_class_or_background_or_that_nobody_watched():
    true, found = segments((10, 30, "saw"), (80, 100, "sand")), segments((10, 20, "saw"), (20, 30, "sand"))
    pixels, top = drawn(VideoTimelines("a", [(0, 50), (70, 100)], true, found)), 40

    def colours(seconds, down):
        x = picture._LEFT + picture._SPAN * seconds // 100
        return {tuple(pixel) for pixel in pixels[top + down, x : x + 10]}

    in_true, between, in_found = 1, picture._BAR + 4, picture._BAR + picture._BETWEEN + 1
    saw, sand, background, unwatched = kinds = [colours(t, in_true) for t in (15, 90, 40, 60)]
    assert [len(kind) for kind in kinds] == [1, 1, 1, 2] and len(set().union(*kinds)) == 5
    assert [colours(t, in_found) for t in (15, 25, 60, 90)] == [saw, sand, unwatched, background]
    assert [t for t in (5, 15, 25, 40, 60, 90) if colours(t, between) == {picture._WRONG}] == [25, 90]


def test_a_segment_holds_its_name_or_else_its_number():
    def bar(name, stop):
        return drawn(VideoTimelines("a", [(0, 100)], segments((0, stop, name)), []))[40:72, picture._LEFT :]

    assert not np.array_equal(bar("crème", 50), bar("пила", 50))
    assert np.array_equal(bar("crème", 1.5), bar("пила", 1.5)) and bar("crème", 1.5).min() < 100


def test_the_height_is_bounded_and_odd_videos_are_drawn(monkeypatch):
    monkeypatch.setattr(picture, "_MOST_LINES", 3)
    empty = VideoTimelines("latin-1 \udce9.mp4", [], [], [])
    busy = VideoTimelines("b", [(0, 200)], segments(*((i, i + 1, "saw") for i in range(200))), [])
    one, three = len(drawn(empty)), len(drawn(*[empty] * 3))
    assert len(drawn()) < one < len(drawn(busy)) <= three < len(drawn(*[empty] * 200)) < three + 50
