"""The forms in which a caller may give a clip and its times."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings, FrameSource
from egoaco_jax.video.in_memory import FrameArray
from egoaco_jax.video.stored import StoredVideo
from egoaco_jax.video.times import parse_time

VideoPath = str | os.PathLike[str]
Time = float | str | None  # seconds, or text such as "0:44"
# A file, a file with its start and stop, uint8 RGB frames [N, H, W, 3], or a dataset's clip.
AnyClip = VideoPath | tuple[VideoPath, Time, Time] | np.ndarray | FrameSource


def seconds(time: Time) -> float | None:
    try:
        return None if time is None else parse_time(time.strip()) if isinstance(time, str) else float(time)
    except (TypeError, ValueError) as error:
        raise UserError(f"start and stop are seconds, or text such as '1:02.5' ({error})") from None


def is_several(clips: Any) -> bool:
    """Whether these are clips, as opposed to one clip's frames or its file and times."""
    if isinstance(clips, np.ndarray):
        return clips.ndim == 5
    if not isinstance(clips, Sequence) or isinstance(clips, str | bytes) or _is_timed_file(clips):
        return False
    return not (clips and getattr(clips[0], "ndim", 0) == 3)


def frame_source(clip: Any, settings: FrameSettings, start: Time = None, stop: Time = None) -> FrameSource:
    if isinstance(clip, str | os.PathLike):
        return StoredVideo(clip, settings, seconds(start), seconds(stop))
    if start is not None or stop is not None:
        raise UserError("start and stop are for a video file: any other clip is cut already")
    if _is_timed_file(clip):
        return frame_source(clip[0], settings, *clip[1:])
    if hasattr(clip, "iter_frames"):
        return clip
    try:
        frames = np.asarray(clip)
    except ValueError:
        raise UserError("a clip's frames must all have one size") from None
    return FrameArray(frames, settings)


def _is_timed_file(clip: Any) -> bool:
    if not (isinstance(clip, tuple) and len(clip) == 3 and isinstance(clip[0], str | os.PathLike)):
        return False
    try:
        return len([seconds(time) for time in clip[1:]]) == 2
    except UserError:  # three files
        return False
