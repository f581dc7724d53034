"""Writes attention pictures for a video, or a report on a split. Neither replaces an earlier one."""

import contextlib
import io
from pathlib import Path
from typing import NamedTuple

from etils import epath
from PIL import Image, ImageFont

from egoaco_jax.console import say
from egoaco_jax.data.dataset import Dataset, open_dataset
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.evaluate import choose_split, score_split
from egoaco_jax.evaluation.summary import Evaluation
from egoaco_jax.files import absolute, check_writable, located, on_disk, write_new
from egoaco_jax.inference.model import Model, load
from egoaco_jax.inference.results import Explanation
from egoaco_jax.inference.sources import Time, VideoPath, seconds
from egoaco_jax.reports import drawing
from egoaco_jax.reports.page import render_report
from egoaco_jax.store.models import read_model
from egoaco_jax.vocabulary import Label


class Report(NamedTuple):
    files: list[epath.Path]
    subject: Explanation | Evaluation


def explain(
    model: epath.PathLike,
    out: epath.PathLike,
    video: VideoPath | None = None,
    start: Time = None,
    stop: Time = None,
    font: VideoPath | None = None,
    data: epath.PathLike | None = None,
    split: str | None = None,
    mistakes: int = 8,
    precision: str | None = None,
) -> Report:
    """Writes into the folder `out` a picture and a film of `video` or, without one, a page on a split."""
    if video and (split or data):
        raise UserError("give either a VIDEO or a --split, not both")
    if not video and (start is not None or stop is not None):
        raise UserError("--start and --stop are for a VIDEO, which goes right after MODEL")
    folder, checked_font = epath.Path(located(out)), _checked_font(font)
    check_writable(folder)
    if video:
        file, times = on_disk(video, "a video"), (seconds(start), seconds(stop))
        return _on_video(load(model, precision), folder, file, *times, checked_font)
    return _on_split(model, folder, data, split, mistakes, precision)


def _on_video(
    model: Model, folder: epath.Path, video: Path, start: float | None, stop: float | None, font: str
) -> Report:
    explanation = model.explain(video, start, stop, top=3)
    if not explanation.attention:
        say("This model has no attention, so the pictures show only the frames that it saw.")
    title, stem = video.name, video.stem
    if start or stop:
        first, last = f"{start or 0:.10g}", f"{stop:.10g}" if stop else "end"
        title, stem = f"{title}, seconds {first} to {last}", f"{stem}_{first}-{last}"
    heading, png = drawing.heading_lines(explanation, title), io.BytesIO()
    Image.fromarray(drawing.draw_picture(explanation, heading, font)).save(png, "PNG")
    picture = write_new(folder / f"{stem}_attention.png", png.getvalue())
    film = write_new(picture.with_suffix(".mp4"), drawing.draw_video(explanation, heading, font))
    return Report([picture, film], explanation)


def _on_split(
    source: epath.PathLike,
    folder: epath.Path,
    data: epath.PathLike | None,
    split: str | None,
    mistakes: int,
    precision: str | None,
) -> Report:
    description, weights = read_model(source, precision)
    dataset, clips = choose_split(description, data, split)
    scores, model = score_split(description, weights, dataset, clips), Model(description, weights)
    title = f"{absolute(source).name} on {dataset.path.name}"
    page = render_report(
        scores, title, lambda i: model.explain(clips[i]), mistakes, _training_labels(description, dataset)
    )
    return Report([write_new(folder / f"{clips.name}_report.html", page.encode())], Evaluation(scores))


def _training_labels(description: Description, given: Dataset) -> list[Label] | None:
    """None unless the very data that the model learned from is at hand."""
    data, fingerprint = description.config.data, description.dataset_fingerprint
    for path in filter(None, (given.path, data.dir) if fingerprint else ()):
        with contextlib.suppress(UserError):
            clips = open_dataset(path, fingerprint)[data.train_split]
            return [clip.label for clip in clips if clip.label]
    return None


def _checked_font(file: VideoPath | None) -> str:
    if file is None:
        return drawing.DEFAULT_FONT
    try:
        ImageFont.FreeTypeFont(str(on_disk(file, "--font")))
    except OSError as error:
        raise UserError(f"--font {file} is not a TrueType font ({error})") from None
    return str(file)
