import dataclasses
import json
import shutil

import av
import numpy as np
import pytest
from PIL import Image

import egoaco_jax
from egoaco_jax import UserError, devices
from egoaco_jax.data.views import evaluation_views
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.inference.model import Model
from egoaco_jax.probabilities import softmax
from egoaco_jax.video.clip import VideoClip
from egoaco_jax.video.in_memory import FrameArray
from egoaco_jax.vocabulary import PAIR_TASKS
from tests.clocks import prepare_rows
from tests.inference.helpers import describe, random_weights, write_run

BRANCHES = {
    "egoaco": ["object", "context", "action"],
    "guided": ["object", "context", "action"],
    "probe": [],
    "lsta_gru": ["action"],
    "tsn": [],
    "hf_tsn": [],
    "flow": ["flow"],
    "two_stream": ["action", "flow"],
}


@pytest.mark.parametrize("family", BRANCHES)
@pytest.mark.slow
def test_every_family_sees_in_a_video_what_it_sees_in_the_shards(family, dataset, video):
    description = describe(f"model.family={family}", dataset=dataset)
    model = Model(description, random_weights(description))
    clip, other = dataset["test"][:2]
    direct, stored = model.explain(video, clip.start, clip.stop), model.explain(clip)
    assert list(direct.attention) == BRANCHES[family]
    assert direct.frames.shape == (4, 64, 64, 3)
    np.testing.assert_array_equal(direct.frames, stored.frames)
    assert direct.ranking == stored.ranking != model.predict(other)


def test_evaluate_scores_every_clip_once_as_predict_does(egoaco, run, model, dataset):
    metrics = json.loads(egoaco("evaluate", run, "--json"))  # Three clips in batches of two.
    scores = Scores.load(run / "scores" / "test.npz")
    assert scores.ids == tuple(clip.id for clip in dataset["test"]) and scores.labels[1] == ("=1+1", "crème")
    right = 0
    for clip, logits in zip(dataset["test"], scores.logits["verb"], strict=True):
        verbs = model.predict(clip).verbs
        assert dict(verbs) == pytest.approx(
            dict(zip(model.vocabulary.verbs, softmax(logits), strict=True)), abs=1e-5
        )
        right += verbs[0].name == clip.verb
    assert metrics["verb_top1"] == pytest.approx(100 * right / 3)
    assert metrics["verb_top5"] == pytest.approx(200 / 3)  # The model has no verb Stir.
    assert (
        json.loads(
            egoaco(
                "ensemble",
                run / "scores" / "test.npz",
                "--data",
                dataset.path,
                "--out",
                run / "mean.npz",
                "--json",
            )
        )
        == metrics
    )


def test_an_unlabelled_split_gets_scores_and_no_accuracy(egoaco, run, tmp_path):
    printed = egoaco("evaluate", run, "--split", "unlabelled", "--out", tmp_path / "s.npz")
    assert "top-1" not in printed and Scores.load(tmp_path / "s.npz").logits["action"].shape == (1, 4)


def test_a_dataset_with_nothing_held_out_says_how_to_hold_some_out(egoaco, run, video):
    lone = prepare_rows(video.parents[1], ["a.mp4,0,1,take,pan,train"], "--short-side", 48, out="lone")
    with pytest.raises(SystemExit, match=r"no validation or test split.*split column.*crossval"):
        egoaco("evaluate", run, "--data", lone.path)


def test_a_stored_model_keeps_its_own_normalisation(model, dataset):
    assert dataclasses.astuple(model.description.preprocessing) == ((90, 140, 60), (30, 45, 70), False)
    frames = evaluation_views(dataset["test"][0], model.description.views)["rgb"]
    usual = Model(describe(), random_weights(describe()))
    assert np.abs(model.logits(frames).noun - usual.logits(frames).noun).max() > 0.01


def test_logits_of_the_test_views_average_to_the_prediction(model, dataset):
    clip = dataset["test"][0]
    logits = model.logits(evaluation_views(clip, model.description.views)["rgb"])
    assert model.predict(clip).actions[0].probability == pytest.approx(
        softmax(logits.action.mean(0)).max(), abs=1e-5
    )


@pytest.mark.parametrize(
    "frames", [None, np.zeros((1, 4, 64, 64, 3), np.float32), np.zeros((4, 64, 64, 3), np.uint8)]
)
def test_logits_refuses_frames_that_it_would_misread(model, frames):
    with pytest.raises(UserError, match=r"uint8 \[clips, 4, 64, 64, 3\]"):
        model.logits(frames)


def test_a_damaged_video_in_a_folder_is_named_and_the_rest_are_predicted(egoaco, run, model, video, tmp_path):
    (tmp_path / "in" / "day 2").mkdir(parents=True)
    shutil.copy(video, tmp_path / "in" / "day 2" / "B.MP4")
    (tmp_path / "in" / "a.mp4").write_bytes(b"not a video")
    (tmp_path / "in" / "notes.txt").touch()
    with pytest.raises(SystemExit, match=r"1 of 2 videos failed: \S*a\.mp4"):
        egoaco(
            "predict",
            run,
            tmp_path / "in",
            "--start",
            "0:01",
            "--stop",
            2,
            "--top",
            2,
            "--out",
            tmp_path / "o.json",
        )
    (record,) = json.loads((tmp_path / "o.json").read_text("utf-8"))
    assert record.pop("video").endswith("B.MP4")
    assert record == {"start": 1, "stop": 2, **model.predict(video, 1, 2, top=2).to_json()}


def test_predict_prints_names(egoaco, run, video):
    printed = egoaco("predict", run, video)
    assert all(word in printed for word in (*PAIR_TASKS, "<b> pan", "=1+1 crème"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["predict", "RUN", "nowhere.mp4"], "nowhere.mp4 does not exist"),
        (["predict", "RUN", "VIDEO", "--format", "csv"], "add --timeline"),
        (["predict", "RUN", "VIDEO", "--out", "VIDEO"], "exists"),
        (["predict", "VIDEO", "VIDEO"], "is not a model"),
        (["predict", "runs/typo", "VIDEO"], "no model folder runs/typo"),
        (["evaluate", "RUN", "--split", "tset"], "its splits are"),
        (["evaluate", "RUN", "--out", "VIDEO"], "not a score file"),
        (["explain", "RUN", "VIDEO", "--split", "test", "--out", "RUN"], "not both"),
        (["explain", "RUN", "VIDEO", "--font", "VIDEO", "--out", "RUN"], "not a TrueType font"),
    ],
)
def test_mistakes_are_named(egoaco, run, video, words, message):
    with pytest.raises(SystemExit, match=message):
        egoaco(*[{"RUN": run, "VIDEO": video}.get(word, word) for word in words])


def test_a_dataset_with_other_classes_is_refused(egoaco, dataset, tmp_path):
    vocabulary = dataclasses.replace(describe().vocabulary, verbs=("a", "b", "c"), nouns=("d", "e"))
    with pytest.raises(SystemExit, match="knows none"):
        egoaco("evaluate", write_run(tmp_path, describe(dataset=dataset, vocabulary=vocabulary)))


def test_explain_writes_a_picture_a_video_and_a_page(egoaco, run, video, tmp_path):
    picture, film = egoaco("explain", run, video, "--start", 1, "--stop", 2.5, "--out", tmp_path).splitlines()
    with Image.open(picture) as image, av.open(film) as container:
        assert image.height > 4 * 128 and len(list(container.decode(video=0))) == 4
    egoaco("explain", run, "--split", "test", "--out", tmp_path)
    page = (tmp_path / "test_report.html").read_text("utf-8")
    assert page.count("their attention: object, context, action") == 3 and "&lt;b&gt; pan" in page


def test_a_model_without_attention_gets_the_page_without_maps(egoaco, dataset, tmp_path):
    egoaco("explain", write_run(tmp_path, describe("model.family=tsn", dataset=dataset)), "--out", tmp_path)
    page = (tmp_path / "test_report.html").read_text("utf-8")
    assert page.count("<img") == 3 and "Confusion matrix" in page and "their attention" not in page


def test_a_report_replaces_no_other_programs_page(egoaco, run, tmp_path):
    (tmp_path / "test_report.html").write_text("<title>pytest</title>")
    assert egoaco("explain", run, "--out", tmp_path).strip() == str(tmp_path / "test_report-2.html")
    assert (tmp_path / "test_report.html").read_text() == "<title>pytest</title>"


def test_predict_takes_frames_lists_and_times_as_text(model, dataset, video):
    clips = dataset["test"]
    expected = [model.predict(clip) for clip in clips]
    assert model.predict(clips) == expected and len(set(expected)) == 3
    assert model.predict(clips[0].frames()) == model.predict(list(clips[0].frames())) == expected[0]
    assert model.predict(video, start="0:03", stop="00:00:04.1") == expected[1]
    assert model.predict([clips[0].frames(), (video, "3", 4.1), clips[2]]) == expected
    assert model.predict([video, video], 3, 4.1) == [expected[1]] * 2 and model.predict([]) == []
    assert model.predict(np.stack([clips[0].frames()] * 2)) == [expected[0]] * 2
    assert next(model.timeline(video, start="0:02")).start == 2


def test_frames_in_memory_have_the_flow_of_their_video(video, dataset):
    clip = VideoClip(video, dataset.settings)
    np.testing.assert_array_equal(
        FrameArray(clip.frames(), dataset.settings).flow([0, 9, 59], 3), clip.flow([0, 9, 59], 3)
    )


@pytest.mark.parametrize(
    ("clip", "options", "message"),
    [
        (np.zeros((4, 8, 8, 3)), {}, "uint8 RGB .* not float64"),
        (np.zeros((4, 3, 8, 8), np.uint8), {}, r"not uint8 \[4, 3, 8, 8\]"),
        ([np.zeros((8, 8, 3), np.uint8), np.zeros((8, 9, 3), np.uint8)], {}, "one size"),
        (np.zeros((4, 8, 8, 3), np.uint8), {"start": 1}, "cut already"),
        ("a.mp4", {"start": "soon"}, "'soon' is not a time"),
        (None, {}, "uint8 RGB"),
    ],
)
def test_what_is_not_a_clip_is_named(model, clip, options, message):
    with pytest.raises(UserError, match=message):
        model.predict(clip, **options)


def test_explaining_two_videos_of_one_name_keeps_both(egoaco, run, faults, tmp_path):
    for day, name in (("day1", "v0.mp4"), ("day2", "v1.mp4")):
        (tmp_path / day).mkdir()
        shutil.copy(faults / "videos" / name, tmp_path / day / "world.mp4")
    printed = [
        egoaco("explain", run, tmp_path / f"day{n}/world.mp4", "--out", tmp_path / "out") for n in (1, 2, 1)
    ]
    assert printed[0] == printed[2] != printed[1]
    assert len({file.read_bytes() for file in (tmp_path / "out").iterdir()}) == 4


def test_two_predictions_with_one_out_are_both_kept(egoaco, run, video, tmp_path, monkeypatch):
    predict = Model.predict
    monkeypatch.setattr(
        Model, "predict", lambda *a: (tmp_path / "o.json").write_text("the other's") and predict(*a)
    )
    assert egoaco("predict", run, video, "--out", tmp_path / "o.json").strip() == str(tmp_path / "o-2.json")
    assert (tmp_path / "o.json").read_text() == "the other's" and json.loads(
        (tmp_path / "o-2.json").read_text()
    )


@pytest.mark.parametrize("folder", ["/proc/self/new", "VIDEO/new"])  # even root can write in neither
@pytest.mark.parametrize(
    "words",
    [
        "predict RUN VIDEO --timeline --out OUT/a.csv",
        "evaluate RUN --out OUT/a.npz",
        "explain RUN VIDEO --out OUT",
        "explain RUN --out OUT",
        "export RUN --out OUT",
        "import VIDEO --out OUT",
        "ensemble VIDEO --out OUT/a.npz",
        "submit VIDEO --out OUT/a.zip",
        "--config tiny --workdir OUT",
    ],
)
def test_an_output_that_cannot_be_written_is_found_before_the_work(
    egoaco, run, video, monkeypatch, words, folder
):
    monkeypatch.setattr(devices, "jit", lambda *_, **__: pytest.fail("the work has begun"))
    with pytest.raises(SystemExit, match="cannot write in"):
        egoaco(*words.replace("OUT", folder).replace("RUN", str(run)).replace("VIDEO", str(video)).split())


def test_evaluate_writes_over_its_own_truncated_scores(egoaco, run, tmp_path):
    folder = shutil.copytree(run, tmp_path / "run")
    file = egoaco_jax.evaluate(folder).file
    whole = file.read_bytes()
    file.write_bytes(whole[:300])
    egoaco("evaluate", folder)
    assert file.read_bytes() == whole
