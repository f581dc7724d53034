"""A video's frames with the JPEG loss that training's frames had."""

from collections.abc import Iterable, Iterator

import numpy as np
import simplejpeg

from egoaco_jax.video.clip import VideoClip
from egoaco_jax.video.frames import Indices


class StoredVideo(VideoClip):
    """Gives the very pixels that `prepare csv` would store and training would read.

    Cleaner frames are no kindness: they change a small-data model's best guess on about one clip in seven.
    """

    def iter_frames(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        return (simplejpeg.decode_jpeg(self.settings.to_jpeg(x)) for x in super().iter_frames(indices))

    def flow(self, indices: Indices, stack: int) -> np.ndarray:
        stacks = super().flow(indices, stack)
        for step, channel in np.ndindex(len(stacks), 2 * stack):
            plane = stacks[step, :, :, channel]
            plane[...] = simplejpeg.decode_jpeg(self.settings.to_jpeg(plane.copy()), "GRAY")[..., 0]
        return stacks
