"""`prepare`: from annotations and videos to a dataset."""

import dataclasses
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from egoaco_jax import console
from egoaco_jax.data.dataset import open_dataset
from egoaco_jax.errors import UserError
from egoaco_jax.files import Location, located, on_disk
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.video.probe import MAX_FPS
from egoaco_jax.vocabulary import names_in

from .background import separated
from .bucket import convert_anywhere
from .convert import Options
from .egtea import read_egtea
from .epic import read_epic
from .epic_flow import with_official_span
from .filling import default_workers
from .kinds import KINDS
from .marks import Choices
from .official import Request
from .segments import Segment

_SHOWN_NAMES = 30

AnyPath = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Prepared:
    """After a dry run, or a part that was not the last, it has only `path` and `classes`."""

    path: Location
    classes: dict[str, tuple[str, ...]]  # The names that were read, by task.
    fingerprint: str | None = None
    clips: dict[str, int] = dataclasses.field(default_factory=dict)  # By split.
    skipped_videos: tuple[str, ...] = ()

    @property
    def is_complete(self) -> bool:
        return self.fingerprint is not None

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {split}" for split, count in self.clips.items())
        return f"{self.path}: {counts} clips" if self.is_complete else f"{self.path}: not complete"


def prepare(
    kind: str = "csv",
    *,
    annotations: AnyPath | Sequence[AnyPath] = (),
    out: AnyPath,
    videos: AnyPath | None = None,
    frames: AnyPath | None = None,
    columns: Mapping[str, str] | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    tier: str | Sequence[str] = (),
    noun_tier: str | Sequence[str] = (),
    camera: int | None = None,
    subject: str | Sequence[str] = (),
    observation: str | Sequence[str] = (),
    modifier: int | None = None,
    annotator: str | int | Sequence[str | int] = (),
    frame_rate: float | None = None,
    drafts: bool = False,
    pairs: bool = False,
    fps: float | None = None,
    participants: str | Sequence[str] = (),
    splits: str | Sequence[str] = (),
    flow: bool = False,
    compute_flow: bool = False,
    background: bool | None = None,
    short_side: int = FrameSettings.short_side,
    quality: int = FrameSettings.jpeg_quality,
    workers: int | None = None,
    part: tuple[int, int] = Options.part,
    shard_frames: int = Options.shard_frames,
    skip_damaged: bool = False,
    dry_run: bool = False,
    overwrite: bool = False,
) -> Prepared:
    """`egoaco prepare KIND`. Each argument is the flag of the same name."""
    if kind not in KINDS:
        raise UserError(f"there is no kind {kind!r} of annotations: choose from {', '.join(KINDS)}")
    read, takes = KINDS[kind].read, KINDS[kind].arguments
    choices = Choices(
        tier=_names(tier),
        noun_tier=_names(noun_tier),
        camera=None if camera is None else _between("camera", camera, 1, 99),
        subject=_names(subject),
        observation=_names(observation),
        modifier=None if modifier is None else _between("modifier", modifier, 0, 99),
        annotator=_names(annotator),
        frame_rate=None if frame_rate is None else _between("frame-rate", frame_rate, 1.0, MAX_FPS),
        drafts=drafts,
        pairs=pairs,
        columns=columns,
        encoding=encoding,
        sheet=sheet,
    )
    others = {"annotations": annotations, "frames": frames, "participants": participants, "splits": splits}
    _refuse_others(kind, vars(choices) | others | {"fps": fps})
    if (videos is None) == (frames is None):
        raise UserError("give --videos" + ("" if read else " or --frames, and not both"))
    several = annotations if isinstance(annotations, list | tuple) else [annotations]
    named = (_path("annotations", path) for path in several if "annotations" in takes)
    paths = list({os.path.realpath(path): path for path in named}.values())
    if "annotations" in takes and (not paths or (not read and len(paths) > 1)):
        raise UserError(f"--annotations takes {f'one or more {KINDS[kind].files}' if read else 'one folder'}")
    root = _path("videos", videos) if frames is None else _path("frames", frames)
    folder = located(_given("out", out))
    settings = FrameSettings(
        _between("short-side", short_side, 16, 2160),
        _between("quality", quality, 1, 100),
        None if fps is None else _between("fps", fps, 0.1, MAX_FPS),
    )
    options = Options(
        default_workers() if workers is None else _between("workers", workers, 1, 1024),
        bool(flow or compute_flow),
        _between("shard-frames", shard_frames, 1, 10**6),
        _checked_part(part),
        skip_damaged,
        dry_run,
        overwrite,
        background,
    )
    if read:
        table = read(paths, root, settings, choices)
    else:
        chosen = _words(participants, str.upper), _words(splits, str.lower)
        request = Request(paths[0], root, frames is not None, settings, *chosen, flow and not compute_flow)
        table = read_egtea(request) if kind == "egtea" else read_epic(kind, request)
        if options.has_flow:
            table = with_official_span(table, folder, overwrite)
    classes = _classes(separated(table.segments)[0])
    _show(classes)
    if not convert_anywhere(table, folder, options):
        return Prepared(folder, classes)
    dataset = open_dataset(folder)
    clips = {name: len(split) for name, split in dataset.items()}
    return Prepared(folder, classes, dataset.fingerprint, clips, dataset.skipped_videos)


def _classes(segments: Iterable[Segment]) -> dict[str, tuple[str, ...]]:
    named = [names_in(label) for label in {segment.label for segment in segments} if label]
    tasks = dict.fromkeys(task for names in named for task in names)
    return {task: tuple(sorted({names[task] for names in named if task in names})) for task in tasks}


def _show(classes: dict[str, tuple[str, ...]]) -> None:
    """A wrong encoding or column shows here. It garbles the names beyond ASCII, so those come first."""
    for task in ("verb", "noun") if "verb" in classes else classes:
        names = sorted(classes[task], key=str.isascii)
        rest = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
        console.say(f"{len(names):,} {task}{'s' * (len(names) > 1)}: {', '.join(names[:_SHOWN_NAMES])}{rest}")


def _refuse_others(kind: str, arguments: Mapping[str, Any]) -> None:
    given = (name for name, value in arguments.items() if value and name not in KINDS[kind].arguments)
    if flags := [f"--{name.replace('_', '-')}" for name in given]:
        raise UserError(f"`prepare {kind}` does not take {' or '.join(flags)}")


def _names(names: Any) -> tuple[str, ...]:
    return tuple(map(str, [names] if isinstance(names, str | int) else names or ()))


def _path(flag: str, path: Any) -> Path:
    return on_disk(_given(flag, path), f"--{flag}").expanduser()


def _given(flag: str, path: Any) -> AnyPath:
    if not isinstance(path, str | os.PathLike) or path == "":
        raise UserError(f"--{flag} must be a path, not {path!r}")
    return path


def _between(flag: str, value: Any, lowest: float, highest: float) -> Any:
    """The number, of the same type as `lowest`, so that 10 and 10.0 give one dataset."""
    is_whole = isinstance(lowest, int)
    if (
        not isinstance(value, numbers.Integral if is_whole else numbers.Real)
        or not lowest <= float(value) <= highest
    ):
        raise UserError(
            f"--{flag} {value!r} is not a {'whole ' * is_whole}number between {lowest} and {highest}"
        )
    return type(lowest)(float(value))


def _checked_part(part: Any) -> tuple[int, int]:
    match part:
        case (int(number), int(total)) if 1 <= number <= total:
            return number, total
    raise UserError(
        f"--part {part!r} is not a part: four parts are 1/4 to 4/4, or (1, 4) to (4, 4) in Python"
    )


def _words(values: str | Sequence[str], case: Callable[[str], str]) -> tuple[str, ...]:
    text = values if isinstance(values, str) else " ".join(map(str, values))
    return tuple(sorted(set(case(text).replace(",", " ").split())))
