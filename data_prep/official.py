"""What the official datasets' readers share: choosing segments, and finding what a downloader left."""

import collections
import dataclasses
from collections.abc import Callable, Collection
from pathlib import Path

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import OFFICIAL_FLOW, FrameSettings

from .locate import VIDEO_SUFFIXES, walk
from .segments import Media, Segment, listing


@dataclasses.dataclass(frozen=True)
class Request:
    annotations: Path
    root: Path
    from_frames: bool
    settings: FrameSettings
    participants: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()
    prefers_official_flow: bool = False

    def annotation_file(self, name: str) -> Path:
        """The file, in the annotation folder or one level below it."""
        if not self.annotations.is_dir():
            raise UserError(f"--annotations {self.annotations} is not a folder: give the one with {name}")
        found = [*self.annotations.glob(name), *sorted(self.annotations.glob(f"*/{name}"))]
        if not found:
            raise UserError(
                f"{self.annotations} lacks {name}. Get it with the official annotations, "
                "or leave out the splits that need it with --splits"
            )
        return found[0]

    def chosen_splits(self, known: Collection[str]) -> list[str]:
        if unknown := [split for split in self.splits if split not in known]:
            raise UserError(f"--splits: there is no {', '.join(unknown)}; choose from {', '.join(known)}")
        return [split for split in known if split in (self.splits or known)]

    def select(self, segments: list[Segment]) -> list[Segment]:
        segments = [segment for segment in segments if segment.splits]
        present = sorted({str(segment.participant) for segment in segments})
        if unknown := [participant for participant in self.participants if participant not in present]:
            raise UserError(f"--participants: no {', '.join(unknown)} among {' '.join(present)}")
        if not segments:
            raise UserError(f"the annotation files in {self.annotations} hold no segments")
        return [s for s in segments if not self.participants or s.participant in self.participants]


def find_media(
    request: Request, videos: Collection[str], settings_of: Callable[[str], FrameSettings]
) -> dict[str, Media]:
    """Each video's files. Layouts vary, so this goes by names: ID.MP4, ID.tar or a folder ID."""
    found = _search(request.root, set(videos))
    kind, other = ("frames", "videos") if request.from_frames else ("videos", "frames")
    if missing := [video for video in videos if video not in found[kind]]:
        hint = f" It does hold {other}: try --{other}." if found[other] and not found[kind] else ""
        raise UserError(
            f"{request.root} lacks the {kind} of {len(missing)} of {len(videos)} videos.{hint} Download "
            f"them, or choose a subset with --participants or --splits:{listing(missing, limit=1000)}"
        )
    flow = found["flow"] if request.prefers_official_flow else {}
    if flow and (missing := [video for video in videos if video not in flow]):
        raise UserError(
            f"{request.root} has official flow for only {len(flow)} of {len(videos)} videos, and two methods "
            f"should not be mixed. Add --compute-flow, or download the flow of:{listing(missing)}"
        )
    if request.prefers_official_flow and not flow:
        console.say(f"There is no official flow under {request.root}, so it will be computed.")
    method = OFFICIAL_FLOW if flow else request.settings.flow_method
    return {
        video: Media(
            found[kind][video],
            dataclasses.replace(settings_of(video), flow_method=method),
            request.from_frames,
            flow.get(video),
        )
        for video in videos
    }


def _search(root: Path, videos: set[str]) -> dict[str, dict[str, Path]]:
    """Paths by kind ("videos", "frames" or "flow") and video."""
    found: dict[str, dict[str, Path]] = collections.defaultdict(dict)
    for path in walk(root, is_leaf=videos.__contains__):
        suffix = path.suffix.lower()
        if path.stem not in videos:
            continue
        if suffix in VIDEO_SUFFIXES:
            found["videos"].setdefault(path.stem, path)
        elif suffix == ".tar":
            # A tar wins over a folder of its name, which may be only partly unpacked.
            found["flow" if _is_flow_folder(path.absolute().parent) else "frames"][path.stem] = path
        elif path.is_dir():
            if (path / "u").is_dir():
                found["flow"].setdefault(path.stem, path)
            if next(path.glob("frame_*.jpg"), None):
                found["frames"].setdefault(path.stem, path)
    return found


def _is_flow_folder(folder: Path) -> bool:
    """The nearest folder named for one kind decides: `rgb_frames` and `flow`, but not `frames_rgb_flow`."""
    names = (part.lower() for part in reversed(folder.parts[-3:]))
    return next(("flow" in name for name in names if ("flow" in name) != ("rgb" in name)), False)
