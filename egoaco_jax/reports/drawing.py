"""Attention maps over their frames, as in Fig. 4 of the paper: a picture and a video."""

import io
from collections.abc import Iterator

import av
import cv2
import numpy as np

from egoaco_jax.inference.results import Explanation

DEFAULT_FONT = "sans"  # Built into OpenCV, with Latin and Cyrillic letters.
_PAPER, _INK, _FAINT_INK = 255, (20, 20, 20), (105, 105, 105)
_GAP, _LINE, _LABEL_WIDTH = 4, 22, 76
_VIDEO_FPS = 4


def relative_attention(branch: str, maps: np.ndarray) -> np.ndarray:
    """[T, h, w] scaled to a peak of 1 over whatever the branch's softmax spans.

    The object softmax spans the clip, so a frame that it ignores stays dark. The others span a frame.
    """
    peak = maps.max(axis=None if branch == "object" else (1, 2), keepdims=True)
    return maps / np.maximum(peak, np.finfo(np.float32).tiny)


def overlay(frame: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """Dims the uint8 `frame` [H, W, 3] where `heat` [h, w] is 0, and lights it up towards 1."""
    heat = cv2.resize(heat.astype(np.float32), frame.shape[1::-1], interpolation=cv2.INTER_CUBIC).clip(0, 1)
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    return (0.55 * frame + 0.45 * colours).astype(np.uint8)


def _tiles(explanation: Explanation, height: int) -> dict[str, np.ndarray]:
    """The plain frames and each branch's overlays, all uint8 [T, height, width, 3]."""
    size = max(1, round(height * explanation.aspect)), height
    frames = np.stack([cv2.resize(frame, size, interpolation=cv2.INTER_AREA) for frame in explanation.frames])
    tiles = {"frames": frames}
    for branch, maps in explanation.attention.items():
        tiles[branch] = np.stack(list(map(overlay, frames, relative_attention(branch, maps))))
    return tiles


def _caption(explanation: Explanation, row: str, step: int) -> str:
    if row == "frames":
        return f"{step + 1} of {len(explanation.frames)}"
    return f"entry {explanation.entries[row][step]}" if row in explanation.entries else ""


def _drawable(text: str) -> str:
    """OpenCV crashes on the surrogates in the name of a file that is not in UTF-8."""
    return text.encode(errors="replace").decode()


class Canvas:
    """A white page that starts with lines of text. `top` is the first free row of pixels."""

    def __init__(self, heading: list[str], width: int, height: int, font: str) -> None:
        self._font = cv2.FontFace(font)
        self.top = len(heading) * _LINE + 2 * _GAP
        widths = [self.measure(line, 16) + 4 * _GAP for line in heading]
        size = np.array([self.top + height, max([width, *widths])])
        self.pixels = np.full((*(size + size % 2), 3), _PAPER, np.uint8)  # H.264 needs even sides.
        for i, line in enumerate(heading):
            self.write(line, _GAP, _GAP + i * _LINE)

    def measure(self, text: str, size: int) -> int:
        return cv2.getTextSize((0, 0), _drawable(text), (0, 0), self._font, size)[2]

    def write(self, text: str, x: int, y: int, size: int = 0, faint: bool = False) -> None:
        size = size or (13 if faint else 16)
        colour = _FAINT_INK if faint else _INK
        cv2.putText(self.pixels, _drawable(text), (x, y + size), colour, self._font, size)

    def paste(self, tile: np.ndarray, caption: str, x: int, y: int) -> None:
        self.pixels[y : y + tile.shape[0], x : x + tile.shape[1]] = tile
        self.write(caption, x, y + tile.shape[0] + 1, faint=True)


def heading_lines(explanation: Explanation, title: str) -> list[str]:
    return [title, *(": ".join(line.split(maxsplit=1)) for line in str(explanation.ranking).splitlines())]


def draw_picture(
    explanation: Explanation, heading: list[str], font: str = DEFAULT_FONT, columns: int = 10, tile: int = 128
) -> np.ndarray:
    """A row of frames and a row for each branch, as uint8 RGB."""
    tiles = _tiles(explanation, tile)
    steps = shown_steps(explanation, max(1, round(columns / max(1, explanation.aspect))))
    across, down = tiles["frames"].shape[2] + _GAP, tile + _LINE
    canvas = Canvas(heading, _LABEL_WIDTH + len(steps) * across, len(tiles) * down, font)
    for i, (row, images) in enumerate(tiles.items()):
        y = canvas.top + i * down
        canvas.write(row, _GAP, y + (tile - _LINE) // 2)
        for j, step in enumerate(steps):
            canvas.paste(images[step], _caption(explanation, row, step), _LABEL_WIDTH + j * across, y)
    return canvas.pixels


def shown_steps(explanation: Explanation, columns: int) -> np.ndarray:
    """Evenly spaced steps. The nearest gives way to the object map's peak, lest that row be all dark."""
    count = len(explanation.frames)
    steps = np.linspace(0, count - 1, min(columns, count)).round().astype(int)
    if "object" in explanation.attention:
        peak = explanation.attention["object"].max(axis=(1, 2)).argmax()
        steps[np.abs(steps - peak).argmin()] = peak
    return steps


def _video_frames(explanation: Explanation, heading: list[str], font: str, tile: int) -> Iterator[np.ndarray]:
    tiles = _tiles(explanation, tile)
    across = tiles["frames"].shape[2] + _GAP
    for step in range(len(explanation.frames)):
        canvas = Canvas(heading, _GAP + len(tiles) * across, tile + 2 * _LINE, font)
        for i, (row, images) in enumerate(tiles.items()):
            canvas.write(row, _GAP + i * across, canvas.top)
            canvas.paste(
                images[step], _caption(explanation, row, step), _GAP + i * across, canvas.top + _LINE
            )
        yield canvas.pixels


def draw_video(explanation: Explanation, heading: list[str], font: str = DEFAULT_FONT) -> bytes:
    """Every sampled frame beside its maps, as H.264 that browsers and slides play."""
    frames = list(_video_frames(explanation, heading, font, tile=224))
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=_VIDEO_FPS, options={"crf": "18", "preset": "fast"})
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = *frames[0].shape[:2], "yuv420p"
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()
