"""Reads the annotations of EPIC-KITCHENS-55 and -100."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings

from .official import Request, find_media
from .segments import Annotations, Segment, duplicate_ids, refuse_rows
from .tables import read_table

_FIRST_BARADEL_VALIDATION = "P26"
_TIMESTAMP = re.compile(r"(\d\d):(\d\d):(\d\d(?:\.\d+)?)")


class _File(NamedTuple):
    name: str
    is_labelled: bool
    splits: tuple[str, ...]


_FILES = {
    "epic55": (
        _File("EPIC_train_action_labels.csv", True, ("train", "baradel_train", "baradel_validation")),
        _File("EPIC_test_s1_timestamps.csv", False, ("test_s1",)),
        _File("EPIC_test_s2_timestamps.csv", False, ("test_s2",)),
    ),
    "epic100": (
        _File("EPIC_100_train.csv", True, ("train", "train_and_validation")),
        _File("EPIC_100_validation.csv", True, ("validation", "train_and_validation")),
        _File("EPIC_100_test_timestamps.csv", False, ("test",)),
    ),
}
_ID_COLUMNS = {"epic55": "uid", "epic100": "narration_id"}

# How the official frames and flow were extracted from each edition's new videos, whatever their own rate.
# A dataset that has flow gets the true gap of the older edition from `epic_flow.py`.
_EXTRACTION: dict[str, dict[str, Any]] = {
    "epic55": {"fps": 60.0, "flow_bound": 25.0, "flow_stride": 2, "flow_gap": 3},
    "epic100": {"fps": 50.0, "flow_bound": 8.0, "flow_stride": 1, "flow_gap": 1},
}


def _edition_of(video: str) -> str:
    return "epic100" if re.fullmatch(r"P\d\d_1\d\d", video) else "epic55"


def frame_number(seconds: float, video: str) -> int:
    """The official frame, counted from 1, of a time in a video."""
    return max(1, math.floor(seconds * _EXTRACTION[_edition_of(video)]["fps"]))


def read_epic(edition: str, request: Request) -> Annotations:
    all_segments, classes, official = read_epic_tables(edition, request)
    segments = request.select(all_segments)

    def settings_of(video: str) -> FrameSettings:
        return dataclasses.replace(request.settings, **_EXTRACTION[_edition_of(video)])

    media = find_media(request, sorted({segment.video for segment in segments}), settings_of)
    # Models treat a new video like the newest kind that they were trained on.
    settings = media[max(media, key=lambda video: _edition_of(video) == "epic100")].settings
    return Annotations(edition, segments, media, settings, classes, official, request.participants)


def read_epic_tables(edition: str, request: Request) -> tuple[list[Segment], dict[str, Any], dict[str, Any]]:
    """The segments of the chosen splits, the class names, and what the official metrics need."""
    files = _FILES[edition]
    splits = request.chosen_splits(dict.fromkeys(split for file in files for split in file.splits))
    classes = {f"{task}s": _read_classes(edition, task, request) for task in ("verb", "noun")}
    segments = [
        segment._replace(splits=tuple(split for split in segment.splits if split in splits))
        for file in files
        if set(file.splits) & set(splits)
        for segment in _read_segments(edition, file, classes, request)
    ]
    refuse_rows(duplicate_ids(segments))
    sizes = {split: sum(split in segment.splits for segment in segments) for split in splits}
    lists = _epic55_lists(request) if edition == "epic55" else _epic100_lists(request)
    return segments, classes, {**lists, "split_sizes": sizes}


def _read_segments(edition: str, file: _File, classes: dict[str, Any], request: Request) -> Iterator[Segment]:
    path = request.annotation_file(file.name)
    columns = (_ID_COLUMNS[edition], "participant_id", "video_id", "start_timestamp", "stop_timestamp")
    problems = []
    for number, cells in read_table(path, columns + ("verb_class", "noun_class") * file.is_labelled):
        name, participant, video, *timestamps = (cells[column] for column in columns)
        where = f"{path}, row {number}"
        try:
            start, stop = map(_seconds, timestamps)
            if stop < start:
                raise ValueError("the stop is before the start")
            tasks = ("verb", "noun") * file.is_labelled
            label = tuple(_class_name(classes[f"{task}s"], cells[f"{task}_class"]) for task in tasks)
        except ValueError as error:
            problems.append(f"{where}: {error}")
            continue
        other_half = "baradel_validation" if participant < _FIRST_BARADEL_VALIDATION else "baradel_train"
        splits = tuple(split for split in file.splits if split != other_half)
        numbers = frame_number(start, video), frame_number(stop, video)
        yield Segment(name, video, start, stop, label or None, splits, where, participant, numbers)
    refuse_rows(problems)


def _seconds(timestamp: str) -> float:
    """Not rounded: the official frame numbers carry this very sum's floating-point error."""
    if not (match := _TIMESTAMP.fullmatch(timestamp)):
        raise ValueError(f"{timestamp!r} is not HH:MM:SS.ff; use the official file as it was published")
    return int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])


def _class_name(names: list[str], official_id: str) -> str:
    if not official_id.isdecimal() or int(official_id) >= len(names):
        raise ValueError(f"class {official_id!r} is not one of the official 0 to {len(names) - 1}")
    return names[int(official_id)]


def _read_classes(edition: str, task: str, request: Request) -> list[str]:
    name, id_column, key_column = {
        "epic55": (f"EPIC_{task}_classes.csv", f"{task}_id", "class_key"),
        "epic100": (f"EPIC_100_{task}_classes.csv", "id", "key"),
    }[edition]
    ids, keys = _column(request, name, id_column), _column(request, name, key_column, str)
    if sorted(ids) != list(range(len(ids))) or len(set(keys)) < len(keys):
        raise UserError(f"{request.annotation_file(name)} must name each class from 0 up exactly once")
    return [key for _, key in sorted(zip(ids, keys, strict=True))]


def _column(request: Request, name: str, column: str, kind: Callable[[str], Any] = int) -> list[Any]:
    path = request.annotation_file(name)
    try:
        return [kind(row.cells[column]) for row in read_table(path, [column])]
    except ValueError as error:
        raise UserError(f"{path}, column {column}: {error}") from None


def _epic55_lists(request: Request) -> dict[str, Any]:
    halves = (_column(request, "EPIC_many_shot_actions.csv", f"{task}_class") for task in ("verb", "noun"))
    return {
        "many_shot_verbs": _column(request, "EPIC_many_shot_verbs.csv", "verb_class"),
        "many_shot_nouns": _column(request, "EPIC_many_shot_nouns.csv", "noun_class"),
        "many_shot_actions": [list(pair) for pair in zip(*halves, strict=True)],
    }


def _epic100_lists(request: Request) -> dict[str, Any]:
    return {
        "tail_verbs": _column(request, "EPIC_100_tail_verbs.csv", "verb"),
        "tail_nouns": _column(request, "EPIC_100_tail_nouns.csv", "noun"),
        "unseen_participants": {
            split: _column(request, f"EPIC_100_unseen_participant_ids_{split}.csv", "participant_id", str)
            for split in ("validation", "test")
        },
    }
