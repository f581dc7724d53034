"""Opens a video file, and reports FFmpeg's errors as faults of the video."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from egoaco_jax.errors import UserError

# A title that is not UTF-8 must not stop a video from opening. From version 19, PyAV sees to that itself.
_ANY_METADATA: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
)


class VideoError(UserError):
    """A video that is damaged, incomplete or has no picture."""


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise VideoError(f"{path} is damaged or is not a video ({error.strerror})") from None


def open_video(path: Path) -> tuple[InputContainer, av.VideoStream]:
    if not path.is_file():
        raise VideoError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    # The whitelist keeps a playlist that poses as a video from reaching the network.
    container = av.open(f"file:{path}", container_options={"protocol_whitelist": "file"}, **_ANY_METADATA)
    streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not streams or streams[0].codec_context is None:
        container.close()
        reason = "its video codec is unknown" if streams else "there is no video stream"
        raise VideoError(f"{path} has no picture: {reason}")
    best = container.streams.best("video")
    stream = next((s for s in streams if s is best), streams[0])
    stream.codec_context.thread_count = 1
    return container, stream
