"""What was watched of a split, against a frame-by-frame reading of the rules."""

import itertools
import random
import statistics

import numpy as np
import pytest

from egoaco_jax import UserError, open_dataset
from egoaco_jax.data.folds import ALL_FOLDS, fold_splits
from egoaco_jax.data.seen import SeenFootage
from egoaco_jax.data_prep.preparation import prepare
from egoaco_jax.video.clip import VideoClip
from tests.clocks import HEIGHT, clock, read_clocks, write_video
from tests.data_prep.folders import FAULTS, small, write_table

HEADER = "video,start,stop,label,split"
SECONDS = 40
VIDEOS = [f"{name}.mp4" for name in "abc"]


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """A frame a second, so that a time is a frame's number. Each video's clock starts 100 s later."""
    folder = tmp_path_factory.mktemp("stretches")
    for number, name in enumerate(VIDEOS):
        write_video(folder / name, SECONDS, rate=1, draw=lambda t, n=number: clock(100 * n + t))
    (folder / "copy.mp4").write_bytes((folder / "a.mp4").read_bytes())
    return folder


def prepared(out, rows, videos, header=HEADER, **arguments):
    table = write_table(out, rows, header)
    prepare(annotations=table, out=out, videos=videos, short_side=HEIGHT, workers=1, **arguments)
    return open_dataset(out)


def times(dataset, split):
    return [(s.frames.video[0], s.frames.start, s.frames.stop) for s in dataset.stretches(split)]


def random_rows(generator):
    """Tuples of video, seconds, label and split. The first video has labels, and the last has none."""
    rows = {}
    for video in VIDEOS:
        counts = {"stir": generator.randint(video == VIDEOS[0], 6) * (video != VIDEOS[-1])}
        counts |= {"": generator.randint(0, 2), "background": generator.choice([0, 0, 1, 3])}
        for label, count in counts.items():
            for _ in range(count):
                start = generator.randrange(SECONDS - 1)
                stop = min(SECONDS, start + generator.randint(1, 20 if label == "background" else 4))
                split = generator.choice(["train", "train", "test"]) if label == "stir" else ""
                rows[video, start, stop, label] = video, range(start, stop), label, split
    return list(rows.values())


def expected_seconds(rows, video, is_inside, takes_lone_video):
    """The seconds of `video` that belong to the split whose labelled rows satisfy `is_inside`."""
    limit = max(5, 3 * statistics.median(len(row[1]) for row in rows if row[2] == "stir"))
    actions, unknown, stated = (
        [row for row in rows if row[0] == video and row[2] == label] for label in ("stir", "", "background")
    )

    def at(second, among=actions):
        return [row for row in among if second in row[1]]

    for second in range(SECONDS):
        before = next((s for s in range(second, -1, -1) if at(s)), -1)
        after = next((s for s in range(second, SECONDS) if at(s)), SECONDS)
        is_assumed = actions and after - before - 1 <= limit and not at(second, unknown)
        is_watched = at(second) or (at(second, stated) if stated else is_assumed)
        if is_watched and (all(map(is_inside, at(before) + at(after))) if actions else takes_lone_video):
            yield second


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 120), marks=pytest.mark.slow)], ids=str)
def test_stretches_cover_what_was_watched_and_nothing_unknown_or_foreign(tmp_path, videos, seeds):
    for seed in seeds:
        rows = random_rows(random.Random(seed))
        lines = [f"{video},{span.start},{span.stop},{label},{split}" for video, span, label, split in rows]
        dataset = prepared(tmp_path / f"dataset{seed}", lines, videos, shard_frames=16)
        folds = fold_splits(0, 2) if len(dataset.folds.recordings) > 1 else ()
        for split in [*dataset, ALL_FOLDS, *folds]:
            clips = {(c.video, range(int(c.start), int(c.stop))) for c in dataset[split] if c.label}
            stretches = dataset.stretches(split)
            for number, video in enumerate(VIDEOS):
                takes_lone_video = split == "train" or split.startswith("all")
                expected = expected_seconds(rows, video, lambda r, own=clips: r[:2] in own, takes_lone_video)
                own = [stretch.frames.frames() for stretch in stretches if stretch.frames.video == video]
                shown = [read_clocks(frames) - 100 * number for frames in own]
                assert [second for each in shown for second in each] == list(expected), (seed, split, video)
                assert all(one[-1] + 1 < other[0] for one, other in itertools.pairwise(shown))
            for stretch in stretches:
                assert_has_its_clips(stretch, clips)


def assert_has_its_clips(stretch, clips):
    frames = stretch.frames
    seconds = [frames.time(index) for index in range(frames.num_frames)]
    spans = sorted((s for video, s in clips if video == frames.video), key=lambda s: (s.start, s.stop))
    inside = [common for span in spans if (common := [s for s in seconds if s in span])]
    assert [[seconds[index] for index in stretch.span(clip)] for clip in stretch.clips] == inside
    idle = [second for second in seconds if not any(second in span for span in spans)]
    assert [seconds[index] for gap in stretch.gaps() for index in gap] == idle


def test_a_copy_is_no_way_into_another_split(tmp_path, videos):
    rows = ["a.mp4,2,4,stir,train", "a.mp4,10,12,stir,train", "a.mp4,0,20,background,"]
    rows.append("copy.mp4,6,8,background,")
    dataset = prepared(tmp_path / "leak", [*rows, "copy.mp4,6,8,pour,test"], videos)
    assert times(dataset, "train") == [("a", 0, 4), ("a", 10, 20)]
    assert times(dataset, "test") == [("c", 6, 8)]
    dataset = prepared(tmp_path / "same", [*rows, "copy.mp4,6,8,pour,train"], videos)
    assert times(dataset, "train") == [("a", 0, 6), ("a", 8, 20), ("c", 6, 8)]


def test_a_segment_that_is_listed_in_several_splits_is_one_clip(tmp_path, videos):
    rows = [f"a.mp4,{start},{start + 2},stir,{split}" for split in ("one", "two") for start in (2, 6)]
    dataset = prepared(tmp_path / "dataset", rows, videos)
    assert times(dataset, "one") == times(dataset, "two") == times(dataset, ALL_FOLDS) == [("a", 0, 8)]


def test_a_background_row_that_touches_no_clip_goes_by_its_own_split(tmp_path, videos):
    rows = ["a.mp4,2,4,stir,train", "a.mp4,0,10,background,train", "a.mp4,20,30,background,quiet"]
    dataset = prepared(tmp_path / "dataset", [*rows, "b.mp4,,,background,quiet"], videos)
    assert times(dataset, "train") == [("a", 0, 4)]
    assert times(dataset, "quiet") == [("a", 20, 30), ("b", 0, SECONDS)]
    with pytest.raises(UserError, match="no split 'loud'"):
        dataset.stretches("loud")


def test_a_chapter_of_only_background_stays_with_its_recording(tmp_path):
    rows = ["GX010007.MP4,0,1,stir,test", "v0.mp4,0,1,stir,train", "v1.mp4,,,background,"]
    small(out := tmp_path / "dataset", [*rows, "GX020007.MP4,,,background,"], HEADER)
    dataset = open_dataset(out)

    def videos_of(split):
        return {stretch.frames.video for stretch in dataset.stretches(split)}

    chapters = {"GX010007.MP4", "GX020007.MP4"}
    assert (videos_of("train"), videos_of("test")) == ({"v0.mp4", "v1.mp4"}, chapters)
    assert [videos_of(split) for split in fold_splits(0, 2)] == [{"v0.mp4", "v1.mp4"}, chapters]
    assert [videos_of(split) for split in fold_splits(1, 2)] == [chapters | {"v1.mp4"}, {"v0.mp4"}]


def test_a_model_has_seen_its_background_and_not_the_clips_beside_it(tmp_path, videos):
    rows = ["a.mp4,2,4.4,stir,train", "a.mp4,7,9.6,stir,train", "a.mp4,9.6,12.4,stir,test"]
    rows += ["a.mp4,12.4,14,stir,train", "b.mp4,0,9,background,train"]
    dataset = prepared(tmp_path / "dataset", rows, videos)
    seen = SeenFootage.of(dataset, "train", with_background=True)
    assert not seen.overlaps(dataset["test"][0])
    later = ["a.mp4,5,6,pour,test", "b.mp4,3,4,pour,test", "b.mp4,9,11,pour,test"]
    assert list(map(seen.overlaps, prepared(tmp_path / "later", later, videos)["test"])) == [
        True,
        True,
        False,
    ]


def test_a_stretch_has_the_frames_flow_and_times_of_its_file(tmp_path):
    rows = ["v0.mp4,0.5,1,stir,test", "v0.mp4,2,2.5,stir,train", "v0.mp4,3.5,4,stir,train"]
    small(out := tmp_path / "dataset", rows, HEADER, flow=True, fps=None)
    small(tmp_path / "one", ["v0.mp4,2,,stir,train"], HEADER, flow=True, fps=None)
    (whole,) = open_dataset(tmp_path / "one")["train"]
    dataset = open_dataset(out)
    (stretch,) = dataset.stretches("train")
    frames, direct = stretch.frames, VideoClip(FAULTS / "videos/v0.mp4", dataset.settings, 2)
    assert (frames.fps, frames.time(3), frames.num_frames) == (direct.fps, direct.time(3), direct.num_frames)
    everywhere = range(frames.num_frames)
    np.testing.assert_array_equal(frames.frames(), whole.frames())
    np.testing.assert_array_equal(frames.flow(everywhere, 3), whole.flow(everywhere, 3))
    for clip in stretch.clips:
        np.testing.assert_array_equal(frames.frames(stretch.span(clip)), clip.frames())
        np.testing.assert_array_equal(
            frames.flow(stretch.span(clip), 1), clip.flow(range(clip.num_frames), 1)
        )


def test_a_stretch_ends_where_the_camera_turns(tmp_path):
    small(out := tmp_path / "dataset", ["turn.ts,1,2,stir,train", "turn.ts,,,background,"], HEADER)
    dataset = open_dataset(out)
    parts = [stretch.frames for stretch in dataset.stretches("train")]
    direct = VideoClip(FAULTS / "videos/turn.ts", dataset.settings)
    sizes = [image.shape[:2] for image in direct.iter_frames(range(direct.num_frames))]
    assert [part.size for part in parts for _ in range(part.num_frames)] == sizes
    assert len(parts) == len(set(sizes)) == 2
