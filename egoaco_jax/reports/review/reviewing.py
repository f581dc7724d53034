"""Drafts videos' timelines into a folder, with a page in which people correct them."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from etils import epath

from egoaco_jax.console import say
from egoaco_jax.errors import UserError
from egoaco_jax.files import is_remote, write_atomically
from egoaco_jax.inference.model import Model, as_model
from egoaco_jax.inference.sources import VideoPath
from egoaco_jax.inference.videos import find_videos
from egoaco_jax.reports.review.drafts import draft_of
from egoaco_jax.reports.review.folder import Entry, ReviewFolder
from egoaco_jax.reports.review.known import Known
from egoaco_jax.reports.review.page import render_page
from egoaco_jax.video.identity import identity
from egoaco_jax.video.playable import needs_copy, write_copy
from egoaco_jax.video.probe import VideoInfo, probe
from egoaco_jax.vocabulary import UNKNOWN, Label, Vocabulary


class Review(NamedTuple):
    page: Path | None  # None if it would have no video
    drafted: list[Path]  # The others had a draft by this model already.
    failed: dict[Path, UserError]


def review(
    model: Model | VideoPath,
    videos: VideoPath | Sequence[VideoPath],
    out: VideoPath,
    data: epath.PathLike | None = None,
    precision: str | None = None,
) -> Review:
    """Adds the videos' drafts to the page in the folder `out`. True labels come from the dataset `data`."""
    if is_remote(out):
        raise UserError(f"--out {out} is not on this machine, where a browser could open it: give a folder")
    paths = list(find_videos(videos))
    loaded = as_model(model, precision)
    known = Known(loaded.description, data)
    folder = ReviewFolder(_whole(out), ["label"] if loaded.vocabulary.labels else ["verb", "noun"])
    firsts: dict[str, Path] = {}
    drafted, failed, page = [], {}, None
    try:
        for path in paths:
            try:
                info = probe(_whole(path))
                footage = identity(info)
                if (first := firsts.setdefault(_key(info, footage), path)) != path:
                    say(f"{path} is a copy of {first}, and is listed once.")
                elif _add(folder, loaded, info, footage, known.name(info.path)):
                    drafted.append(path)
            except UserError as error:
                say(f"error: {error}")
                failed[path] = error
    finally:  # What is drafted can be corrected even after Ctrl-C.
        if entries := [entry for entry in folder.entries.values() if not _is_replaced(entry)]:
            classes = [*_classes(loaded.vocabulary), *known.labels]
            page = folder.write_page(render_page(folder, entries, classes, known))
    return Review(page, drafted, failed)


def _add(folder: ReviewFolder, model: Model, info: VideoInfo, footage: str, name: str) -> bool:
    """Whether it had to be drafted."""
    info.require_until(None)
    key, fps, ticks = _key(info, footage), info.rate, info.timing(None).ticks
    turn = [info.transposed, *info.flipped_axes]
    reading = {"fps": fps, "start": ticks.start / fps, "stop": ticks.stop / fps, "turn": turn}
    earlier = folder.entries.get(key)
    kept = earlier if earlier and earlier.reading == reading else None
    folder.create()
    has_copy = needs_copy(info)
    if has_copy and not (kept and kept.has_copy and folder.copy_of(key).exists()):
        write_copy(info, folder.copy_of(key))
    if kept and kept.model == model.fingerprint:
        segments = kept.segments
    else:
        segments, attention = draft_of(model, info)
        folder.attention_of(key).unlink(missing_ok=True)
        if attention:
            write_atomically(epath.Path(folder.attention_of(key)), attention.encode())
    former = sorted({*earlier.former_names, earlier.name} - {name}) if earlier else []
    place = str(info.path), name, former, _state(info.path)
    folder.add(Entry(key, footage, *place, reading, has_copy, model.fingerprint, segments))
    return not kept or segments is not kept.segments


def _key(info: VideoInfo, footage: str) -> str:
    """The same pictures at other times would put edits in the wrong place."""
    return f"{footage}-{info.timing(None).ticks.start}"


def _is_replaced(entry: Entry) -> bool:
    """Whether its file now holds other footage, to which a CSV would then give this one's labels."""
    path = Path(entry.path)
    if not path.is_file() or _state(path) == entry.file_state:
        return False
    with contextlib.suppress(UserError):
        if _key(info := probe(path), identity(info)) == entry.key:
            return False
    say(f"{path} has changed. The edits of what it held come back when that video is given again.")
    return True


def _state(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


def _whole(path: VideoPath) -> Path:
    """Links are kept, since a folder of links to videos is what `prepare` is given."""
    path = Path(path).expanduser()
    plain = Path(os.path.normpath(path.absolute()))
    return plain if plain.resolve() == path.resolve() else path.resolve()


def _classes(vocabulary: Vocabulary) -> list[Label]:
    pairs = (pair for pair in vocabulary.pairs if UNKNOWN not in pair)
    named: list[Label] = [(vocabulary.verbs[verb], vocabulary.nouns[noun]) for verb, noun in pairs]
    return named + [(label,) for label in vocabulary.labels]
