"""Miniature trees in the official layouts, with synthetic videos whose frames show their own time."""

import csv
import io
import random
import shutil
import tarfile
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from tests.clocks import clock, write_video

SECONDS = 8
NTSC = Fraction(1000, 1001)
_OWN_RATES = (60 * NTSC, 30 * NTSC, 90, 48 * NTSC)
SEGMENT_FILES = {
    "epic55": {
        "EPIC_train_action_labels.csv": ["P01_01", "P02_01", "P26_02"],
        "EPIC_test_s1_timestamps.csv": ["P01_11"],
        "EPIC_test_s2_timestamps.csv": ["P09_01"],
    },
    "epic100": {
        "EPIC_100_train.csv": ["P01_01", "P02_01"],
        "EPIC_100_validation.csv": ["P01_11", "P18_01"],
        "EPIC_100_test_timestamps.csv": ["P01_101"],
    },
}
LAYOUTS = {
    "downloader": {
        "video": "EPIC-KITCHENS/{p}/videos/{id}.MP4",
        "rgb": "EPIC-KITCHENS/{p}/rgb_frames/{id}",
        "flow": "EPIC-KITCHENS/{p}/flow_frames/{id}",
    },
    "original": {
        "video": "videos/train/{p}/{id}.MP4",
        "rgb": "frames_rgb_flow/rgb/train/{p}/{id}",
        "flow": "frames_rgb_flow/flow/train/{p}/{id}",
    },
}


def official_rate(video):
    return 50 if len(video) == len("P01_101") else 60


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def real_annotations(folder, edition, shared_data):
    """A copy of the official files, where a file with the same columns stands in for EPIC-100's train."""
    shutil.copytree(shared_data / edition, folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    if edition == "epic100":
        (folder / "EPIC_100_uda_source_train.csv").rename(folder / "EPIC_100_train.csv")
    return folder


def real_epic_rows(folder, edition, shared_data):
    """The official files, cut down to the first seconds of a few videos. Returns the videos."""
    real_annotations(folder, edition, shared_data)
    videos = set()
    for name, wanted in SEGMENT_FILES[edition].items():
        early = [row for row in read_rows(folder / name) if row["stop_timestamp"] < f"00:00:{SECONDS:02d}"]
        rows = [row for row in early if row["video_id"] in wanted]
        write_rows(folder / name, rows)
        videos |= {row["video_id"] for row in rows}
    return sorted(videos)


def synthetic_epic100(folder, segments):
    """Annotation files for (video, start, stop) segments, all in the train split."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [
        {
            "narration_id": f"{video}_{number}",
            "participant_id": video[:3],
            "video_id": video,
            "start_timestamp": f"00:{int(start // 60):02d}:{start % 60:05.2f}",
            "stop_timestamp": f"00:{int(stop // 60):02d}:{stop % 60:05.2f}",
            "verb_class": 2 * (number % 2),
            "noun_class": 3,
        }
        for number, (video, start, stop) in enumerate(segments)
    ]
    write_rows(folder / "EPIC_100_train.csv", rows)
    for task in ("verb", "noun"):
        write_rows(
            folder / f"EPIC_100_{task}_classes.csv", [{"id": i, "key": f"{task}{9 - i}"} for i in range(4)]
        )
        write_rows(folder / f"EPIC_100_tail_{task}s.csv", [{task: 2}])
    for split in ("validation", "test"):
        write_rows(folder / f"EPIC_100_unseen_participant_ids_{split}.csv", [{"participant_id": "P18"}])
    return folder


def epic_tree(root, videos, layout="downloader", packed=True, seconds=SECONDS, draw=clock):
    """Videos at assorted rates, their frames resampled by FFmpeg, and "flow" that shows its time too."""
    for number, video in enumerate(videos):
        paths = {kind: root / form.format(p=video[:3], id=video) for kind, form in LAYOUTS[layout].items()}
        rate = official_rate(video)
        write_video(paths["video"], seconds, 50 if rate == 50 else _OWN_RATES[number % len(_OWN_RATES)], draw)
        images = list(_resampled(paths["video"], rate))
        _store(
            paths["rgb"], {f"frame_{i + 1:010d}.jpg": jpeg(image) for i, image in enumerate(images)}, packed
        )
        flow = {}
        for field, image in enumerate(images[: -1 : 1 if rate == 50 else 2]):
            flow[f"u/frame_{field + 1:010d}.jpg"] = jpeg(image[..., 0])
            flow[f"v/frame_{field + 1:010d}.jpg"] = jpeg(np.full_like(image[..., 0], 77))
        _store(paths["flow"], flow, packed)
    return root


def _resampled(path, rate):
    with av.open(str(path)) as container:
        graph = av.filter.Graph()
        source = graph.add_buffer(template=container.streams.video[0])
        steps = graph.add("fps", str(rate)), graph.add("format", "rgb24"), graph.add("buffersink")
        graph.link_nodes(source, *steps).configure()
        for frame in [*container.decode(video=0), None]:
            graph.push(frame)
            try:
                while True:
                    yield graph.pull().to_ndarray()
            except (av.BlockingIOError, av.EOFError):
                continue


def jpeg(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def _store(path, files, packed):
    if not packed:
        for name, content in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(f"{path}.tar", "w") as tar:
        for name in random.Random(0).sample(sorted(files), len(files)):
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(files[name])
            tar.addfile(member, io.BytesIO(files[name]))


def egtea_tree(root, shared_data):
    """Every 1,500th row of the official splits, and a synthetic clip for each. Returns the annotations."""
    folder = real_annotations(root / "action_annotation", "egtea", shared_data)
    clips = set()
    for path in folder.glob("*_split?.txt"):
        rows = path.read_text().splitlines()[:: 1500 if "train" in path.name else 700]
        path.write_text("\n".join(rows))
        clips |= {row.split()[0] for row in rows}
    for clip in clips:
        session = "-".join(clip.split("-")[:3])
        write_video(root / "cropped_clips" / session / f"{clip}.mp4", seconds=0.5, rate=24)
    return folder
