"""A temporal head from training to timelines, on synthetic videos whose colour says what happens."""

import dataclasses
import shutil

import numpy as np
import pytest

import egoaco_jax
from egoaco_jax import UserError
from egoaco_jax.config import load_config
from egoaco_jax.store.temporal_heads import HEAD_FILE
from egoaco_jax.video.clip import VideoClip
from egoaco_jax.video.frames import FrameSettings
from tests.clocks import HEIGHT, WIDTH, prepare_rows, write_video

pytestmark = pytest.mark.slow

LABELS = ("take", "cup"), ("take", "jar"), ("open", "jar")
COLOURS = np.array([(220, 30, 30), (30, 220, 30), (30, 30, 220)], np.uint8)


def script(seed, seconds):
    """Actions of 1 to 4 s as (start, stop, class). Some follow a pause, and some follow each other."""
    rng, at, actions = np.random.default_rng(seed), 1.0, []
    while (stop := at + rng.integers(4, 17) / 4) < seconds - 1:
        kind = rng.choice([kind for kind in range(3) if not actions or kind != actions[-1][2]])
        actions.append((at, stop, kind))
        at = stop + rng.choice([0, 1, 2])
    return actions


def film(path, actions, seconds, rate):
    def draw(time):
        frame = np.full((HEIGHT, WIDTH, 3), 110, np.uint8)
        for start, stop, kind in actions:
            if start <= time < stop:
                frame[:, 16:48] = COLOURS[kind]
        return frame

    return write_video(path, seconds, rate, draw)


def rows(video, actions, is_single=False):
    return [
        f"{video},{a},{b},{(' ' if is_single else ',').join(LABELS[kind])},train" for a, b, kind in actions
    ]


def train(dataset, folder, *overrides):
    settings = ["model.family=guided", "model.dictionary_size=2", "cached_views=1", "timeline.train=true"]
    settings += [
        "timeline.members=1",
        "timeline.planes=16",
        "timeline.updates=120",
        f"data.dir={dataset.path}",
    ]
    config = load_config("tiny", [*settings, *overrides])
    config.stages = config.stages[:1]
    return egoaco_jax.train_and_evaluate(config, folder).folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    film(folder / "videos" / "a.mp4", script(0, 60), 60, 8)
    film(folder / "new.mp4", script(1, 40), 40, 30)
    return folder


@pytest.fixture(scope="module")
def colours(folder):
    return prepare_rows(folder, rows("a.mp4", script(0, 60)))


@pytest.fixture(scope="module")
def trained(folder, colours):
    return train(colours, folder / "run")


@pytest.fixture(scope="module")
def tracking(trained):
    return egoaco_jax.load(trained)


def assert_found(segments, actions):
    assert [each.action for each in segments] == [" ".join(LABELS[kind]) for *_, kind in actions]
    times = [(each.start, each.stop) for each in segments]
    np.testing.assert_allclose(times, [action[:2] for action in actions], atol=0.26)


def test_it_finds_the_actions_and_the_background_of_a_video_at_another_rate(tracking, folder, capsys):
    looked = []
    segments = list(tracking.timeline(folder / "new.mp4", on_attention=lambda *both: looked.append(both)))
    assert_found(segments, script(1, 40))
    assert all((each.verb, each.noun) in LABELS and 0.4 < each.confidence < 1 for each in segments)
    assert all(each.confidence > each.alternatives[0].probability for each in segments)
    assert [time for time, _ in looked] == [(step + 0.5) / 4 for step in range(160)]
    assert "sliding window" not in capsys.readouterr().err
    middle = sorted(each.confidence for each in segments)[len(segments) // 2]
    sure = list(tracking.timeline(folder / "new.mp4", threshold=middle))
    assert sure == [each for each in segments if each.confidence >= middle]


def test_a_part_keeps_the_videos_times_and_a_window_can_still_be_asked_for(tracking, folder):
    (start, _, _), *_, (_, stop, _) = inside = script(1, 40)[2:6]
    segments = list(tracking.timeline(folder / "new.mp4", start + 0.1, stop - 0.1))
    assert_found(segments, inside)
    assert start + 0.06 < segments[0].start and segments[-1].stop < stop - 0.06
    assert list(tracking.timeline(folder / "new.mp4", 0, 0.05)) == []
    assert sum(each.stop - each.start for each in tracking.timeline(folder / "new.mp4", 0, 8, window=2)) == 8


def test_single_labels_need_no_other_settings(folder):
    header = "video,start,stop,label,split"
    dataset = prepare_rows(folder, rows("a.mp4", script(0, 60), True), header=header, out="single")
    segments = list(egoaco_jax.load(train(dataset, folder / "single-run")).timeline(folder / "new.mp4"))
    assert_found(segments, script(1, 40))
    assert {each.verb for each in segments} == {None}


@pytest.mark.parametrize(("at_once", "model_fps"), [(1, None), (97, None), (5, 12.0)])
def test_frames_fed_as_they_come_give_the_files_segments_within_the_delay(
    tracking, folder, at_once, model_fps
):
    model = tracking
    if model_fps:
        model = egoaco_jax.load(folder / "run")
        slower = dataclasses.replace(model.description.frames, fps=model_fps)
        model.description = dataclasses.replace(model.description, frames=slower)
    frames = VideoClip(folder / "new.mp4", FrameSettings(short_side=HEIGHT)).frames()
    live, segments = model.live_timeline(30), []
    for first in range(0, len(frames), at_once):
        new = live.feed(frames[first] if at_once == 1 else frames[first : first + at_once])
        assert all(first / 30 <= each.stop + live.delay for each in new)
        segments += new
    assert segments and live.delay < 17
    last = live.finish()
    assert all(each.stop + live.delay >= 40 for each in last)
    assert segments + last == list(model.timeline(folder / "new.mp4"))
    assert live.finish() == []
    with pytest.raises(UserError, match="finished"):
        live.feed(frames[0])


def test_what_cannot_be_fed_is_named(tracking, model):
    with pytest.raises(UserError, match="uint8 RGB"):
        tracking.live_timeline(30).feed(np.zeros((8, 8, 3)))
    with pytest.raises(UserError, match="fps is 0"):
        tracking.live_timeline(0)
    with pytest.raises(UserError, match="no temporal head"):
        model.live_timeline(30)


def test_stored_features_a_file_and_an_export_give_one_timeline(tracking, trained, folder, tmp_path):
    (scored,) = egoaco_jax.evaluate(trained, split="train", timeline=True).videos
    from_file = list(tracking.timeline(folder / "videos" / "a.mp4"))
    assert [(x.start, x.stop, x.action) for x in scored.found] == [
        (x.start, x.stop, x.action) for x in from_file
    ]
    exported = egoaco_jax.load(egoaco_jax.export(trained, tmp_path / "export").folder)
    assert list(exported.timeline(folder / "videos" / "a.mp4")) == from_file
    assert exported.fingerprint == tracking.fingerprint


def test_a_long_unlabelled_stretch_teaches_nothing(folder, tmp_path):
    """The same video goes on for a minute of actions that nobody has labelled."""
    actions = script(0, 60)
    end = actions[-1][1]
    film(
        tmp_path / "whole" / "videos" / "a.mp4",
        actions + [(a + 60, b + 60, k) for a, b, k in actions],
        120,
        8,
    )
    dataset = prepare_rows(tmp_path / "whole", rows("a.mp4", actions))
    assert [(each.frames.start, each.frames.stop) for each in dataset.stretches("train")] == [(0, end)]
    model = egoaco_jax.load(train(dataset, tmp_path / "run"))
    assert_found(list(model.timeline(folder / "new.mp4")), script(1, 40))


def test_a_damaged_head_is_named_and_trained_again_and_a_stale_one_is_not_used(trained, colours, tmp_path):
    run = shutil.copytree(trained, tmp_path / "run")
    whole = (run / HEAD_FILE).read_bytes()
    for damaged in (whole[:-9], whole[:-2000] + bytes(1000) + whole[-1000:]):
        (run / HEAD_FILE).write_bytes(damaged)
        with pytest.raises(UserError, match=f"{HEAD_FILE} is damaged.*Repeat the command"):
            egoaco_jax.load(run)
    train(colours, run)
    assert (run / HEAD_FILE).read_bytes() == whole
    train(colours, run, "timeline.train=false")
    assert egoaco_jax.load(run).description.temporal is None
    train(colours, run, "timeline.updates=2")
    assert egoaco_jax.load(run).fingerprint != egoaco_jax.load(trained).fingerprint


def test_without_background_the_window_slides_and_says_so_once(folder, tmp_path, capsys):
    dataset = prepare_rows(folder, rows("a.mp4", script(0, 60)), "--no-background", out="clips")
    model = egoaco_jax.load(train(dataset, tmp_path / "run"))
    assert "No temporal head is trained, since" in capsys.readouterr().err
    for _ in range(2):
        assert sum(each.stop - each.start for each in model.timeline(folder / "new.mp4", 0, 5)) == 5
    assert capsys.readouterr().err.count("sliding window") == 1


def test_fast_finds_the_same_timeline(trained, tracking, folder, tiny_in_int8):
    fast = list(egoaco_jax.load(trained, "fast").timeline(folder / "new.mp4"))
    assert_found(fast, script(1, 40))
    assert fast != list(tracking.timeline(folder / "new.mp4"))
