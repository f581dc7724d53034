"""Synthetic videos whose frames show their own time, and ways to prepare them."""

import contextlib
import io
from fractions import Fraction

import av
import cv2
import numpy as np

from egoaco_jax import open_dataset
from egoaco_jax.main import main

HEIGHT, WIDTH = 32, 64
_ROWS, _COLUMNS = 4, 8
_WHITE = 200


def clock(seconds):
    """Milliseconds in binary, as a grid of blocks large enough to survive any codec."""
    bits = round(seconds * 1000) >> np.arange(_ROWS * _COLUMNS) & 1
    grey = np.kron(bits.reshape(_ROWS, _COLUMNS), np.full((HEIGHT // _ROWS, WIDTH // _COLUMNS), _WHITE))
    return np.repeat(grey[..., None], 3, axis=2).astype(np.uint8)


def read_clocks(frames):
    """The seconds shown by each of [n, H, W] or [n, H, W, 3] frames."""
    grids = np.stack([cv2.resize(frame, (_COLUMNS, _ROWS), interpolation=cv2.INTER_AREA) for frame in frames])
    bits = grids.reshape(len(frames), _ROWS * _COLUMNS, -1).mean(axis=2) > _WHITE / 2
    return bits @ 2 ** np.arange(_ROWS * _COLUMNS) / 1000


def texture(height=64, width=96):
    noise = np.random.default_rng(0).integers(0, 256, (height // 4, width // 4, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def write_video(
    path, seconds=2, rate=30, draw=clock, codec="libx264", times=None, container=None, options=None, **tags
):
    """`times` replaces the steady rate, and `tags` are set on the encoder."""
    rate = Fraction(rate)
    time_base = 1 / rate if times is None else Fraction(1, 1000)
    times = [index / rate for index in range(round(seconds * rate))] if times is None else times
    path.parent.mkdir(parents=True, exist_ok=True)
    if options is None:
        options = {"preset": "ultrafast", "g": "24", "bf": "2"} if codec == "libx264" else {}
    with av.open(str(path), "w", options=container or {}) as output:
        stream = output.add_stream(codec, rate, options)
        stream.codec_context.height, stream.codec_context.width = draw(0).shape[:2]
        stream.codec_context.time_base, stream.codec_context.thread_count = time_base, 1
        for name, value in {"pix_fmt": "yuv420p", **tags}.items():
            setattr(stream.codec_context, name, value)
        converter = av.video.reformatter.VideoReformatter()
        for time in times:
            frame = converter.reformat(
                av.VideoFrame.from_ndarray(draw(float(time)), format="rgb24"),
                format=stream.codec_context.pix_fmt,
                dst_colorspace="ITU709" if tags.get("colorspace") == 1 else "ITU601",
                dst_color_range=tags.get("color_range", 1),
                threads=1,
            )
            frame.pts, frame.time_base = round(time / time_base), time_base
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def prepare(kind, annotations, out, *flags):
    """Runs `egoaco prepare` at the clocks' own size, unless `flags` say otherwise."""
    words = ["prepare", kind, "--annotations", annotations, "--out", out, "--short-side", HEIGHT, *flags]
    with contextlib.redirect_stdout(io.StringIO()):
        main(list(map(str, words)))


def prepare_rows(folder, rows, *flags, header="video,start,stop,verb,noun,split", out="dataset"):
    """Prepares the videos in `folder`/videos, and opens the result."""
    (folder / "segments.csv").write_text("\n".join([header, *rows]) + "\n", "utf-8")
    prepare("csv", folder / "segments.csv", folder / out, "--videos", folder / "videos", *flags)
    return open_dataset(folder / out)


def all_records(dataset):
    return {name: [bytes(part.jpeg(i)) for i in range(len(part))] for name, part in dataset.records.items()}


def copy_packets(source, path, change=lambda index, packet: packet, title=None):
    """Remuxes a video's pictures without encoding them again. `change` may replace a packet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(source)) as original, av.open(str(path), "w") as output:
        output.metadata.update({"title": title} if title else {})
        stream = output.add_stream_from_template(original.streams.video[0])
        for index, packet in enumerate(p for p in original.demux(video=0) if p.size):
            changed = change(index, packet)
            changed.stream = stream
            output.mux(changed)
    return path
