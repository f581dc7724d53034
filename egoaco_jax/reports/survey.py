"""Looking at a dataset: a summary in text, a contact sheet, and a reading of every record."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

import numpy as np
from tqdm import tqdm

from egoaco_jax import console
from egoaco_jax.data.dataset import Clip, Dataset, open_dataset
from egoaco_jax.data.index import CONTACT_SHEET
from egoaco_jax.data.verify import verify_records
from egoaco_jax.data.watched import duration
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location, check_writable, located
from egoaco_jax.reports.contact_sheet import check_sheet, write_sheet
from egoaco_jax.vocabulary import names_in

_SHOWN_CLASSES = 5
_RARE = 5


@dataclasses.dataclass(frozen=True)
class Survey:
    """What `inspect` found. It prints as the command's report."""

    clips: dict[str, int]  # By split.
    classes: dict[str, dict[str, collections.Counter[str]]]  # Clips by split, task and class.
    summary: str
    verified_records: int | None
    sheet: Location | None

    def __str__(self) -> str:
        verified = [f"All {self.verified_records:,} records are sound."] if self.verified_records else []
        sheet = [f"Contact sheet: {self.sheet}"] if self.sheet else []
        return "\n".join([self.summary, "", *verified, *sheet])


def inspect(
    dataset: str | os.PathLike[str],
    *,
    split: str | None = None,
    verify: bool = False,
    sheet: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Survey:
    """`egoaco inspect`. The contact sheet goes to `sheet`, or else into the dataset's folder."""
    opened = open_dataset(dataset)
    splits = {name: opened[name] for name in ([split] if split else opened)}
    path = located(sheet) if sheet else None
    if path:
        check_sheet(path, opened.path, overwrite)
    elif _is_writable(opened.path):
        path = opened.path / CONTACT_SHEET
    else:
        console.say(f"{opened.path} is read-only: give --sheet FILE for a contact sheet.")
    classes = {name: _count_classes(clips) for name, clips in splits.items()}
    lines = [*_overview(opened), "", *_length_table(opened, list(splits))]
    lines += ["", *_background(opened, list(splits))]
    lines += [line for name in splits for line in _balance(name, classes[name])]
    verified = verify_records(opened) if verify else None
    if path:
        write_sheet(path, opened.path, splits[split] if split else opened.clips())
    sizes = {name: len(clips) for name, clips in splits.items()}
    return Survey(sizes, classes, "\n".join(lines), verified, path)


def _is_writable(folder: Location) -> bool:
    with contextlib.suppress(UserError):
        check_writable(folder)
        return True
    return False


def _count_classes(clips: Sequence[Clip]) -> dict[str, collections.Counter[str]]:
    counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for label in filter(None, (clip.label for clip in clips)):
        for task, name in names_in(label).items():
            counts[task][name] += 1
    return dict(counts)


def _overview(dataset: Dataset) -> Iterator[str]:
    settings, clips = dataset.settings, list(dataset.clips())
    sizes = collections.Counter(f"{clip.size[1]}×{clip.size[0]}" for clip in clips)
    rate = f"{settings.fps:g} fps" if settings.fps else "each video's own rate"
    yield f"{dataset.path}: {dataset.name} dataset {dataset.fingerprint}"
    yield (
        f"{len(clips):,} clips of {len({clip.video for clip in clips}):,} videos; "
        f"{len(dataset.records['rgb']):,} frames in {tqdm.format_sizeof(dataset.num_bytes, 'B')}"
    )
    yield f"Frames: {', '.join(size for size, _ in sizes.most_common(_SHOWN_CLASSES))} at {rate}"
    yield f"Flow: {settings.flow_method}, ±{settings.flow_bound:g} px" if dataset.has_flow else "Flow: none"
    if dataset.subset:
        yield f"Only participants {', '.join(dataset.subset)}"
    if dataset.skipped_videos:
        yield f"Left out as damaged: {', '.join(dataset.skipped_videos)}"


def _length_table(dataset: Dataset, splits: Sequence[str]) -> list[str]:
    rows: list[tuple[str, ...]] = [
        ("split", "clips", "labelled", "videos", "frames (min/median/max)", "seconds")
    ]
    for name in splits:
        clips = list(dataset[name])
        frames = np.percentile([clip.num_frames for clip in clips], (0, 50, 100))
        seconds = np.percentile([clip.stop - clip.start for clip in clips], (0, 50, 100))
        counts = len(clips), sum(bool(clip.label) for clip in clips), len({clip.video for clip in clips})
        lengths = "/".join(f"{n:.0f}" for n in frames), "/".join(f"{s:.1f}" for s in seconds)
        rows.append((name, *(f"{count:,}" for count in counts), *lengths))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def _background(dataset: Dataset, splits: Sequence[str]) -> Iterator[str]:
    if not dataset.watched:
        yield "No background is stored, so timelines can be neither learned nor scored."
        return
    yield str(dataset.watched.account)
    for name in splits:
        if stretches := dataset.stretches(name):
            seconds = sum(stretch.frames.num_frames / stretch.frames.fps for stretch in stretches)
            idle = sum(len(gap) / stretch.frames.fps for stretch in stretches for gap in stretch.gaps())
            count, share = f"{len(stretches):,} stretch{'es' * (len(stretches) > 1)}", idle / seconds
            yield f"  {name}: {duration(seconds)} watched in {count}, {share:.0%} of it between clips"


def _balance(name: str, classes: dict[str, collections.Counter[str]]) -> Iterator[str]:
    if classes:
        yield f"\n{name}"
    for task, counts in classes.items():
        commonest = ", ".join(
            f"{label} {n / counts.total():.0%}" for label, n in counts.most_common(_SHOWN_CLASSES)
        )
        rare = sum(count < _RARE for count in counts.values())
        yield f"  {len(counts):,} {task}s, {rare:,} with under {_RARE} clips: {commonest}"
