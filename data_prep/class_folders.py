"""Reads trimmed clips that are sorted into one folder for each class."""

from collections.abc import Sequence
from pathlib import Path

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings

from .locate import VIDEO_SUFFIXES, walk
from .marks import Choices, Collector, Mark
from .own_names import is_usual_split, split_name
from .segments import Annotations


def read_folders(_: Sequence[Path], videos: Path, settings: FrameSettings, choices: Choices) -> Annotations:
    collector = Collector(videos)
    files = [path.relative_to(videos) for path in walk(videos)]
    clips = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    collector.left_out["files that are no videos"] += len(files) - len(clips)
    splits = _splits(videos, clips)
    folders = {clip: clip.parts[bool(splits) : -1] for clip in clips}
    for clip, names in folders.items():
        if not names:
            collector.left_out["videos that are in no class's folder"] += 1
        elif video := collector.finder.find(clip.as_posix()):
            words = (*names, "")[: 2 if choices.pairs else 1]
            mark = Mark(str(videos / clip), None, None, words, splits.get(clip.parts[0], ""))
            collector.add(str(clip), video, [mark])
        else:
            collector.problems.append(f"{videos / clip} cannot be opened: replace or delete it")
    if not choices.pairs and any(len(names) > 1 for names in folders.values()):
        if len(classes := {names[0] for names in folders.values() if names}) == 1:
            raise UserError(f"all videos are in {min(classes)}: give the folder of the classes as --videos")
        console.say("Folders within a class's folder belong to it. If they are a verb's nouns, give --pairs.")
    return collector.annotations(settings)


def _splits(videos: Path, clips: list[Path]) -> dict[str, str]:
    """By folder, if the top ones are splits. Beside other classes, `train` is a vehicle."""
    tops = {clip.parts[0] for clip in clips if len(clip.parts) > 1}
    usual = set(filter(is_usual_split, tops))
    if usual != tops:
        if len(usual & {clip.parts[0] for clip in clips if len(clip.parts) > 2}) > 1:
            raise UserError(f"{videos} has {min(tops - usual)} beside its splits: move it into one, or away")
        return {}
    try:
        return {top: split_name(top) for top in tops}
    except ValueError as error:
        raise UserError(f"{videos}: {error}") from None
