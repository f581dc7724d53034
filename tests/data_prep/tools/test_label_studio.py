import pytest

from egoaco_jax.errors import UserError
from tests.data_prep.tools.helpers import annotation, read, region, task, touch, write_json

TAKE, PUT = region(1, 10, "take"), region(21, 30, "put")


@pytest.fixture
def studio(tmp_path, videos):
    def run(*tasks, frame_rate=10, **choices):
        path = write_json(tmp_path / "export.json", tasks)
        return read("label-studio", path, videos, frame_rate=frame_rate, **choices)

    return run


def test_the_sample_states_its_rate(samples, tmp_path):
    sample, video = samples / "label_studio_timeline.json", "opossum_snow_short.mp4"
    found = read("label-studio", sample, touch(tmp_path, video))
    assert found == [(video, 0, 10 / 25, "Car"), (video, 4 / 25, 15 / 25, "croquet_ball")]
    with pytest.raises(UserError, match=r"--frame-rate is 24, but .* states 25"):
        read("label-studio", sample, tmp_path, frame_rate=24)


def test_frames_count_from_one_to_the_last_at_a_rate_that_is_never_guessed(studio):
    one = task(annotation(region(25, 48, "take"), region(73, 73, "tap")))
    with pytest.raises(UserError, match=r"--frame-rate.*24 if that has none"):
        studio(one, frame_rate=None)
    assert studio(one, frame_rate=24) == [("a.mp4", 1, 2, "take"), ("a.mp4", 3, 3.041667, "tap")]


@pytest.mark.parametrize(("field", "stop"), [("", 5), ('frameRate="$fps"', 2), ('framerate="0.04"', 4.8)])
def test_a_labelling_config_gives_the_rate(studio, field, stop):
    hook = {
        "task": {"data": {"film": "s3://bucket/a.mp4", "fps": 60}},
        "annotation": annotation(region(1, 120, "take")),
        "project": {"label_config": f'<View><Video name="v" value="$film" {field}/></View>'},
    }
    assert studio(hook, frame_rate=None) == [("a.mp4", 0, stop, "take")]


@pytest.mark.parametrize(
    ("url", "video"),
    [
        ("/data/upload/7/0a1b2c3d-my_film_1.mp4", "day1/my film (1).mp4"),
        ("https://studio.example/data/upload/7/0a1b2c3d-%C3%A9.mp4", "é.mp4"),
        ("/data/upload/7/deadbeef-b.mp4", "deadbeef-b.mp4"),
        ("/data/local-files/?d=videos/day1/a.mp4", "day1/a.mp4"),
        ("/data/local-files/?d=home/videos/a.mp4", "a.mp4"),
        ("/data/local-files/?d=x/c%2Bd%20%26.mp4", "c+d &.mp4"),
        ("https://bucket.example/day1/a.mp4?signature=1/2", "day1/a.mp4"),
    ],
)
def test_the_video_is_found(studio, videos, url, video):
    touch(videos, "day1/my film (1).mp4", "é.mp4", "deadbeef-b.mp4", "day1/a.mp4", "c+d &.mp4")
    assert studio(task(annotation(TAKE), video=url))[0][0] == video


def test_an_upload_that_fits_two_videos_is_refused(studio, videos):
    touch(videos, "day1/a.mp4")
    with pytest.raises(UserError, match=r"1a2b3c4d-a.mp4 could be a.mp4 or day1/a.mp4"):
        studio(task(annotation(TAKE)))


def test_one_annotator_counts_for_each_task(studio, capsys):
    second = {"id": 2, "email": "two@example.org"}
    both = task(annotation(TAKE), annotation(PUT, by=second), annotation(by=3, was_cancelled=True))
    alone = task(annotation(TAKE), video="b.mp4")
    with pytest.raises(
        UserError, match=r"(?s)task 1 was labelled by several.*--annotator.*1\n  two@example.org$"
    ):
        studio(both, alone)
    assert studio(both, alone, annotator=["two@example.org"]) == [("a.mp4", 2, 3, "put")]
    said = capsys.readouterr().err
    assert "cancelled annotations: 1." in said and "other annotators' annotations: 2." in said
    assert studio(both, alone, annotator=["2", "1"]) == [("a.mp4", 2, 3, "put"), ("b.mp4", 0, 1, "take")]
    assert len(studio(task(annotation(PUT, by=second)), alone)) == 2


def test_the_ground_truth_or_else_the_latest_counts(studio):
    assert studio(task(annotation(TAKE), annotation(PUT, by=2, ground_truth=True)))[0][3] == "put"
    late, early = annotation(TAKE, updated_at="2025-02-01"), annotation(PUT, updated_at="2025-01-01")
    assert studio(task(late, early)) == [("a.mp4", 0, 1, "take")]


def test_predictions_are_labels_only_on_request(studio, capsys):
    draft = {"predictions": [{"result": [PUT]}]}
    tasks = [
        task(annotation(TAKE), **draft),
        task(video="b.mp4", **draft),
        task(annotation(was_cancelled=True), video="c.mp4", **draft),
    ]
    assert studio(*tasks) == [("a.mp4", 0, 1, "take")]
    assert "only a model's draft, which --drafts takes: 1." in capsys.readouterr().err
    assert studio(*tasks, drafts=True) == [("a.mp4", 0, 1, "take"), ("b.mp4", 2, 3, "put")]
    with pytest.raises(UserError, match=r"(?s)no labelled segment.*--drafts"):
        studio(tasks[1], task(predictions=[17]))


def test_overlapping_regions_keep_their_own_nouns(studio, capsys):
    results = [
        *(region(1, 20, "hold", "what", key="x"), region(1, 19, "cut", "what", key="y")),
        *(region(1, 19, "leek", "with", "choices", "y"), region(1, 20, "pan", "with", "choices", "x")),
        region(1, 50, "background", "what", key="z"),
        {"type": "timelinelabels", "from_name": "what", "value": {"sequence": []}},
        {"type": "relation", "from_id": "x", "to_id": "y"},
    ]
    with pytest.raises(UserError, match=r"(?s)--noun-tier.*'what'.*'with'"):
        studio(task(annotation(*results)))
    assert studio(task(annotation(*results)), tier=["what"], noun_tier=["with"]) == [
        ("a.mp4", 0, 2, "hold", "pan"),
        ("a.mp4", 0, 1.9, "cut", "leek"),
        ("a.mp4", 0, 5, "background"),
    ]
    assert "no range of frames: 2." in capsys.readouterr().err


def test_a_range_without_an_end_is_unknown_time(studio):
    assert studio(task(annotation(TAKE, region(31, None, "put")))) == [
        ("a.mp4", 0, 1, "take"),
        ("a.mp4", 3, None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,label", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ('[{"video": "a.mp4", "videoLabels": []}]', "entry 1 .*JSON-MIN"),
        ("[3]", "entry 1 is not a task"),
        ('[{"data": {"image": "a.png"}}]', "0 videos"),
        ("[]", "no labelled segment"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named(tmp_path, videos, text, message):
    (tmp_path / "export.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read("label-studio", tmp_path / "export.json", videos)
