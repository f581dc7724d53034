"""Times `predict --timeline` on one video that is repeated to 6 and to 60 minutes. It needs ffmpeg.

python -m benchmarks.long_video runs/mine day.mp4
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.report import table


def _row(model: str, video: Path, minutes: float, folder: Path) -> list[str]:
    long, out = folder / f"{minutes}{video.suffix}", folder / f"{minutes}.csv"
    repeat = [
        "ffmpeg",
        "-v",
        "error",
        "-stream_loop",
        "-1",
        "-i",
        video,
        "-t",
        60 * minutes,
        "-c",
        "copy",
        long,
    ]
    subprocess.run(list(map(str, repeat)), check=True)
    command = [sys.executable, "-m", "egoaco_jax.main", "predict", model, long, "--timeline", "--out", out]
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        *_, usage = os.wait4(process.pid, 0)
    seconds, segments = time.perf_counter() - start, len(out.read_text().splitlines()) - 1
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    times = f"{seconds:.0f} s", f"{60 * minutes / seconds:.1f}×", f"{usage.ru_utime + usage.ru_stime:.0f} s"
    return [f"{minutes:g}", f"{segments:,}", *times, f"{megabytes:,.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("video", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[6, 60])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        _row(args.model, args.video, 0.1, Path(folder))  # fills the compilation cache
        rows = [_row(args.model, args.video, minutes, Path(folder)) for minutes in args.minutes]
    print(table("Timelines", ["Minutes", "Segments", "Time", "Of real time", "CPU", "Peak memory"], rows))


if __name__ == "__main__":
    main()
