"""Reads the annotations of EGTEA Gaze+, whose videos are already cut into clips."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

from egoaco_jax.errors import UserError

from .official import Request, find_media
from .segments import Annotations, Segment
from .tables import read_text

_FILES = {f"{half}{n}": f"{half}_split{n}.txt" for n in (1, 2, 3) for half in ("train", "test")}
_FPS = 24.0


def read_egtea(request: Request) -> Annotations:
    all_segments, classes = read_egtea_tables(request)
    segments = request.select(all_segments)
    settings = dataclasses.replace(request.settings, fps=_FPS)
    media = find_media(request, [segment.video for segment in segments], lambda clip: settings)
    order = {
        split: [clip for _, (clip, *_) in _rows(request, _FILES[split])]
        for split in request.chosen_splits(_FILES)
    }
    settings = media[segments[0].video].settings
    return Annotations("egtea", segments, media, settings, classes, {}, request.participants, order)


def read_egtea_tables(request: Request) -> tuple[list[Segment], dict[str, Any]]:
    """Each clip once, with all of the chosen splits that hold it, and the official classes."""
    verbs, nouns, actions = (_read_names(request, f"{task}_idx.txt") for task in ("verb", "noun", "action"))
    pairs = [_pair_of(action, verbs, nouns, request) for action in actions]
    segments: dict[str, Segment] = {}
    for split in request.chosen_splits(_FILES):
        for where, (clip, *ids) in _rows(request, _FILES[split]):
            action, *pair = (int(word) - 1 if word.isdecimal() else -1 for word in ids[:3] or ["?"])
            if not 0 <= action < len(pairs) or pairs[action] != pair:
                raise UserError(f"{where}: expected a clip and the matching ids of an action, verb and noun")
            label = verbs[pair[0]], nouns[pair[1]]
            segment = segments.get(clip) or Segment(
                clip, clip, None, None, label, (), where, clip.split("-")[0]
            )
            if split in segment.splits or segment.label != label:
                raise UserError(f"{where}: {clip} repeats or contradicts {segment.where}")
            segments[clip] = segment._replace(splits=(*segment.splits, split))
    return list(segments.values()), {"verbs": verbs, "nouns": nouns, "pairs": pairs}


def _rows(request: Request, name: str) -> Iterator[tuple[str, list[str]]]:
    path = request.annotation_file(name)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if words := line.split():
            yield f"{path}, row {number}", words


def _read_names(request: Request, name: str) -> list[str]:
    names: list[str] = []
    for where, (*words, official_id) in _rows(request, name):
        if official_id != str(len(names) + 1) or not words:
            raise UserError(f"{where}: expected a name and the id {len(names) + 1}")
        names.append(" ".join(words))
    return names


def _pair_of(action: str, verbs: list[str], nouns: list[str], request: Request) -> list[int]:
    """An action is named by its verb and nouns, as in `Turn on faucet` or `Pour oil,oil_container,pan`."""
    match = re.fullmatch(r"(.+) ([^ ,]+)(?:,\S+)?", action)
    if not match or match[1] not in verbs or match[2] not in nouns:
        raise UserError(
            f"{request.annotation_file('action_idx.txt')}: {action!r} is not a known verb and noun"
        )
    return [verbs.index(match[1]), nouns.index(match[2])]
