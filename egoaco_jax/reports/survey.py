"""Looking at a dataset: a summary in text, a contact sheet, and a reading of every record."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from tqdm import tqdm

from egoaco_jax import console
from egoaco_jax.cores import usable_cores
from egoaco_jax.data.dataset import Clip, Dataset
from egoaco_jax.data.records import READ_ERRORS, Records
from egoaco_jax.errors import UserError

_SHOWN_CLASSES = 5
_RARE = 5
_THUMBNAIL = (200, 112)
_FRAMES_A_CLIP, _SHEET_COLUMNS, _CAPTION, _MARGIN = 4, 2, 22, 8


def summarise(dataset: Dataset, splits: Sequence[str]) -> str:
    lines = [*_overview(dataset), "", *_length_table(dataset, splits)]
    for name in splits:
        lines += _balance(name, dataset[name])
    return "\n".join(lines)


def _overview(dataset: Dataset) -> Iterator[str]:
    settings, clips = dataset.settings, list(dataset.clips())
    disk = sum(path.stat().st_size for path in dataset.path.glob("*.array_record-*"))
    sizes = collections.Counter(f"{clip.size[1]}×{clip.size[0]}" for clip in clips)
    rate = f"{settings.fps:g} fps" if settings.fps else "each video's own rate"
    yield f"{dataset.path}: {dataset.name} dataset {dataset.fingerprint}"
    yield (
        f"{len(clips):,} clips of {len({clip.video for clip in clips}):,} videos; "
        f"{len(dataset.records['rgb']):,} frames in {tqdm.format_sizeof(disk, 'B')}"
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
        counts = len(clips), sum(clip.verb is not None for clip in clips), len({clip.video for clip in clips})
        lengths = "/".join(f"{n:.0f}" for n in frames), "/".join(f"{s:.1f}" for s in seconds)
        rows.append((name, *(f"{count:,}" for count in counts), *lengths))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def _balance(name: str, clips: Sequence[Clip]) -> Iterator[str]:
    labels = [(clip.verb, clip.noun, f"{clip.verb} {clip.noun}") for clip in clips if clip.verb]
    if labels:
        yield f"\n{name}"
    for task, names in zip(("verbs", "nouns", "actions"), zip(*labels, strict=True), strict=False):
        counts = collections.Counter(names)
        commonest = ", ".join(
            f"{label} {n / len(labels):.0%}" for label, n in counts.most_common(_SHOWN_CLASSES)
        )
        rare = sum(count < _RARE for count in counts.values())
        yield f"  {len(counts):,} {task}, {rare:,} with under {_RARE} clips: {commonest}"


def contact_sheet(clips: Sequence[Clip], count: int) -> Image.Image:
    """A strip of frames for each of `count` clips, spread over the labelled ones if there are any."""
    clips = [clip for clip in clips if clip.verb] or clips
    chosen = [clips[i] for i in np.unique(np.linspace(0, len(clips) - 1, count).astype(int))]
    width, height = _FRAMES_A_CLIP * _THUMBNAIL[0] + _MARGIN, _THUMBNAIL[1] + _CAPTION + _MARGIN
    rows = -(-len(chosen) // _SHEET_COLUMNS)
    sheet = Image.new("RGB", (_SHEET_COLUMNS * width + _MARGIN, rows * height + _MARGIN), "white")
    font = _font()
    for place, clip in enumerate(chosen):
        strip = Image.new("RGB", (width - _MARGIN, height - _MARGIN), "white")
        label = f"{clip.verb} {clip.noun}" if clip.verb else "unlabelled"
        caption = f"{label}  |  {clip.id}  |  {clip.start:.1f} to {clip.stop:.1f} s"
        ImageDraw.Draw(strip).text((0, 2), caption[:200], "black", font)
        frames = clip.frames(np.linspace(0, clip.num_frames - 1, _FRAMES_A_CLIP).round())
        for column, frame in enumerate(frames):
            strip.paste(ImageOps.pad(Image.fromarray(frame), _THUMBNAIL), (column * _THUMBNAIL[0], _CAPTION))
        row, column = divmod(place, _SHEET_COLUMNS)
        sheet.paste(strip, (_MARGIN + column * width, _MARGIN + row * height))
    return sheet


def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font lacks most accents, so a system font is preferred."""
    for name in ("DejaVuSans.ttf", "Arial.ttf"):
        try:
            return ImageFont.truetype(name, 14)
        except OSError:
            continue
    return ImageFont.load_default(14)


def verify(dataset: Dataset) -> int:
    """Reads and decodes every record, and returns how many. Raises an error that names all bad shards."""
    shards = [
        (records, numbers) for records in dataset.records.values() for numbers in records.shard_ranges()
    ]
    total = sum(len(numbers) for _, numbers in shards)
    with console.progress("Verifying", total, "records") as bar, ThreadPoolExecutor(usable_cores()) as pool:
        faults = list(pool.map(_first_fault, *zip(*shards, strict=True), itertools.repeat(bar)))
    if named := [f"\n  {fault}" for fault in faults if fault]:
        raise UserError(f"delete these damaged shards, and run `egoaco prepare` again:{''.join(named)}")
    return total


def _first_fault(records: Records, numbers: range, bar: tqdm) -> str | None:
    for number in numbers:
        try:
            records.decode(number, "GRAY")
        except READ_ERRORS as error:
            return f"{records.path_of(number)}, record {number - numbers.start}: {error}"
        bar.update()
    return None
