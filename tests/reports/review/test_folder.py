"""What `review` writes, keeps and refuses. No browser is needed."""

import json
import shutil

import pytest

import egoaco_jax
from egoaco_jax import UserError, review
from egoaco_jax.vocabulary import Vocabulary
from tests.clocks import prepare_rows, write_video
from tests.inference.helpers import describe, write_run
from tests.reports.review.helpers import Drafter, videos_in


@pytest.fixture
def three(faults):
    return [faults / "videos" / f"v{number}.mp4" for number in range(3)]


def test_a_second_review_adds_videos_and_drafts_only_what_is_new(three, tmp_path):
    assert review(Drafter(), three[:2], tmp_path).drafted == three[:2]
    again = review(Drafter(), three[1:], tmp_path)
    assert again.drafted == three[2:] and set(videos_in(again.page)) == {"v0.mp4", "v1.mp4", "v2.mp4"}
    assert review(Drafter(fingerprint="retrained"), three[0], tmp_path).drafted == three[:1]
    assert [path.name for path in sorted(tmp_path.iterdir())] == ["index.html", "review_files"]
    assert not list(tmp_path.rglob("*.mp4"))


def test_other_peoples_files_are_left_alone(three, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert {review(Drafter(), video, tmp_path).page.name for video in three} == {"index-2.html"}
    assert (tmp_path / "index.html").read_text() == "mine"
    (notes := tmp_path / "other" / "review_files" / "notes.txt").parent.mkdir(parents=True)
    notes.touch()
    with pytest.raises(UserError, match="was not written by `egoaco review`"):
        review(Drafter(), three, tmp_path / "other")
    with pytest.raises(UserError, match="not a review of labels with label"):
        review(Drafter(vocabulary=Vocabulary(labels=("wave",))), three, tmp_path)


def test_a_bad_video_or_an_interruption_does_not_cost_the_others(three, faults, tmp_path):
    bad = faults / "videos" / "bad.mp4"
    assert review(Drafter(), bad, tmp_path / "none").page is None and not (tmp_path / "none").exists()
    result = review(Drafter(), [bad, three[0]], tmp_path)
    assert list(result.failed) == [bad] and list(videos_in(result.page)) == ["v0.mp4"]

    def interrupted():
        raise KeyboardInterrupt
        yield

    with pytest.raises(KeyboardInterrupt):
        review(Drafter({"v2.mp4": interrupted()}), three, tmp_path)
    assert set(videos_in(result.page)) == {"v0.mp4", "v1.mp4"}


def test_videos_are_known_by_their_content(three, tmp_path):
    own, out = shutil.copy(three[0], tmp_path / "clip.mp4"), tmp_path / "review"
    (first,) = videos_in(review(Drafter(), [own, three[0]], out).page).values()
    shutil.copy(three[1], own)  # The camera has used the name again.
    (second,) = videos_in(review(Drafter(), own, out).page).values()
    assert second["key"] != first["key"]
    back = review(Drafter(), three[0], out)
    assert not back.drafted and videos_in(back.page)["v0.mp4"]["key"] == first["key"]


def test_a_damaged_draft_is_made_again_and_a_newer_one_is_kept(three, tmp_path):
    review(Drafter(), three[0], tmp_path)
    (draft,) = tmp_path.rglob("*.draft.json")
    draft.write_text("{")
    assert review(Drafter(), three[0], tmp_path).drafted
    draft.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="from a newer egoaco-jax"):
        review(Drafter(), three[0], tmp_path)


def test_true_labels_go_by_footage_and_names_by_the_datasets_folder(tmp_path):
    labelled = write_video(tmp_path / "videos" / "a.mp4", 1, 10)
    dataset = prepare_rows(tmp_path, ["a.mp4,0.2,0.8,take,cup,train"])
    namesake = write_video(tmp_path / "videos" / "day2" / "a.mp4", 0.5, 10)
    copy = shutil.copy(labelled, tmp_path / "copy.mp4")
    videos = videos_in(review(Drafter(dataset=dataset), [namesake, copy], tmp_path / "review").page)
    assert {video["name"]: video["truth"] for video in videos.values()} == {
        "day2/a.mp4": [],
        str(copy): [[0.2, 0.8, ["take", "cup"]]],
    }


@pytest.mark.slow
def test_the_command_drafts_the_models_timeline(egoaco, three, faults, tmp_path):
    run = write_run(tmp_path / "run", describe())
    assert egoaco("review", run, three[0], "--out", tmp_path) == f"{tmp_path / 'index.html'}\n"
    video = videos_in(tmp_path / "index.html")["v0.mp4"]
    expected = [[each.verb, each.noun] for each in egoaco_jax.load(run).timeline(three[0])]
    assert [each["guesses"][0][0] for each in video["segments"]] == expected != [] and video["attention"]
    with pytest.raises(SystemExit, match=r"these videos failed: .*bad\.mp4"):
        egoaco("review", run, faults / "videos" / "bad.mp4", "--out", tmp_path)
