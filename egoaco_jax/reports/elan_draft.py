"""One video's timeline as an .eaf, to be corrected in ELAN."""

import datetime
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from egoaco_jax.data_prep.eaf import DRAFT_PROPERTY, content_digest
from egoaco_jax.data_prep.tiers import CONFIDENCE
from egoaco_jax.inference.videos import Predictions
from egoaco_jax.reports.draft_tiers import classes_by_tier, names_by_tier
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.vocabulary import Vocabulary

_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_TYPES = {".mp4": "video/mp4", ".mov": "video/quicktime", ".mpg": "video/mpeg", ".mpeg": "video/mpeg"}
_ASSOCIATION = "Symbolic_Association"
# ELAN does not unescape its URLs, so only what XML or the schema would refuse is escaped.
_NOT_IN_A_URL = re.compile(r"[\x00-\x1f\[\]\udc80-\udcff]|%(?![0-9A-Fa-f]{2})|#(?=.*#)")


def write_eaf(rows: Predictions, file: TextIO, video: Path, folder: Path | None = None) -> None:
    """`folder` is where the file will lie. Nothing is written for a video that fails."""
    segments = [segment for *_, segment in rows.of_video(video) if _ms(segment.start) < _ms(segment.stop)]
    if video in rows.failed:
        return
    date = f"{datetime.date.today()}T00:00:00"  # No more exact, so that a second try writes the same file.
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA, AUTHOR="", DATE=date, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    SubElement(header, "MEDIA_DESCRIPTOR", _link(video, folder))
    _add_tiers(root, segments, rows.vocabulary)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(root.findall("TIER/*")))
    SubElement(header, "PROPERTY", NAME=DRAFT_PROPERTY).text = content_digest(root)
    indent(root, "    ")
    print('<?xml version="1.0" encoding="UTF-8"?>', tostring(root, "unicode"), sep="\n", file=file)


def _link(video: Path, folder: Path | None) -> dict[str, str]:
    video = video.parent.resolve() / video.name
    urls = {"MEDIA_URL": f"file://{video.as_posix()}"}
    if folder:
        relative = Path(os.path.relpath(video, folder.resolve())).as_posix()
        urls["RELATIVE_MEDIA_URL"] = relative if relative.startswith("../") else f"./{relative}"
    escaped = {
        key: _NOT_IN_A_URL.sub(lambda odd: quote(os.fsencode(odd[0])), url) for key, url in urls.items()
    }
    return escaped | {"MIME_TYPE": _TYPES.get(video.suffix.lower(), "video/*")}


def _add_tiers(root: Element, segments: Sequence[Segment], vocabulary: Vocabulary) -> None:
    """The first tier has the times, and the others hang from it, so that they move and go with it."""
    names = [*classes_by_tier(vocabulary), CONFIDENCE]
    order = SubElement(root, "TIME_ORDER")
    tiers = [SubElement(root, "TIER", LINGUISTIC_TYPE_REF="segment", TIER_ID=names[0])]
    tiers += [
        SubElement(root, "TIER", LINGUISTIC_TYPE_REF="detail", PARENT_REF=names[0], TIER_ID=name)
        for name in names[1:]
    ]
    for index, segment in enumerate(segments):
        slots = {}
        for side, time in enumerate((segment.start, segment.stop), 1):
            slot = slots[f"TIME_SLOT_REF{side}"] = f"ts{2 * index + side}"
            SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(_ms(time)))
        ids = [f"a{index * len(tiers) + place + 1}" for place in range(len(tiers))]
        values = [*names_by_tier(vocabulary, segment).values(), f"{segment.confidence:.2f}"]
        for tier, own, value in zip(tiers, ids, values, strict=True):
            tag, links = ("ALIGNABLE", slots) if own == ids[0] else ("REF", {"ANNOTATION_REF": ids[0]})
            annotation = SubElement(
                SubElement(tier, "ANNOTATION"), f"{tag}_ANNOTATION", links, ANNOTATION_ID=own
            )
            SubElement(annotation, "ANNOTATION_VALUE").text = value
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="segment", TIME_ALIGNABLE="true")
    SubElement(
        root, "LINGUISTIC_TYPE", CONSTRAINTS=_ASSOCIATION, LINGUISTIC_TYPE_ID="detail", TIME_ALIGNABLE="false"
    )
    SubElement(root, "CONSTRAINT", DESCRIPTION="One for each parent annotation", STEREOTYPE=_ASSOCIATION)


def _ms(seconds: float) -> int:
    return round(1000 * seconds)
