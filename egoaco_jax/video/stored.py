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

    def iter_frames(self, indices: Indices) -> Iterator[np.ndarray]:
        previous = None
        for image in super().iter_frames(indices):
            if image is not previous:  # A short clip repeats frames.
                previous, stored = image, self.settings.as_stored(image)
            yield stored

    def _flow_between(self, earlier: np.ndarray, later: np.ndarray) -> Iterable[np.ndarray]:
        jpegs = map(self.settings.to_jpeg, super()._flow_between(earlier, later))
        return [simplejpeg.decode_jpeg(jpeg, "GRAY")[..., 0] for jpeg in jpegs]
