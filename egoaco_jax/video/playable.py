"""Tells whether browsers show a video as we read it, and writes a copy of one that they do not."""

import contextlib
import heapq
import itertools
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from egoaco_jax.console import progress
from egoaco_jax.video.container import reading
from egoaco_jax.video.decoder import Decoder, decoding_threads
from egoaco_jax.video.frames import FrameSettings, fitted
from egoaco_jax.video.probe import VideoInfo
from egoaco_jax.video.track import Track

# By FFmpeg's name for the container and the file's suffix. HEVC plays only on some hardware.
_PLAYED = {
    **{("mov", suffix): {"h264", "vp9", "av1"} for suffix in (".mp4", ".m4v", ".mov")},
    ("matroska", ".webm"): {"vp8", "vp9", "av1"},
}
_UNNOTICED_FRAMES = 0.45  # A tick looks nearly half a frame ahead, so a clock may be off by less.
_SHORT_SIDE = 540
_SAMPLE_RATE = 48_000


def needs_copy(info: VideoInfo) -> bool:
    """Browsers also differ on a clock that starts late, on mirrors, and on seeking without a length."""
    with reading(info.path), contextlib.closing(info.open()) as track:
        container, codec = track.container, track.stream.codec_context
        codecs = _PLAYED.get((container.format.name.partition(",")[0], info.path.suffix.lower()), ())
        is_played = codec.codec.canonical_name in codecs and codec.pix_fmt in ("yuv420p", "yuvj420p")
        is_first = track.stream is container.streams.video[0]
        is_on_time = bool(container.duration) and abs(track.origin) < _UNNOTICED_FRAMES / info.rate
        is_right = is_played and is_first and is_on_time and not _seeks_late(track, info)
    is_mirrored = (info.transposed + len(info.flipped_axes)) % 2 == 1
    return not is_right or is_mirrored or info.is_irregular


def _seeks_late(track: Track, info: VideoInfo) -> bool:
    """Chromium goes by decoding times, whose lead varies where reordered frames come at a varying rate."""
    depth, index = track.stream.codec_context.reorder_depth, track.stream.index_entries
    if not depth or len(index) <= depth:
        return False
    times = np.array([track.seconds(entry.timestamp) for entry in index])
    leads = (times[depth:] - times[:-depth])[[entry.is_keyframe for entry in index][:-depth]]
    stated_end = info.begin + (track.seconds(track.stream.duration) or info.end)
    return bool(leads.size and np.ptp(leads) > np.median(np.diff(times)) / 2) or stated_end < info.last


def write_copy(info: VideoInfo, path: Path) -> None:
    """An upright MP4 whose frame k is the original's tick k, with its sound. It appears only when whole."""
    shape = info.shapes[0]
    side = min(_SHORT_SIDE, shape.height, round(shape.width * shape.pixel_aspect))
    settings = FrameSettings(short_side=max(2, side - side % 2))
    size = info.stored_size(shape, settings)
    rate = Fraction(info.rate).limit_denominator(100_000)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with reading(info.path), av.open(f"file:{partial}", "w", format="mp4") as output:
            # Key frames twice a second and no reordering make scrubbing quick.
            options = {"preset": "superfast", "crf": "25", "g": str(max(1, round(rate / 2))), "bf": "0"}
            video = output.add_stream("libx264", rate, options, height=size[0], width=size[1])
            video.codec_context.colorspace = 6  # BT.601, by which frames are converted from RGB.
            streams: dict[type, Any] = {av.VideoFrame: video}
            with contextlib.closing(info.open()) as track:
                # Sound on a clock that jumps cannot be placed.
                has_sound = any(each.codec_context for each in track.container.streams.audio[:1])
                if has_sound and not (info.splices and info.splices.has_jumps):
                    streams[av.AudioFrame] = output.add_stream("aac", _SAMPLE_RATE, layout="stereo")
            pictures = _pictures(info, settings, size, rate)
            sound = _sound(info) if av.AudioFrame in streams else ()
            for frame in heapq.merge(pictures, sound, key=lambda frame: frame.time):
                output.mux(streams[type(frame)].encode(frame))
            for stream in streams.values():
                output.mux(stream.encode())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _pictures(
    info: VideoInfo, settings: FrameSettings, size: tuple[int, int], rate: Fraction
) -> Iterator[av.VideoFrame]:
    ticks = info.timing(None).ticks
    with (
        contextlib.closing(Decoder(info, settings, decoding_threads(info))) as decoder,
        progress(f"Copying {info.path.name} for browsers", ticks.stop, "frames") as bar,
    ):
        for tick in range(ticks.stop):
            image = fitted(decoder.image(max(tick, ticks.start)), size)
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = tick, 1 / rate
            yield frame
            bar.update()


def _sound(info: VideoInfo) -> Iterator[av.AudioFrame]:
    """With silence where it starts late or pauses. Damage ends it, and costs no picture."""
    resampler, written = av.AudioResampler("fltp", "stereo", _SAMPLE_RATE), 0
    with contextlib.closing(info.open()) as track, contextlib.suppress(av.FFmpegError, ValueError):
        for frame in (
            part for whole in track.container.decode(audio=0) for part in resampler.resample(whole)
        ):
            due = written if frame.time is None else round((frame.time - track.origin) * _SAMPLE_RATE)
            if due > info.end * _SAMPLE_RATE:
                return
            parts = [frame] if due > written - _SAMPLE_RATE // 20 else []
            for part in itertools.chain(_silence(due - written), parts):
                part.pts, part.time_base = written, Fraction(1, _SAMPLE_RATE)
                written += part.samples
                yield part


def _silence(samples: int) -> Iterator[av.AudioFrame]:
    for _ in range(samples // (_SAMPLE_RATE // 20)):
        frame = av.AudioFrame.from_ndarray(np.zeros((2, _SAMPLE_RATE // 20), np.float32), "fltp", "stereo")
        frame.sample_rate = _SAMPLE_RATE
        yield frame
