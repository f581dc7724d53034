"""The drawn split."""

import random
import shutil

import pytest

from egoaco_jax import open_dataset
from egoaco_jax.data.recordings import recordings
from egoaco_jax.data_prep.segments import Segment
from egoaco_jax.data_prep.splits import Memory, draw
from tests.data_prep.folders import FAULTS, HEADER, rows_of, small, videos_in

SEEDS = range(200)
PAIRS = [(verb, noun) for verb in ("take", "put", "wash") for noun in ("cup", "pan", "lid", "tap")]


def library(rng, count, labels=PAIRS, clips=4):
    """Each video's footage and labels, by name."""
    return {f"{n}.mp4": (f"{rng.getrandbits(64):x}", rng.choices(labels, k=clips)) for n in range(count)}


def held_out(videos, trained=(), earlier=()):
    segments = [Segment("", name, 0, 1, label, (), "") for name, (_, own) in videos.items() for label in own]
    return draw(segments, {name: video[0] for name, video in videos.items()}, Memory(trained, earlier))


@pytest.mark.parametrize("labels", [PAIRS, [(f"{verb} {noun}",) for verb, noun in PAIRS]])
def test_every_class_trains_and_something_is_held_out_where_it_can_be(labels):
    for rng in map(random.Random, SEEDS):
        videos = library(rng, rng.randint(1, 12), labels)

        def taught(without, videos=videos):
            return {label for name in videos.keys() - without for label in videos[name][1]}

        chosen = held_out(videos)
        assert taught(chosen) == taught(set())
        assert bool(chosen) == any(taught({name}) == taught(set()) for name in videos)


def test_about_a_fifth_is_held_out():
    shares = [len(held_out(library(random.Random(seed), 50))) / 50 for seed in range(40)]
    assert 0.17 < sum(shares) / len(shares) < 0.23 and 0 < min(shares) <= max(shares) < 0.35


def test_names_order_and_copies_change_nothing():
    for rng in map(random.Random, SEEDS):
        videos = library(rng, rng.randint(2, 15))
        expected = {videos[name][0] for name in held_out(videos)}
        others = [*videos.values(), *rng.choices(list(videos.values()), k=3)]
        rng.shuffle(others)
        renamed = {f"{rng.random()}.mov": video for video in others}
        assert held_out(renamed) == {name for name, video in renamed.items() if video[0] in expected}


def test_growth_in_one_folder_moves_nothing_and_keeps_the_share():
    for rng in map(random.Random, range(30)):
        videos, trained, chosen = list(library(rng, 30).items()), set(), set()
        for count in range(1, 31, rng.randint(1, 4)):
            earlier, chosen = chosen, held_out(dict(videos[:count]), trained, chosen)
            assert earlier <= chosen and not chosen & trained
            trained |= dict(videos[:count]).keys() - chosen
        assert 0.15 < len(chosen) / count < 0.35


def test_growth_into_a_new_folder_moves_nothing_where_classes_are_common():
    for rng in map(random.Random, SEEDS):
        videos = library(rng, 8, PAIRS[:1])
        seven = dict(list(videos.items())[:7])
        assert held_out(videos) & seven.keys() <= held_out(seven)


@pytest.mark.parametrize(
    ("names", "count"),
    [
        ("GX010007.MP4 GX020007.MP4 gx030007.mp4", 1),
        ("GH010007.MP4 GH020007_small.mp4", 1),
        ("GOPR0007.MP4 GP010007.MP4", 1),
        ("DJI_0007_001.MP4 DJI_0007_002.MP4", 1),
        ("GX010007.MP4 GX010008.MP4 GH020007.MP4 other/GX020007.MP4 GX0200071.MP4", 5),
        ("DJI_0007.MP4 DJI_0008.MP4 day_001.mp4 day_002.mp4", 4),
    ],
)
def test_chapters_are_one_recording(names, count):
    assert len(set(recordings({name: name for name in names.split()}).values())) == count


def test_a_copy_of_any_chapter_joins_the_recording_of_the_first():
    assert set(recordings({"GX020007.MP4": "a", "GX010007.MP4": "b", "lunch.mp4": "a"}).values()) == {"b"}


@pytest.mark.parametrize("second", ["first", "second"])
def test_an_eighth_video_moves_no_trained_one(tmp_path, second):
    small(tmp_path / "first", "seven_videos")
    trained = videos_in(tmp_path / "first", "train")
    small(tmp_path / second, "eight_videos")
    assert videos_in(tmp_path / second, "validation") and trained <= videos_in(tmp_path / second, "train")


def test_trained_footage_is_remembered_after_it_is_removed_and_renamed(tmp_path):
    small(tmp_path / "fresh", seven := rows_of("seven_videos"))
    (name, *_) = sorted(videos_in(tmp_path / "fresh", "validation"))
    out, videos = tmp_path / "dataset", shutil.copytree(FAULTS / "videos", tmp_path / "videos")
    small(out, [f"{name},0,1,take,cup,train"], f"{HEADER},split", videos=videos)
    small(out, [row for row in seven if name not in row], videos=videos, overwrite=True)
    (videos / name).rename(videos / "renamed.mp4")
    small(out, [row.replace(name, "renamed.mp4") for row in seven], videos=videos)
    assert "renamed.mp4" in videos_in(out, "train") and videos_in(out, "validation")


def test_copies_stay_on_one_side(tmp_path):
    small(tmp_path, "copied_video")
    (original, copy) = sorted(videos_in(tmp_path, "validation"), key=len)
    assert copy == f"copies/{original[:2]} (1).mp4"


@pytest.mark.parametrize("table", ["chapters", "one_video_a_class"])
def test_all_train_where_nothing_can_be_held_out(tmp_path, table, capsys):
    small(tmp_path, table)
    assert list(open_dataset(tmp_path)) == ["train"]
    assert "all go to train" in (messages := capsys.readouterr().err) and "To hold some out" in messages


def test_parts_agree_and_skipped_videos_take_no_share(tmp_path):
    small(tmp_path / "whole", "seven_videos")
    for part in (2, 1):
        small(tmp_path / "parts", "one_damaged", part=(part, 2), skip_damaged=True)
    assert videos_in(tmp_path / "parts", "validation") == videos_in(tmp_path / "whole", "validation")


def test_a_leak_in_the_users_own_split_is_named(tmp_path, capsys):
    rows = ["v0.mp4,0,1,a,b,train", "v1.mp4,0,3,a,b,train", "v1.mp4,1,2,a,b,train"]
    rows += ["copies/v0 (1).mp4,2,3,a,b,test", "v1.mp4,2.5,4,a,b,validation", "v1.mp4,3,5,a,b,validation"]
    small(tmp_path / "dataset", rows, f"{HEADER},split")
    messages = capsys.readouterr().err
    assert "2 held-out clips" in messages and "row 6: its times overlap" in messages
    assert "row 5: copies/v0 (1).mp4 is a copy of v0.mp4" in messages


@pytest.mark.slow
def test_gtea_without_its_split_column_trains_every_class(tmp_path, shared_data):
    rows = [row.rpartition(",")[0] for row in (shared_data / "gtea/segments.csv").read_text().splitlines()]
    small(tmp_path / "dataset", rows[1:], videos=shared_data / "gtea/videos")
    dataset = open_dataset(tmp_path / "dataset")
    assert {clip.label for clip in dataset["train"]} == {clip.label for clip in dataset.clips()}
