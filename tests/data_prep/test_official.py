"""The official datasets: their real annotation files, and miniature trees in their layouts."""

import collections
import shutil
import subprocess

import numpy as np
import pytest

from egoaco_jax import open_dataset
from egoaco_jax.data.index import official_footage
from egoaco_jax.data_prep.egtea import read_egtea_tables
from egoaco_jax.data_prep.epic import read_epic_tables
from egoaco_jax.data_prep.official import Request
from egoaco_jax.video.frames import FrameSettings
from tests.clocks import all_records, prepare, read_clocks, texture, write_video
from tests.data_prep import miniatures
from tests.data_prep.miniatures import epic_tree, official_rate, read_rows, synthetic_epic100

SIZES = {
    "epic55": {
        "train": 28_472,
        "baradel_train": 23_191,
        "baradel_validation": 5_281,
        "test_s1": 8_047,
        "test_s2": 2_929,
    },
    "epic100": {"train": 16_115, "train_and_validation": 25_783, "validation": 9_668, "test": 13_092},
}
VIDEOS = ["P01_01", "P02_101"]
SEGMENTS = [(video, *times) for video in VIDEOS for times in ((0, 0.4), (0.77, 1.5), (1.3, 2.05))]


def request(folder):
    return Request(folder, folder, from_frames=False, settings=FrameSettings())


@pytest.mark.parametrize("edition", SIZES)
def test_real_epic_files_give_the_official_counts_and_frame_numbers(tmp_path, shared_data, edition):
    folder = miniatures.real_annotations(tmp_path / edition, edition, shared_data)
    segments, classes, official = read_epic_tables(edition, request(folder))
    assert official["split_sizes"] == SIZES[edition]
    rows = [row for name in miniatures.SEGMENT_FILES[edition] for row in read_rows(folder / name)]
    assert [s.frame_numbers for s in segments] == [
        (int(r["start_frame"]), int(r["stop_frame"])) for r in rows
    ]
    labels = {segment.label for segment in segments if "train" in segment.splits}
    lists = {name: len(value) for name, value in (classes | official).items()}
    if edition == "epic55":
        assert (len(labels), *(len(set(names)) for names in zip(*labels, strict=True))) == (2513, 119, 321)
        assert [lists[name] for name in ("verbs", "nouns", "many_shot_actions")] == [125, 352, 819]
    else:
        assert [lists[name] for name in ("verbs", "nouns", "tail_verbs", "tail_nouns")] == [97, 300, 86, 228]
        assert official["unseen_participants"]["validation"] == ["P18", "P32"]


def test_real_egtea_files_give_the_official_counts(shared_data):
    segments, classes = read_egtea_tables(request(shared_data / "egtea"))
    sizes = collections.Counter(split for segment in segments for split in segment.splits)
    assert [sizes[f"{half}{n}"] for n in "123" for half in ("train", "test")] == [8299, 2022] * 2 + [
        8300,
        2021,
    ]
    assert len(segments) == 10_321
    assert (len(classes["verbs"]), len(classes["nouns"]), len(set(map(tuple, classes["pairs"])))) == (
        19,
        53,
        106,
    )


def test_egtea_clips_keep_each_split_files_order(tmp_path, shared_data):
    annotations = miniatures.egtea_tree(tmp_path, shared_data)
    prepare("egtea", annotations, tmp_path / "out", "--videos", tmp_path)
    dataset = open_dataset(tmp_path / "out")
    vocabulary = dataset.vocabulary("train1")
    assert len(dataset) == 6 and len(dataset.records["rgb"]) == 12 * len(dataset.clips())
    for name, split in dataset.items():
        rows = [
            row.split() for row in (annotations / f"{name[:-1]}_split{name[-1]}.txt").read_text().splitlines()
        ]
        expected = [(row[0], (int(row[2]) - 1, int(row[3]) - 1, int(row[1]) - 1)) for row in rows]
        assert [(clip.id, vocabulary.encode(clip.verb, clip.noun)) for clip in split] == expected


@pytest.mark.slow
@pytest.mark.parametrize(("edition", "layout"), [("epic55", "original"), ("epic100", "downloader")])
def test_videos_and_frames_select_the_annotated_moments(tmp_path, shared_data, edition, layout):
    videos = miniatures.real_epic_rows(tmp_path / "annotations", edition, shared_data)
    root = epic_tree(tmp_path / "tree", videos, layout)
    for route in ("videos", "frames"):
        prepare(edition, tmp_path / "annotations", tmp_path / route, f"--{route}", root)
    from_videos, from_frames = open_dataset(tmp_path / "videos"), open_dataset(tmp_path / "frames")
    assert set(from_videos) == set(from_frames) == set(SIZES[edition])
    rows = [
        row
        for name in miniatures.SEGMENT_FILES[edition]
        for row in read_rows(tmp_path / "annotations" / name)
    ]
    for row, *clips in zip(rows, from_videos.clips(), from_frames.clips(), strict=True):
        rate = official_rate(row["video_id"])
        expected = np.arange(int(row["start_frame"]) - 1, int(row["stop_frame"])) / rate
        shown = [read_clocks(clip.frames()) for clip in clips]
        one_frame = max(1 / rate, np.diff(shown[0]).max()) + 0.001  # Of the video, where that is slower.
        np.testing.assert_allclose(shown[0], expected, atol=one_frame)
        np.testing.assert_allclose(shown[0], shown[1], atol=one_frame)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return epic_tree(tmp_path_factory.mktemp("tree"), VIDEOS, seconds=2)


def prepare_epic(folder, *flags, segments=SEGMENTS, out="out"):
    annotations = synthetic_epic100(folder / "annotations", segments)
    prepare("epic100", annotations, folder / out, "--splits", "train", *flags)
    return open_dataset(folder / out)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="compares with the ffmpeg command")
@pytest.mark.parametrize("rate", [60 * miniatures.NTSC, 30 * miniatures.NTSC, 90])
def test_late_moments_match_the_official_ffmpeg_command(tmp_path, rate):
    video = write_video(tmp_path / "tree/P01_01.MP4", seconds=22, rate=rate)
    command = ["ffmpeg", "-v", "error", "-i", video, "-r", "60", "-f", "rawvideo", "-pix_fmt", "gray", "-"]
    official = np.frombuffer(subprocess.check_output(command), np.uint8).reshape(-1, 32, 64)
    (clip,) = prepare_epic(tmp_path, "--videos", tmp_path / "tree", segments=[("P01_01", 20, 21.5)])["train"]
    np.testing.assert_allclose(read_clocks(clip.frames()), read_clocks(official[1199:1290]), atol=0.0345)


def test_tars_and_folders_give_the_official_bytes(tmp_path, tree):
    unpacked = epic_tree(tmp_path / "unpacked", VIDEOS, "original", packed=False, seconds=2)
    dataset = prepare_epic(tmp_path, "--frames", tree, "--flow")
    assert (
        prepare_epic(tmp_path, "--frames", unpacked, "--flow", out="other").fingerprint == dataset.fingerprint
    )
    assert all_records(dataset)["rgb"][0] == next(unpacked.rglob("rgb/*/*/P01_01/*0001.jpg")).read_bytes()
    assert [clip.num_frames for clip in dataset["train"]] == [24, 45, 43, 20, 38, 36]
    vocabulary = dataset.vocabulary("train")
    assert (vocabulary.verbs, vocabulary.pairs) == (("verb9", "verb8", "verb7", "verb6"), ((0, 3), (2, 3)))


def test_real_official_frames_are_stored_untouched(tmp_path, shared_data):
    flags = ("--frames", shared_data / "epic_frames", "--flow", "--short-side", 256)
    stored = all_records(prepare_epic(tmp_path, *flags, segments=[("P01_01", 0.14, 0.32)]))
    source = shared_data / "epic_frames/P01_01"
    assert stored["rgb"] == [(source / f"frame_{n:010d}.jpg").read_bytes() for n in range(8, 20)]
    assert stored["flow"] == [
        (source / f"{p}/frame_{n:010d}.jpg").read_bytes() for n in range(4, 11) for p in "uv"
    ]


@pytest.mark.parametrize("route", ["--frames", "--videos"])
def test_official_flow_is_aligned_with_rgb_in_both_editions(tmp_path, tree, route):
    dataset = prepare_epic(tmp_path, route, tree, "--flow", "--shard-frames", 25)
    assert dataset.settings.flow_method == "official-tvl1"
    for clip in dataset["train"]:
        flow = clip.flow(range(clip.num_frames), 3)
        np.testing.assert_allclose(read_clocks(flow[..., 2]), read_clocks(clip.frames()), atol=0.021)
        step = np.median(read_clocks(flow[..., 4]) - read_clocks(flow[..., 2]))
        assert step == pytest.approx(1 / 50 if clip.video == "P02_101" else 2 / 60, abs=0.002)
        assert (flow[..., 1::2] == 77).all()


@pytest.mark.parametrize("route", ["--frames", "--videos"])
def test_computed_flow_is_aligned_with_rgb_in_both_editions(tmp_path, route):
    root = epic_tree(
        tmp_path / "tree", VIDEOS, seconds=1, draw=lambda t: np.roll(texture(), int(t > 0.51), 1)
    )
    flags = (route, root, "--compute-flow", "--short-side", 64)
    dataset = prepare_epic(tmp_path, *flags, segments=[(video, 0.3, 0.8) for video in VIDEOS])
    assert dataset.settings.flow_method == "dis"
    for clip, bound in zip(dataset["train"], (25, 8), strict=True):
        jolt = np.abs(np.diff(clip.frames().astype(int), axis=0)).mean(axis=(1, 2, 3)).argmax()
        u = np.median(clip.flow(range(clip.num_frames), 1)[..., 0], axis=(1, 2)) - 127.5
        assert u[jolt] == pytest.approx(4 * 127.5 / bound, rel=0.2)
        assert (np.flatnonzero(np.abs(u) > 5) - jolt).tolist() == list(range(6 if bound == 25 else 1))


@pytest.mark.parametrize("short_side", [32, 48])
def test_red_frames_stay_red(tmp_path, short_side):
    red = np.full((32, 64, 3), (255, 0, 0), np.uint8)
    root = epic_tree(tmp_path / "tree", VIDEOS[:1], seconds=0.5, draw=lambda time: red)
    (clip,) = prepare_epic(tmp_path, "--frames", root, "--short-side", short_side, segments=SEGMENTS[:1])[
        "train"
    ]
    assert clip.size == (short_side, 2 * short_side)
    np.testing.assert_allclose(clip.frames().mean(axis=(0, 1, 2)), (255, 0, 0), atol=6)


def test_missing_videos_are_listed_unless_a_subset_is_asked_for(tmp_path, tree):
    segments = [*SEGMENTS, ("P03_01", 0, 1), ("P04_02", 0, 1)]
    with pytest.raises(SystemExit, match=r"(?s)--participants.*P03_01\s+P04_02"):
        prepare_epic(tmp_path, "--videos", tree, segments=segments)
    dataset = prepare_epic(tmp_path, "--videos", tree, "--participants", "p02", segments=segments)
    assert (dataset.subset, len(dataset["train"])) == (("P02",), 3)
    assert dataset.official["split_sizes"] == {"train": 8}


@pytest.mark.parametrize("route", ["--frames", "--videos"])
def test_footage_that_is_far_too_short_is_an_incomplete_download(tmp_path, tree, route):
    with pytest.raises(SystemExit, match=r"P01_01.* lasts 2.0 s.*incomplete download"):
        prepare_epic(tmp_path, route, tree, segments=[*SEGMENTS, ("P01_01", 30, 31)])


def test_cut_tars_and_missing_or_broken_frames_are_named(tmp_path):
    root = epic_tree(tmp_path / "tree", ["P01_01", "P01_02"], packed=False, seconds=1)
    epic_tree(root, ["P01_03"], seconds=1)
    frames = root / "EPIC-KITCHENS/P01/rgb_frames"
    (frames / "P01_01/frame_0000000007.jpg").unlink()
    for path in frames / "P01_02/frame_0000000009.jpg", frames / "P01_03.tar":
        path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SystemExit) as refusal:
        prepare_epic(tmp_path, "--frames", root, segments=[(f"P01_0{n}", 0, 1) for n in "123"])
    for part in ("P01_01 lacks frame_0000000007.jpg", "frame_0000000009.jpg of", "P01_03.tar is cut off"):
        assert part in str(refusal.value)


def test_partial_official_flow_is_not_mixed_with_computed_flow(tmp_path, tree):
    root = shutil.copytree(tree, tmp_path / "tree")
    next(root.rglob("flow_frames/P02_101.tar")).unlink()
    with pytest.raises(SystemExit, match=r"(?s)--compute-flow.*P02_101"):
        prepare_epic(tmp_path, "--frames", root, "--flow")


def test_footage_goes_by_the_public_id(tmp_path, tree):
    routes = [prepare_epic(tmp_path, f"--{route}", tree, out=route) for route in ("videos", "frames")]
    by_videos, by_frames = ({clip.video: clip.footage for clip in route.clips()} for route in routes)
    assert by_videos == by_frames == {video: official_footage("epic55", video) for video in VIDEOS}
    assert len(set(by_videos.values())) == 2


@pytest.mark.parametrize("route", ["--frames", pytest.param("--videos", marks=pytest.mark.slow)])
def test_on_request_epics_whole_videos_are_watched_also_without_labels(tmp_path, tree, route):
    segments = [(VIDEOS[0], 0.5, 1), (VIDEOS[0], 1.2, 1.5), (VIDEOS[1], 1, 1.5)]
    annotations = synthetic_epic100(tmp_path / "annotations", segments)
    *train, test = read_rows(annotations / "EPIC_100_train.csv")
    miniatures.write_rows(annotations / "EPIC_100_train.csv", train)
    miniatures.write_rows(annotations / "EPIC_100_test_timestamps.csv", [test])
    arguments = "epic100", annotations, tmp_path / "out", route, tree, "--flow", "--splits", "train", "test"
    prepare(*arguments)
    assert not open_dataset(tmp_path / "out").has_background
    prepare(*arguments, "--background")
    dataset = open_dataset(tmp_path / "out")
    for split, video in zip(("train", "test"), VIDEOS, strict=True):
        (stretch,) = dataset.stretches(split)
        frames, everywhere = stretch.frames, range(stretch.frames.num_frames)
        assert (frames.video, frames.participant, frames.fps) == (video, video[:3], official_rate(video))
        assert (frames.start, frames.stop) == pytest.approx((0, 2), abs=0.04)
        assert [clip.id for clip in stretch.clips] == [clip.id for clip in dataset[split]]
        expected = [frames.time(index) for index in everywhere]
        np.testing.assert_allclose(read_clocks(frames.frames()), expected, atol=0.035)
        np.testing.assert_allclose(read_clocks(frames.flow(everywhere, 1)[..., 0]), expected, atol=0.07)


def test_egtea_has_no_background_to_store(tmp_path, shared_data):
    annotations = miniatures.egtea_tree(tmp_path, shared_data)
    with pytest.raises(SystemExit, match=r"cut into clips.*leave out --background"):
        prepare("egtea", annotations, tmp_path / "out", "--videos", tmp_path, "--background")
    assert not (tmp_path / "out").exists()
