"""A model's logits for every clip of a split, with all that is needed to judge them later."""

from __future__ import annotations

import dataclasses
import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from etils import epath

from egoaco_jax.errors import NewerFormat, UserError
from egoaco_jax.files import absolute, check_writable, located, write_keeping_earlier
from egoaco_jax.vocabulary import Label, Vocabulary

if TYPE_CHECKING:
    from egoaco_jax.data.dataset import Dataset

FORMAT_VERSION = 2  # added the fields from `places` on
_HEADER = "egoaco_scores"
_UNREADABLE = (ValueError, LookupError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


class Place(NamedTuple):
    """Where a clip is. `footage` stands for its video's content, and is empty if the dataset lacks that."""

    video: str
    footage: str
    start: float
    stop: float


class Source(NamedTuple):
    """What gave the scores. The defaults are for files of format version 1."""

    weights: str = "not recorded"
    step: int | None = None
    steps: int | None = None
    views: int | None = None
    crop: str = "not recorded"
    chosen_on_these_clips: bool = False
    knows_what_it_saw: bool = False  # if not, clips that are not marked as seen may have been


@dataclasses.dataclass(frozen=True, eq=False)
class Scores:
    ids: tuple[str, ...]
    vocabulary: Vocabulary
    logits: Mapping[str, np.ndarray]  # task -> float32 [clips, classes]
    labels: tuple[Label | None, ...]
    participants: tuple[str | None, ...]
    split: str
    dataset: str = "csv"
    fingerprint: str = ""
    # The challenge's class and participant lists. Their class ids index `vocabulary`.
    official: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    skipped_videos: tuple[str, ...] = ()
    # What the model learnt from, on EPIC-KITCHENS-100's scale: sls_pt, sls_tl and sls_td.
    supervision: Mapping[str, int] = dataclasses.field(default_factory=dict)
    places: tuple[Place, ...] = ()  # one for each clip, or none in format version 1
    seen: frozenset[int] = frozenset()  # the rows whose footage the model has learned from
    from_seen_video: frozenset[int] = frozenset()  # those of a video that it has learned from any part of
    source: Source = dataclasses.field(default_factory=Source)
    # By task, what each clip's logits are divided by for calibrated probabilities. Empty without calibration.
    temperatures: Mapping[str, tuple[float, ...]] = dataclasses.field(default_factory=dict)
    set_the_temperatures: bool = False  # whether these videos did or may have, so that they cannot judge them

    def __post_init__(self) -> None:
        for task in self.vocabulary.tasks:
            expected = (len(self.ids), len(self.vocabulary.names(task)))
            if self.logits[task].shape != expected:
                raise ValueError(f"the {task} logits have shape {self.logits[task].shape}, not {expected}")

    @property
    def has_held_out_labels(self) -> bool:
        return any(label and row not in self.seen for row, label in enumerate(self.labels))

    @property
    def judged_labels(self) -> list[Label | None]:
        """The labels that enter the figures: those of held-out clips or, if there are none, all."""
        left_out = self.seen if self.has_held_out_labels else ()
        return [None if row in left_out else label for row, label in enumerate(self.labels)]

    @property
    def judged_rows(self) -> list[int]:
        return [row for row, label in enumerate(self.judged_labels) if label]

    @classmethod
    def of_split(
        cls,
        dataset: Dataset,
        split: str,
        vocabulary: Vocabulary,
        logits: Mapping[str, np.ndarray],
        **rest: Any,
    ) -> Scores:
        """Pairs `logits`, one row a clip in the split's order, with the split's clips."""
        clips = list(dataset[split])
        return cls(
            ids=tuple(clip.id for clip in clips),
            vocabulary=vocabulary,
            logits={task: np.asarray(logits[task], np.float32) for task in vocabulary.tasks},
            labels=tuple(clip.label for clip in clips),
            participants=tuple(clip.participant for clip in clips),
            split=split,
            dataset=dataset.name,
            fingerprint=dataset.fingerprint,
            skipped_videos=tuple(dataset.skipped_videos),
            places=places_in(dataset, split),
            **rest,
        )

    def save(self, path: epath.PathLike) -> None:
        """Writes a NumPy archive. Earlier scores there are kept beside it, and any other file is refused."""
        path = absolute(path)
        check_destination(path)
        header: dict[str, Any] = vars(self) | {
            "format_version": FORMAT_VERSION,
            "vocabulary": self.vocabulary.to_json(),
            "source": self.source._asdict(),
        }
        arrays = dict(header.pop("logits"))
        arrays[_HEADER] = np.frombuffer(json.dumps(header, default=sorted).encode(), np.uint8)
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        write_keeping_earlier(path, archive.getvalue())

    @classmethod
    def load(cls, path: epath.PathLike) -> Scores:
        path = located(path)
        if not path.exists() or path.is_dir():
            raise UserError(f"There is no score file at {path}. `egoaco evaluate` writes one and names it.")
        try:
            with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
                header = json.loads(archive[_HEADER].tobytes())
                NewerFormat.check(path, header.pop("format_version"), FORMAT_VERSION)
                header |= {key: _READERS[key](value) for key, value in header.items() if key in _READERS}
                return cls(logits={task: archive[task] for task in header["vocabulary"].tasks}, **header)
        except _UNREADABLE as error:
            raise UserError(
                f"{path} is damaged or is not a score file. Write it again with `egoaco evaluate`."
            ) from error


_READERS: dict[str, Any] = {
    **dict.fromkeys(("ids", "participants", "skipped_videos"), tuple),
    **dict.fromkeys(("seen", "from_seen_video"), frozenset),
    "labels": lambda labels: tuple(label and tuple(label) for label in labels),
    "places": lambda places: tuple(Place(*place) for place in places),
    "source": lambda source: Source(**source),
    "temperatures": lambda temperatures: {task: tuple(each) for task, each in dict(temperatures).items()},
    "vocabulary": Vocabulary.from_json,
}


def places_in(dataset: Dataset, split: str) -> tuple[Place, ...]:
    return tuple(
        Place(clip.video, clip.footage if dataset.knows_footage else "", clip.start, clip.stop)
        for clip in dataset[split]
    )


def zip_members(path: epath.Path) -> set[str]:
    """The names in a zip, by which we know our own files. Any other file has none."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            return set(archive.namelist())
    except (*_UNREADABLE, IsADirectoryError):
        return set()


def is_replaceable(path: epath.Path) -> bool:
    """Whether nothing is there, or else scores, whole or cut off."""
    if not path.exists():
        return True
    members = zip_members(path)
    return f"{_HEADER}.npy" in members or (not members and path.suffix == ".npz" and not path.is_dir())


def check_destination(path: epath.Path) -> None:
    if not is_replaceable(path):
        raise UserError(f"{path} exists and is not a score file. Choose another name with --out.")
    check_writable(path.parent)
