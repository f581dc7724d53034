"""A picture of some clips with their labels."""

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from etils import epath
from PIL import Image, ImageDraw, ImageFont, ImageOps, PngImagePlugin

from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.index import checksum
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location, check_writable, is_remote, nearest_existing, write_atomically

_CLIPS = 24
_THUMBNAIL = (200, 112)
_FRAMES_A_CLIP, _SHEET_COLUMNS, _CAPTION, _MARGIN = 4, 2, 22, 8
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}
_MARK_WITHIN = 1024  # Bytes from the start, where both formats put a comment.


def check_sheet(path: Location, dataset: Location, overwrite: bool) -> None:
    """Refuses a path that cannot be written, or that holds anything but a sheet of the same dataset."""
    if path.suffix.lower() not in _FORMATS or path.is_dir():
        raise UserError(f"--sheet {path} must be a file whose name ends in .jpg or .png")
    try:
        if path.exists() and not overwrite:
            with path.open("rb") as file:
                if _mark(dataset).encode() not in file.read(_MARK_WITHIN):
                    raise UserError(f"--sheet {path} exists: choose another name, or add --overwrite")
        if is_remote(path):
            check_writable(path.parent)
        else:
            tempfile.TemporaryFile(dir=nearest_existing(Path(path).parent)).close()
    except OSError as error:
        raise UserError(f"--sheet {path} cannot be written ({error.strerror}): choose another") from None


def write_sheet(path: Location, dataset: Location, clips: Sequence[Clip]) -> None:
    content, text = io.BytesIO(), PngImagePlugin.PngInfo()
    text.add_text("Comment", _mark(dataset))
    picture = _draw(clips, _CLIPS)
    picture.save(content, _FORMATS[path.suffix.lower()], quality=90, comment=_mark(dataset), pnginfo=text)
    write_atomically(epath.Path(path), content.getvalue())


def _mark(dataset: Location) -> str:
    return f"egoaco contact sheet {checksum(bytes(dataset.resolve()))}"


def _draw(clips: Sequence[Clip], count: int) -> Image.Image:
    """A strip of frames for each of `count` clips, spread over the labelled ones if there are any."""
    clips = [clip for clip in clips if clip.label] or clips
    chosen = [clips[i] for i in np.unique(np.linspace(0, len(clips) - 1, count).astype(int))]
    width, height = _FRAMES_A_CLIP * _THUMBNAIL[0] + _MARGIN, _THUMBNAIL[1] + _CAPTION + _MARGIN
    rows = -(-len(chosen) // _SHEET_COLUMNS)
    sheet = Image.new("RGB", (_SHEET_COLUMNS * width + _MARGIN, rows * height + _MARGIN), "white")
    font = _font()
    for place, clip in enumerate(chosen):
        strip = Image.new("RGB", (width - _MARGIN, height - _MARGIN), "white")
        caption = f"{clip.action or 'unlabelled'}  |  {clip.id}  |  {clip.start:.1f} to {clip.stop:.1f} s"
        ImageDraw.Draw(strip).text((0, 2), caption[:200], "black", font)
        frames = clip.frames(np.linspace(0, clip.num_frames - 1, _FRAMES_A_CLIP).round())
        for column, frame in enumerate(frames):
            strip.paste(ImageOps.pad(Image.fromarray(frame), _THUMBNAIL), (column * _THUMBNAIL[0], _CAPTION))
        row, column = divmod(place, _SHEET_COLUMNS)
        sheet.paste(strip, (_MARGIN + column * width, _MARGIN + row * height))
    return sheet


def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font lacks most accents, so a system font is preferred."""
    for name in ("DejaVuSans.ttf", "Arial.ttf"):
        try:
            return ImageFont.truetype(name, 14)
        except OSError:
            continue
    return ImageFont.load_default(14)
