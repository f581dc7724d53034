"""Checks across the rows of a user's tables, and what rows may leave out: splits and ids."""

import collections
from pathlib import PurePosixPath

from egoaco_jax import console

from .background import separated
from .segments import Segment, duplicate_ids, refuse_rows

_RIVALS: dict[tuple[str, ...], list[tuple[str]]] = {
    ("train",): [("validation",), ("test",)],
    ("validation",): [("train",)],
    ("test",): [("train",)],
}


def finished(tables: dict[str, list[Segment]]) -> list[Segment]:
    """All tables' rows, checked, with ids and the splits that follow from others. Background comes last."""
    clips, stated = separated(with_all_splits(tables))
    refuse_rows(duplicate_ids(clips) + repeated_rows(clips))
    return with_ids(clips) + stated


def with_all_splits(tables: dict[str, list[Segment]]) -> list[Segment]:
    """Where only some tables have splits, the others' rows follow their video, and a new video trains."""
    stated = set(separated([segment for segments in tables.values() for segment in segments])[1])
    unsplit = [name for name, segments in tables.items() if not any(segment.splits for segment in segments)]
    sides: dict[str, set[str]] = collections.defaultdict(set)
    stated_sides: dict[str, set[str]] = collections.defaultdict(set)
    problems = []
    for segment in (segment for name in tables if name not in unsplit for segment in tables[name]):
        if segment in stated:
            stated_sides[segment.video].update(segment.splits)
        elif segment.label and not segment.splits:
            problems.append(f"{segment.where}: the split is empty, unlike other rows'")
        elif segment.label:
            sides[segment.video].update(segment.splits)

    def placed(segment: Segment) -> Segment:
        if segment.splits or not segment.label or segment in stated or len(unsplit) == len(tables):
            return segment
        splits = tuple(sorted(sides.get(segment.video) or stated_sides.get(segment.video) or ["train"]))
        if len(splits) > 1:
            problems.append(
                f"{segment.where}: {segment.video} is in {' and '.join(splits)}: add a split column"
            )
        return segment._replace(splits=splits)

    refuse_rows(problems)
    segments = [placed(segment) for segments in tables.values() for segment in segments]
    refuse_rows(problems)
    for name in unsplit if len(unsplit) < len(tables) else ():
        console.say(f"{name} has no splits: its labelled rows join their video's split, or else train.")
    return segments


def repeated_rows(segments: list[Segment]) -> list[str]:
    """A labelled segment may recur only in splits of the user's own, as it does in folds."""
    firsts: dict[tuple[str, float, float | None], dict[tuple[str, ...], Segment]] = collections.defaultdict(
        dict
    )
    problems = []
    for segment in (segment for segment in segments if segment.label):
        earlier = firsts[segment.video, segment.start or 0, segment.stop]
        first = next(iter(earlier.values()), segment)
        rivals = [earlier[splits] for splits in _RIVALS.get(segment.splits, ()) if splits in earlier]
        if first.label != segment.label:
            problems.append(f"{segment.where}: the same segment has another label in {first.where}. Keep one")
        elif segment.splits in earlier:
            problems.append(f"{segment.where}: repeats {earlier[segment.splits].where}. Keep one")
        elif rivals:
            split = rivals[0].splits[0]
            problems.append(f"{segment.where}: the same segment is in {split} by {rivals[0].where}. Keep one")
        earlier.setdefault(segment.splits, segment)
    return problems


def with_ids(segments: list[Segment]) -> list[Segment]:
    """A row without an id is named after its video and its place among that video's rows."""
    taken = {segment.id for segment in segments}
    counts: collections.Counter[str] = collections.Counter()
    named = []
    for segment in segments:
        stem, name = PurePosixPath(segment.video).stem, segment.id
        while not name or (not segment.id and name in taken):
            name = f"{stem}_{counts[stem]}"
            counts[stem] += 1
        named.append(segment._replace(id=name))
    return named
