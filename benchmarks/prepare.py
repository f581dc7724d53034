"""Times `egoaco prepare` against the ffmpeg command that made the official EPIC-KITCHENS frames.

Both get the same synthetic 1080p60 video and the same cores, as whole commands with their start-up.
Segments cover half of the video. Run it with `python -m benchmarks.prepare`.
"""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import simplejpeg

from egoaco_jax import UserError, open_dataset

FPS = 60
_LOOP_SECONDS = 2
_SAMPLES = 8
_MIN_PSNR = 30
# Each period of 12 s holds these segments, which start between key frames and are as long as EPIC's.
_PERIOD, _SEGMENTS = 12, ((0.7, 2.4), (4.2, 7.1), (9.9, 11.3))


def _ffmpeg(*words: object) -> list[str]:
    return ["ffmpeg", "-nostdin", "-v", "error", *map(str, words)]


def _write_video(folder: Path, seconds: int) -> Path:
    """A pan over detail at every scale, encoded like an action camera's: 30 Mbit/s, a key frame in 30."""
    random = np.random.default_rng(0)
    layers = (random.normal(0, 26 - 3 * n, (3 << n, 5 << n, 3)).astype(np.float32) for n in range(9))
    scene = 128 + sum(cv2.resize(layer, (2400, 1350), interpolation=cv2.INTER_CUBIC) for layer in layers)
    scene = 0.3 * scene + 0.7 * np.mean(scene, axis=2, keepdims=True)
    still, loop, video = folder / "scene.bmp", folder / "loop.mp4", folder / "video.mp4"
    cv2.imwrite(str(still), np.clip(scene, 0, 255).astype(np.uint8))
    pan = "format=yuv420p,loop=-1:1,crop=1920:1080:240+200*sin(PI*t):135+100*cos(PI*t),noise=c0s=5:c0f=t"
    encoding = ("-c:v", "libx264", "-preset", "superfast", "-g", 30, "-b:v", "30M", "-colorspace", "bt709")
    source = ("-framerate", FPS, "-i", still, "-vf", pan, "-t", _LOOP_SECONDS)
    subprocess.run(_ffmpeg(*source, *encoding, loop), check=True)
    subprocess.run(
        _ffmpeg("-stream_loop", seconds // _LOOP_SECONDS - 1, "-i", loop, "-c", "copy", video), check=True
    )
    return video


def _timed(command: list[str]) -> dict[str, float]:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"seconds": seconds, "cpu_seconds": sum(after[:2]) - sum(before[:2])}


def _quality(jpegs: list[bytes], originals: np.ndarray) -> dict[str, float]:
    """Of brightness, against the frames that the official command scaled, before it compressed them."""
    luma = [simplejpeg.decode_jpeg(jpeg, "GRAY")[..., 0] for jpeg in jpegs]
    return {
        "psnr": cv2.PSNR(np.vstack(luma), np.vstack(list(originals))),
        "kilobytes_a_frame": sum(map(len, jpegs)) / len(jpegs) / 1000,
    }


def compare(seconds: int = 3 * _PERIOD) -> dict[str, Any]:
    """Each command's time and JPEG quality, and `speedup`: ffmpeg's time over ours."""
    if not shutil.which("ffmpeg"):
        raise UserError("this benchmark needs the ffmpeg command on the PATH")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        video = _write_video(folder, seconds)
        spans = [
            (base + start, base + stop) for base in range(0, seconds, _PERIOD) for start, stop in _SEGMENTS
        ]
        rows = "".join(f"{video.name},{start},{stop},take,cup\n" for start, stop in spans)
        (folder / "segments.csv").write_text(f"video,start,stop,verb,noun\n{rows}")

        scaling = ("-i", video, "-vf", "scale=-2:256", "-r", FPS)
        theirs = _timed(_ffmpeg(*scaling, "-q:v", 4, folder / "frame_%010d.jpg"))
        paths = ("--annotations", folder / "segments.csv", "--videos", folder, "--out", folder / "dataset")
        ours = _timed([sys.executable, "-m", "egoaco_jax.main", "prepare", "csv", *map(str, paths)])

        dataset = open_dataset(folder / "dataset")
        clip = dataset["train"][0].entry
        ticks = range(clip.first_tick, clip.first_tick + clip.num_frames, clip.num_frames // _SAMPLES)
        raw = subprocess.check_output(
            _ffmpeg(*scaling, "-frames:v", ticks.stop, "-pix_fmt", "gray", "-f", "rawvideo", "-")
        )
        originals = np.frombuffer(raw, np.uint8).reshape(-1, clip.height, clip.width)[list(ticks)]
        theirs |= _quality(
            [(folder / f"frame_{tick + 1:010d}.jpg").read_bytes() for tick in ticks], originals
        )
        ours |= _quality(
            [bytes(dataset.records["rgb"].jpeg(tick - ticks.start)) for tick in ticks], originals
        )
    if ours["psnr"] < max(_MIN_PSNR, theirs["psnr"] - 0.5):
        raise AssertionError(f"prepare's frames are worse than ffmpeg's: {ours} against {theirs}")
    return {
        "video_seconds": seconds,
        "ffmpeg": theirs,
        "egoaco": ours,
        "speedup": theirs["seconds"] / ours["seconds"],
        "cpu_speedup": theirs["cpu_seconds"] / ours["cpu_seconds"],
    }


if __name__ == "__main__":
    print(json.dumps(compare(), indent=2))
