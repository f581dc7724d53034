"""ELAN's file format. pympi-ling is not used, since its parser expands entities."""

import collections
import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from egoaco_jax.errors import UserError
from egoaco_jax.text import tidy

from .marks import read_bytes
from .tiers import Span

DRAFT_PROPERTY = "egoaco-draft-1"  # Holds the `content_digest` of a draft as it was written.


class Link(NamedTuple):
    url: str
    relative_url: str
    is_sound: bool
    origin: float  # The time in this file at which the annotations' clock starts.


class Document(NamedTuple):
    path: Path
    links: list[Link]
    tiers: dict[str, list[Span]]
    is_unchanged_draft: bool


def read_eaf(path: Path) -> Document:
    root = parse_xml(read_bytes(path), str(path))
    if root.tag != "ANNOTATION_DOCUMENT":
        raise UserError(f"{path} is not an ELAN file: give the .eaf that ELAN saves")
    try:
        if any(header.get("TIME_UNITS", "milliseconds") != "milliseconds" for header in root.iter("HEADER")):
            raise ValueError("its times are not milliseconds")
        links = [_link(media.attrib) for media in root.iterfind("HEADER/MEDIA_DESCRIPTOR")]
        tiers = _tiers(root)
    except (KeyError, ValueError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"{path} is damaged: {cause}. Open it in ELAN, and save it again") from None
    written = root.findtext(f"HEADER/PROPERTY[@NAME='{DRAFT_PROPERTY}']")
    return Document(path, links, tiers, bool(written) and written == content_digest(root))


def parse_xml(content: bytes | str, name: str) -> Element:
    try:
        return ElementTree.fromstring(content, forbid_dtd=True)
    except DefusedXmlException:
        raise UserError(f"{name} has a DOCTYPE, which could declare entities: remove it") from None
    except (ParseError, LookupError, ValueError) as error:
        raise UserError(
            f"{name} is not well-formed XML ({error}). If it is an exported table, use `prepare csv`"
        ) from None


def content_digest(root: Element) -> str:
    times = [slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")]
    values = [value.text or "" for value in root.iter("ANNOTATION_VALUE")]
    return hashlib.sha256(json.dumps([times, values]).encode()).hexdigest()[:32]


def _link(media: Mapping[str, str]) -> Link:
    is_sound = media.get("MIME_TYPE", "").startswith("audio")
    origin = int(media.get("TIME_ORIGIN", 0)) / 1000
    return Link(media["MEDIA_URL"], media.get("RELATIVE_MEDIA_URL", ""), is_sound, origin)


def _tiers(root: Element) -> dict[str, list[Span]]:
    values = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    times = {slot: int(value) / 1000 for slot, value in values.items() if value}
    slots = {
        each.attrib["ANNOTATION_ID"]: (each.attrib["TIME_SLOT_REF1"], each.attrib["TIME_SLOT_REF2"])
        for each in root.iter("ALIGNABLE_ANNOTATION")
    }
    # A slot without a value lies between the timed ones that annotations lead to on either side.
    earliest = _Ends({stop: start for start, stop in slots.values() if not values[stop]})
    latest = _Ends({start: stop for start, stop in slots.values() if not values[start]})
    parents: dict[str, str] = {}
    divided: set[str] = set()
    for tier in root.iter("TIER"):
        own = {a.attrib["ANNOTATION_ID"]: a.attrib["ANNOTATION_REF"] for a in tier.iter("REF_ANNOTATION")}
        children = collections.Counter(own.values())
        # Siblings have an order within their parent's time, but no times of their own.
        divided |= {name for name, parent in own.items() if children[parent] > 1}
        parents |= own
    regions = _Ends(parents)
    dividers = _Ends({name: parent for name, parent in parents.items() if name not in divided})

    def spans(tier: Element) -> Iterator[Span]:
        for annotation in tier.iterfind("ANNOTATION/*"):
            name = annotation.attrib["ANNOTATION_ID"]
            start, stop = slots[region := regions.of(name)]
            bounds = times.get(earliest.of(start), 0.0), times.get(latest.of(stop), math.inf)
            is_timed = start in times and stop in times and dividers.of(name) == region
            yield Span(*bounds, tidy(annotation.findtext("ANNOTATION_VALUE", "")), region, is_timed)

    return {tier.attrib["TIER_ID"]: list(spans(tier)) for tier in root.iter("TIER")}


class _Ends:
    """Where chains of references end. Each is walked once."""

    def __init__(self, steps: Mapping[str, str]) -> None:
        self._steps = dict(steps)

    def of(self, name: str) -> str:
        walked = set()
        while name in self._steps:
            if name in walked:
                raise ValueError(f"{name} refers to itself")
            walked.add(name)
            name = self._steps[name]
        self._steps.update(dict.fromkeys(walked, name))
        return name
