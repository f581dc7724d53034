"""Found timelines under the true ones, as a picture."""

import colorsys
import io
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from egoaco_jax.reports.drawing import DEFAULT_FONT, Canvas
from egoaco_jax.timelines.segments import Segment

Colour = tuple[int, ...]
_WIDTH, _MARGIN, _LEFT = 1400, 16, 62
_SPAN = _WIDTH - _LEFT - 2 * _MARGIN
_NAME, _BAR, _BETWEEN, _AXIS, _KEY_LINE, _SWATCH = 24, 32, 8, 30, 24, 28
_SEGMENTS_A_LINE, _MOST_LINES, _MOST_IN_KEY, _LONGEST_NAME = 25, 100, 150, 60
_BACKGROUND, _RULE, _WRONG = (234, 235, 238), (170, 172, 178), (205, 45, 40)
_ROUND_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


class VideoTimelines(NamedTuple):
    name: str
    watched: Sequence[tuple[float, float]]  # Starts and stops, in seconds.
    true: Sequence[Segment]
    found: Sequence[Segment]


class _Line(NamedTuple):
    """The part of a video that goes across the picture once."""

    video: VideoTimelines
    start: float
    stop: float
    is_first: bool

    def column(self, seconds: float) -> int:
        return round(_SPAN * min(max((seconds - self.start) / (self.stop - self.start), 0), 1))

    def shown(self, segments: Iterable[Segment]) -> list[Segment]:
        inside = (each for each in segments if each.start < self.stop and each.stop > self.start)
        return sorted(inside, key=lambda each: each.start)


def draw_timelines(videos: Sequence[VideoTimelines], title: str = "", font: str = DEFAULT_FONT) -> bytes:
    """A PNG with two bars a video. A busy video takes several lines, and videos past 100 lines are left out.

    A segment shows its `action` or, where that does not fit, the action's number in the key.
    """
    lines: list[_Line] = []
    for count, video in enumerate(videos):
        if len(lines) + len(more := _lines(video)) > _MOST_LINES:
            title = f"{title} (the first {count:,} of {len(videos):,} videos)".strip()
            break
        lines += more
    names = {each.action for line in lines for each in line.shown([*line.video.true, *line.video.found])}
    numbers = {name: number for number, name in enumerate(sorted(names), 1)}
    key = list(_key_places(numbers, Canvas([], 1, 1, font)))
    tops = [_MARGIN + 36 * bool(title)]
    for line in lines:
        tops.append(tops[-1] + _NAME * line.is_first + 2 * _BAR + _BETWEEN + _AXIS)
    canvas = Canvas([], _WIDTH, tops[-1] + key[-1][-1] + _KEY_LINE + _MARGIN, font)
    canvas.write(title, _MARGIN, _MARGIN, size=19)
    for line, top in zip(lines, tops, strict=False):
        _draw_line(canvas, line, top, numbers)
    _draw_key(canvas, key, tops[-1] + 6)
    Image.fromarray(canvas.pixels).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


def _lines(video: VideoTimelines) -> list[_Line]:
    spans = [*video.watched, *((each.start, each.stop) for each in (*video.true, *video.found))]
    start = min((first for first, _ in spans), default=0.0)
    stop = max([start + 1, *(last for _, last in spans)])
    count = min(max(1, math.ceil(len(video.true or video.found) / _SEGMENTS_A_LINE)), _MOST_LINES)
    edges = np.linspace(start, stop, count + 1).tolist()
    return [_Line(video, first, last, first == start) for first, last in itertools.pairwise(edges)]


def _colour(number: int) -> Colour:
    """Pale enough for black text. Steps of the golden angle keep any run of classes far apart."""
    rgb = colorsys.hls_to_rgb((0.2 + 0.381966 * number) % 1, (0.82, 0.72, 0.77)[number % 3], 0.62)
    return tuple(round(255 * channel) for channel in rgb)


def _hatch(patch: np.ndarray) -> None:
    rows, columns = np.indices(patch.shape[:2])
    patch[(rows + columns) % 7 == 0] = _RULE


def _draw_line(canvas: Canvas, line: _Line, top: int, numbers: dict[str, int]) -> None:
    if line.is_first:
        canvas.write(line.video.name[-2 * _LONGEST_NAME :], _LEFT, top, size=15)
        top += _NAME
    watched, classes = np.zeros(_SPAN, bool), np.zeros((2, _SPAN), int)
    for start, stop in line.video.watched:
        watched[line.column(start) : line.column(stop)] = True
    for row, (label, segments) in enumerate((("true", line.video.true), ("found", line.video.found))):
        y = top + row * (_BAR + _BETWEEN)
        canvas.write(label, _MARGIN, y + 8, faint=True)
        bar = canvas.pixels[y : y + _BAR, _LEFT : _LEFT + _SPAN]
        _hatch(bar)
        bar[:, watched] = _BACKGROUND
        for segment in line.shown(segments):
            left, number = min(line.column(segment.start), _SPAN - 1), numbers[segment.action]
            right = max(line.column(segment.stop), left + 1)
            classes[row, left:right], bar[:, left:right] = number, _colour(number)
            if right - left > 3:
                bar[:, left] = 255  # Parts it from a neighbour of the same class.
            _name_segment(canvas, segment.action, number, _LEFT + left, right - left, y)
    between = canvas.pixels[top + _BAR + 2 : top + _BAR + _BETWEEN - 2, _LEFT : _LEFT + _SPAN]
    between[:, watched & (classes[0] != classes[1])] = _WRONG
    _draw_axis(canvas, line, top + 2 * _BAR + _BETWEEN)


def _name_segment(canvas: Canvas, name: str, number: int, x: int, width: int, y: int) -> None:
    words = name.split()
    halves = [" ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])]
    for texts, size in (([name], 13), (halves if halves[0] else [name], 12), ([str(number)], 11)):
        if all(canvas.measure(text, size) + 5 <= width for text in texts):
            for i, text in enumerate(texts):
                left = x + (width - canvas.measure(text, size)) // 2
                canvas.write(text, left, y + (_BAR - len(texts) * (size + 2)) // 2 + i * (size + 2) - 1, size)
            return


def _draw_axis(canvas: Canvas, line: _Line, y: int) -> None:
    least = (line.stop - line.start) / 14
    step = next((each for each in _ROUND_SECONDS if each >= least), 3600 * math.ceil(least / 3600))
    for seconds in range(step * math.ceil(line.start / step), math.floor(line.stop) + 1, step):
        x, (hours, minutes) = _LEFT + line.column(seconds), divmod(seconds // 60, 60)
        text = f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"
        canvas.pixels[y + 1 : y + 5, x] = _RULE
        canvas.write(text, x - canvas.measure(text, 12) // 2, y + 5, size=12, faint=True)


def _key_places(numbers: dict[str, int], ruler: Canvas) -> Iterator[tuple[int | str, str, int, int]]:
    """Each entry's class number or pattern, its text, and its x and y within the key."""
    entries: list[tuple[int | str, str]] = [(n, name[:_LONGEST_NAME]) for name, n in numbers.items()]
    if len(entries) > _MOST_IN_KEY:
        entries[_MOST_IN_KEY:] = [("", f"and {len(entries) - _MOST_IN_KEY:,} more")]
    entries[:0] = [("plain", "background"), ("hatched", "not watched"), ("strip", "they differ")]
    width = _SWATCH + 24 + max(ruler.measure(text, 13) for _, text in entries)
    for place, entry in enumerate(entries):
        row, column = divmod(place, max(1, _SPAN // width))
        yield *entry, _LEFT + column * width, row * _KEY_LINE


def _draw_key(canvas: Canvas, key: list[tuple[int | str, str, int, int]], top: int) -> None:
    for mark, text, x, down in key:
        swatch = canvas.pixels[(y := top + down) : y + 18, x : x + _SWATCH]
        if isinstance(mark, int):
            swatch[:] = _colour(mark)
            canvas.write(str(mark), x + (_SWATCH - canvas.measure(str(mark), 11)) // 2, y + 2, size=11)
        elif mark == "plain":
            swatch[:] = _BACKGROUND
        elif mark == "hatched":
            _hatch(swatch)
        elif mark == "strip":
            swatch[7:11] = _WRONG
        canvas.write(text, x + _SWATCH + 6, y, size=13)
