"""What the dataset that is already in a folder means for its successor."""

import collections
import contextlib
import hashlib
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from egoaco_jax.data.index import CLIP_INDEX, ClipEntry, Damaged, Manifest, latest_manifest
from egoaco_jax.data.versions import known_manifests, latest_index, read_archive
from egoaco_jax.data.watched import WATCHED
from egoaco_jax.errors import UserError

from .footage import Footage
from .plan import Runs, digest
from .segments import Segment, listing
from .splits import VALIDATION_SHARE, Memory

Span = tuple[float, float]


class History:
    """The latest version, as far as it can be read. In a new folder it is empty."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # An index without any manifest still says which videos trained.
        lost: Manifest = (
            {"format_version": 1, "name": "", "fingerprint": ""} if (folder / CLIP_INDEX).exists() else {}
        )
        self._manifest: Manifest = latest_manifest(folder) or next(iter(known_manifests(folder)), lost)
        index = self._read_index() if self._manifest else None
        self._clips = [ClipEntry(*row) for row in index["clips"]] if index else []
        self._has_background = bool(index and WATCHED in index)
        self._is_by_name = self._manifest.get("format_version") == 1  # It did not know videos by content.
        self._trained: dict[str, str] = self._manifest.get("trained", {})  # Names by footage.
        self._held_out: dict[str, str] = self._manifest.get("held_out", {})  # Footage by name.
        if self._is_by_name and index:
            train, validation = (
                [self._clips[row] for row in index["splits"].get(name, ())]
                for name in ("train", "validation")
            )
            self._trained = {clip.footage: clip.video for clip in train}
            self._held_out = {clip.video: clip.footage for clip in validation}

    def _read_index(self) -> dict[str, Any] | None:
        with contextlib.suppress(Damaged):
            return latest_index(self._folder, self._manifest)
        with contextlib.suppress(Damaged):
            return read_archive(self._folder, self._manifest["fingerprint"])[1]
        return None

    def predates_background(self, segments: list[Segment], footages: Mapping[str, Footage]) -> bool:
        """Whether format 1 made this dataset, from segments with these times, and without background."""
        if self._has_background or not (self._is_by_name or self._manifest.get("former_footage")):
            return False
        usable = footages.keys() - set(self._manifest.get("skipped_videos", ()))
        new = {(s.video, *footages[s.video].times(s)) for s in segments if s.video in usable}
        return not self._clips or new == {(clip.video, clip.start, clip.stop) for clip in self._clips}

    def refuse_loss(
        self, segments: list[Segment], times: list[Span], footage: Mapping[str, str], awaited: Collection[str]
    ) -> None:
        """Refuses a successor that keeps under half of the annotated time. Other times lose nothing."""
        new, old = collections.defaultdict(set), collections.defaultdict(set)
        for segment, span in zip(segments, times, strict=True):
            new[footage[segment.video]].add(span)
        for clip in self._clips:
            span, namesake = (clip.start, clip.stop), footage.get(clip.video, "")
            # Another file under the same name is the same video, mended, if it has the same segment.
            is_mended = clip.footage not in new and (self._is_by_name or span in new.get(namesake, ()))
            if clip.video not in awaited:
                old[namesake if is_mended and namesake else clip.footage].add(span)
        before = sum(map(_seconds, old.values()))
        kept = sum(min(_seconds(spans), _seconds(new.get(key, ()))) for key, spans in old.items())
        if kept < before / 2:
            gone = sorted({clip.video for clip in self._clips} - {segment.video for segment in segments})
            raise UserError(
                f"{self._folder} holds a dataset of {len(self._clips):,} clips, and {1 - kept / before:.0%} "
                "of its footage would be deleted. Choose another --out, give its annotations as well, or add "
                "--overwrite to replace it" + (f". These videos would go:{listing(gone, 10)}" if gone else "")
            )

    def recall(self, segments: list[Segment], footage: Mapping[str, str]) -> Memory:
        if self._is_by_name and not self._clips:
            return _drawn_by_name(segments)
        present = set(footage.values())
        # A name still counts where its file has been replaced, as by a trimmed or re-encoded one.
        names = {name for identity, name in self._trained.items() if identity not in present}
        trained = {name for name, identity in footage.items() if identity in self._trained or name in names}
        were_held_out = set(self._held_out.values())
        held_out = {v for v, identity in footage.items() if identity in were_held_out or v in self._held_out}
        if not self._is_by_name:
            is_same = self._manifest.get("drawn_for") == _table(segments, footage)
        else:
            if names - footage.keys():  # Any new name may be that of a trained video, renamed.
                trained |= footage.keys() - {clip.video for clip in self._clips}
            labels = {(clip.video, (clip.verb, clip.noun)) for clip in self._clips if clip.verb}
            is_same = labels == {(s.video, s.label) for s in segments if s.label} and not trained & held_out
        if is_same and self._held_out:
            return Memory(trained, set(self._held_out), is_same_table=True)
        return Memory(trained, held_out)

    def extended(
        self, segments: list[Segment], footage: Mapping[str, str], trained: Collection[str], is_drawn: bool
    ) -> dict[str, Any]:
        """The manifest's entries for the next version's history."""
        trained = {*trained, *(segment.video for segment in segments if "train" in segment.splits)}
        former = {c.footage: footage[c.video] for c in self._clips if self._is_by_name and c.video in footage}
        return {
            "trained": self._trained | {footage[video]: video for video in sorted(trained)},
            "held_out": {s.video: footage[s.video] for s in segments if "validation" in s.splits},
            "drawn_for": _table(segments, footage) if is_drawn else None,
            "former_footage": self._manifest.get("former_footage", {}) | former,
        }


def _seconds(spans: Iterable[Span]) -> float:
    return len(Runs(range(round(1000 * start), round(1000 * stop)) for start, stop in spans)) / 1000


def _table(segments: list[Segment], footage: Mapping[str, str]) -> str:
    return digest(sorted({(s.video, footage[s.video], s.label) for s in segments if s.label}))


def _drawn_by_name(segments: list[Segment]) -> Memory:
    """Format 1's draw, for a dataset of that format whose index is lost."""
    videos = sorted({s.video for s in segments if s.label}, key=lambda v: hashlib.sha256(v.encode()).digest())
    count = max(1, round(VALIDATION_SHARE * len(videos))) if len(videos) > 1 else 0
    return Memory(set(videos[count:]), set(videos[:count]), is_same_table=True)
