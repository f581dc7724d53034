"""Names footage by its compressed pictures, so that a copy is known under any name and in any container.

Datasets and exported models store these digests. Changing anything that goes into one makes them forget
their footage.
"""

from __future__ import annotations

import hashlib
import itertools

from egoaco_jax.video.bitstream import Bitstream
from egoaco_jax.video.probe import VideoInfo, open_video, reading


def identity(info: VideoInfo) -> str:
    with reading(info.path):
        container, stream = open_video(info.path)
        with container:
            bitstream = Bitstream(stream)
            digest = hashlib.sha256()
            for packet in itertools.islice(container.demux(stream), 3000):
                digest.update(bitstream.picture(packet))
    return digest.hexdigest()[:16]
