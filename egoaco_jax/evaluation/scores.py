"""A model's logits for every clip of a split, with all that is needed to judge them later."""

from __future__ import annotations

import dataclasses
import io
import json
import zipfile
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from etils import epath

from egoaco_jax.errors import UserError
from egoaco_jax.files import write_atomically
from egoaco_jax.vocabulary import TASKS, Vocabulary

if TYPE_CHECKING:
    from egoaco_jax.data.dataset import Dataset

FORMAT_VERSION = 1
_HEADER = "egoaco_scores"

Label = tuple[str, str]  # A verb and a noun, by name.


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

    def __post_init__(self) -> None:
        for task in TASKS:
            expected = (len(self.ids), len(self.vocabulary.names(task)))
            if self.logits[task].shape != expected:
                raise ValueError(f"the {task} logits have shape {self.logits[task].shape}, not {expected}")

    @classmethod
    def of_split(
        cls, dataset: Dataset, split_name: str, vocabulary: Vocabulary, logits: Mapping[str, np.ndarray]
    ) -> Scores:
        """Pairs `logits`, one row a clip in the split's order, with the split's ids and labels."""
        clips = list(dataset[split_name])
        return cls(
            ids=tuple(clip.id for clip in clips),
            vocabulary=vocabulary,
            logits={task: np.asarray(logits[task], np.float32) for task in TASKS},
            labels=tuple((clip.verb, clip.noun) if clip.verb and clip.noun else None for clip in clips),
            participants=tuple(clip.participant for clip in clips),
            split=split_name,
            dataset=dataset.name,
            fingerprint=dataset.fingerprint,
            official=dataset.official,
            skipped_videos=tuple(dataset.skipped_videos),
        )

    def save(self, path: epath.PathLike) -> None:
        """Writes a NumPy archive. It replaces an earlier score file, but no other kind of file."""
        path = epath.Path(path)
        check_destination(path)
        header = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        header |= {"format_version": FORMAT_VERSION, "vocabulary": self.vocabulary.to_json()}
        arrays = {**header.pop("logits"), _HEADER: np.frombuffer(json.dumps(header).encode(), np.uint8)}
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        write_atomically(path, archive.getvalue())

    @classmethod
    def load(cls, path: epath.PathLike) -> Scores:
        path = epath.Path(path)
        if not path.exists() or path.is_dir():
            raise UserError(f"There is no score file at {path}. `egoaco evaluate` writes one and names it.")
        try:
            with np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) as archive:
                header = json.loads(archive[_HEADER].tobytes())
                if header.pop("format_version") > FORMAT_VERSION:
                    raise UserError(f"{path} was written by a newer egoaco-jax. Upgrade to read it.")
                header |= {key: tuple(header[key]) for key in ("ids", "participants", "skipped_videos")}
                header["labels"] = tuple(label and tuple(label) for label in header["labels"])
                header["vocabulary"] = Vocabulary.from_json(header["vocabulary"])
                return cls(logits={task: archive[task] for task in TASKS}, **header)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is damaged or is not a score file. Write one with `egoaco evaluate`."
            ) from error


def zip_members(path: epath.Path) -> set[str]:
    """The names in a zip, by which we know our own files. Any other file has none."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            return set(archive.namelist())
    except (zipfile.BadZipFile, IsADirectoryError):
        return set()


def check_destination(path: epath.Path) -> None:
    if path.exists() and f"{_HEADER}.npy" not in zip_members(path):
        raise UserError(f"{path} exists and is not a score file. Choose another name with --out.")
