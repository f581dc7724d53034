"""Reads ELAN's annotations: which files, which of their videos, and which tiers."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings

from .eaf import Document, Link, read_eaf
from .locate import walk
from .marks import Choices, Collector
from .segments import Annotations, listing
from .tiers import Span, choose_layout, marks_of


def read_elan(paths: Sequence[Path], videos: Path, settings: FrameSettings, choices: Choices) -> Annotations:
    collector = Collector(videos)
    files = {os.path.realpath(file): file for path in paths for file in _files(path)}.values()
    documents = _without_drafts([read_eaf(file) for file in files], choices, collector)
    layout = choose_layout([document.tiers for document in documents], choices)
    for document in documents:
        source = str(document.path)
        if not any(document.tiers.get(name) for name, _ in layout):
            collector.left_out["files with nothing on the chosen tiers"] += 1
        elif found := _video(document, choices.camera, collector):
            video, origin = found
            tiers = {name: [_moved(span, origin) for span in spans] for name, spans in document.tiers.items()}
            collector.add(source, video, marks_of(source, tiers, layout, collector.left_out))
    return collector.annotations(settings)


def _files(path: Path) -> list[Path]:
    files = [file for file in walk(path) if file.suffix.lower() == ".eaf"] if path.is_dir() else [path]
    if not files:
        raise UserError(f"{path} holds no .eaf files")
    return files


def _without_drafts(documents: list[Document], choices: Choices, collector: Collector) -> list[Document]:
    """A folder of drafts is usually corrected in part. Somebody who gives nothing but drafts means them."""
    changed = [document for document in documents if not document.is_unchanged_draft]
    if not (drafts := len(documents) - len(changed)):
        return documents
    if choices.drafts or not changed:
        console.say(f"warning: a model's unchanged drafts are taken as labels: {drafts:,}.")
        return documents
    collector.left_out["drafts that nobody has changed, which --drafts takes"] += drafts
    return changed


def _moved(span: Span, origin: float) -> Span:
    start, stop = (max(0.0, round(time + origin, 3)) for time in (span.start, span.stop))
    return span._replace(start=start, stop=stop)


def _video(document: Document, camera: int | None, collector: Collector) -> tuple[str, float] | None:
    """The video, and its time at which the annotations' clock starts."""
    where, links = str(document.path), [link for link in document.links if not link.is_sound]
    if not links:
        return _unlinked_video(document, collector)
    if camera and len(links) > 1:
        if camera > len(links):
            raise UserError(f"--camera {camera}: {where} links only {len(links)} videos")
        links = [links[camera - 1]]
    found = {
        number: (video, link.origin)
        for number, link in enumerate(links, 1)
        if (video := collector.find(where, _paths(link, document.path)))
    }
    if len(found) > 1:
        raise UserError(
            f"{where} links several videos of one scene. Choose with --camera NUMBER:"
            + listing(f"{number}: {video}" for number, (video, _) in found.items())
        )
    if not found:
        collector.require(where, [links[0].url])
        return None
    collector.left_out["further linked videos, which are not in --videos"] += len(links) - 1
    return next(iter(found.values()))


def _unlinked_video(document: Document, collector: Collector) -> tuple[str, float]:
    """Sound is often extracted under its video's name, and so is an .eaf saved."""
    stems = {PurePosixPath(link.url).stem: link.origin for link in document.links}
    stems.setdefault(document.path.stem, 0.0)
    for stem, origin in stems.items():
        if video := collector.find(str(document.path), [stem, unquote(stem)]):
            console.say(f"{document.path} links no video: taking {video}, by its name.")
            return video, origin
    raise UserError(
        f"{document.path} links no video, and {collector.videos} has none named {' or '.join(stems)}. "
        "Link the video in ELAN, or give it that name"
    )


def _paths(link: Link, eaf: Path) -> list[str]:
    """ELAN puts paths into its URLs as they are, and other programs escape them."""
    paths = []
    for spelt in (str, unquote):
        absolute, relative = (re.sub("^file:", "", spelt(url)) for url in (link.url, link.relative_url))
        beside = os.path.normpath(eaf.absolute().parent / relative.replace("\\", "/"))
        paths += [beside] * os.path.isfile(beside) + [absolute]  # noqa: PTH113, as Path's raises for a long name
    return paths
