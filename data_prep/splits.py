"""Draws a validation split where the annotations have none, and looks for leaks in one that they have."""

import collections
import hashlib
import math
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from egoaco_jax import console
from egoaco_jax.data.recordings import recordings
from egoaco_jax.vocabulary import names_in

from .segments import Segment, listing

VALIDATION_SHARE = 0.2
_LARGEST_SHARE = 1 / 3


class Memory(NamedTuple):
    """What a dataset's earlier versions did with today's videos."""

    trained: Collection[str] = ()
    held_out: Collection[str] = ()
    is_same_table: bool = False  # `held_out` was drawn for these very videos and labels.


def with_splits(segments: list[Segment], footage: Mapping[str, str], memory: Memory) -> list[Segment]:
    """Draws by recording, since clips of one look alike, unless the file has splits."""
    held_out: Collection[str] = ()
    if is_drawn(segments):
        held_out = memory.held_out if memory.is_same_table else draw(segments, footage, memory)
        _announce([segment for segment in segments if segment.label], held_out, memory)

    def drawn(segment: Segment) -> str:
        if not segment.label:
            return "test"
        return "validation" if segment.video in held_out else "train"

    return [segment._replace(splits=segment.splits or (drawn(segment),)) for segment in segments]


def is_drawn(segments: Iterable[Segment]) -> bool:
    return not any(segment.splits for segment in segments)


def draw(segments: list[Segment], footage: Mapping[str, str], memory: Memory) -> set[str]:
    """The videos to hold out."""
    recording_of = recordings(footage)
    classes: dict[str, set[tuple[str, str]]] = collections.defaultdict(set)
    for segment in segments:
        if segment.label:
            classes[recording_of[segment.video]].update(names_in(segment.label).items())
    teachers = collections.Counter(name for names in classes.values() for name in names)
    trained, were_held_out = (
        {recording_of[v] for v in videos} for videos in (memory.trained, memory.held_out)
    )
    # Without a memory, a fixed threshold is what keeps a recording on its side when others are added.
    # With one, nothing trained can move, and new recordings can make up the share.
    threshold, wanted = (0, round(VALIDATION_SHARE * len(classes))) if trained else (VALIDATION_SHARE, 1)
    most = math.ceil(_LARGEST_SHARE * len(classes))
    chosen: set[str] = set()
    for recording in sorted(classes.keys() - trained, key=lambda r: (r not in were_held_out, _lot(r))):
        is_due = len(chosen) < max(wanted, 1) or recording in were_held_out or _lot(recording) < threshold
        if is_due and len(chosen) < most and all(teachers[name] > 1 for name in classes[recording]):
            chosen.add(recording)
            teachers.subtract(classes[recording])
    return {segment.video for segment in segments if segment.label and recording_of[segment.video] in chosen}


def _lot(recording: str) -> float:
    """From 0 to 1, by content alone."""
    return int.from_bytes(hashlib.sha256(recording.encode()).digest()[:8]) / 2**64


def _announce(labelled: list[Segment], held_out: Collection[str], memory: Memory) -> None:
    videos = {segment.video for segment in labelled}
    learned = {segment.label for segment in labelled if segment.video not in held_out}
    if unlearned := {" ".join(s.label) for s in labelled if s.label and s.label not in learned}:
        console.say(
            "warning: this dataset keeps its earlier split, which has no training clip of these classes. "
            f"A new --out folder gets one that has:{listing(sorted(unlearned), limit=10)}"
        )
    if held_out:
        console.say(
            f"No splits are given, so {len(held_out)} of {len(videos)} videos go to validation."
            + listing(sorted(held_out), limit=10)
        )
    elif videos:
        earlier = ", or has been in `train` in this dataset" if memory.trained else ""
        console.say(
            "No splits are given, and no video can be held out, so all go to train: each recording has "
            f"the only examples of some class{earlier}. To hold some out, add another recording of the "
            "same classes, or use a table with a split column."
        )
