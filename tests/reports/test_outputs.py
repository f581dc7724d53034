"""The pictures, the page and the segment files, from made-up predictions."""

import csv
import html
import io
import json
from html.parser import HTMLParser

import av
import numpy as np

from egoaco_jax.inference.results import Explanation, Ranking
from egoaco_jax.inference.videos import Predictions
from egoaco_jax.reports import drawing
from egoaco_jax.reports import page as report
from egoaco_jax.reports.predictions import TIMELINE_WRITERS
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.vocabulary import PAIR_TASKS, Vocabulary
from tests.evaluation.helpers import KITCHEN, numbered_vocabulary, random_scores


def explanation(branches=("object", "context", "action"), steps=20):
    """Grey frames. Attention lies at the top right, and step 7 has a hundred times the others'."""
    maps = np.zeros((steps, 4, 4), np.float32)
    maps[:, 0, 3] = np.where(np.arange(steps) == 7, 1, 0.01)
    ranking = Ranking.of({task: np.arange(len(KITCHEN.names(task))) for task in PAIR_TASKS}, KITCHEN, 3)
    frames = np.full((steps, 32, 32, 3), 100, np.uint8)
    return Explanation(
        ranking, frames, dict.fromkeys(branches, maps), dict.fromkeys(branches, np.arange(steps))
    )


def test_only_the_object_map_shares_one_scale_over_the_clip():
    maps = explanation().attention["object"]
    peaks = {b: drawing.relative_attention(b, maps).max(axis=(1, 2)) for b in ("object", "context", "action")}
    np.testing.assert_allclose(peaks["object"], maps[:, 0, 3])
    np.testing.assert_allclose([peaks["context"], peaks["action"]], 1)


def test_the_overlay_is_brightest_where_the_attention_is():
    shown = explanation()
    brightness = drawing.overlay(shown.frames[7], shown.attention["object"][7]).sum(axis=-1)
    row, column = np.unravel_index(brightness.argmax(), brightness.shape)
    assert row < 8 and column >= 24


def test_the_picture_always_shows_the_object_maps_peak():
    steps = drawing.shown_steps(explanation(), 10).tolist()
    assert 7 in steps and steps == sorted(set(steps)) and len(steps) == 10


def test_accented_letters_have_their_own_shapes():
    pictures = {drawing.draw_picture(explanation(), [f"cr{letter}me"]).tobytes() for letter in "eèéł?"}
    assert len(pictures) == 5


def test_the_video_has_a_frame_for_each_step():
    with av.open(
        io.BytesIO(drawing.draw_video(explanation(steps=3), ["an odd-sized heading " * 9]))
    ) as container:
        assert len(list(container.decode(video=0))) == 3


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_page_keeps_names_as_text_and_needs_no_other_file():
    hostile = '"><script>alert(1)</script>'
    vocabulary = Vocabulary(KITCHEN.verbs, ("crème", hostile), KITCHEN.pairs)
    scores = random_scores(4, vocabulary, ids=(hostile, "b", "c", "d"), skipped_videos=(hostile,))
    page = Page(report.render_report(scores, hostile, lambda _: explanation(), mistakes=4))
    assert {"<b>", "=1+1", "crème", hostile} <= set(page.texts)
    assert "script" not in {tag for tag, _ in page.tags}
    links = [value for _, pairs in page.tags for key, value in pairs.items() if key in ("src", "href")]
    assert links and all(link.startswith(("#", "data:image/jpeg")) for link in links)


def test_examples_are_the_surest_mistakes_first():
    logits = dict(random_scores(4).logits, action=np.eye(4)[[0, 0, 0, 0]] * [[9], [1], [5], [3]])
    examples = report.pick_examples(random_scores(4, logits=logits), mistakes=2)
    assert list(examples.values()) == [[2, 3], [0]]
    unlabelled = random_scores(4, logits=logits, labels=(None,) * 4)
    assert list(report.pick_examples(unlabelled, mistakes=2).values()) == [[0, 2]]
    assert "no labels" in report.render_report(unlabelled, "", lambda _: explanation(()), mistakes=1)


def test_a_large_confusion_matrix_is_cut_down_without_losing_a_clip():
    scores = random_scores(400, numbered_vocabulary(50, 1, [(verb, 0) for verb in range(50)]))
    rows = report.class_rows(scores, "verb")
    columns, counts = report.confusion_matrix(rows)
    assert counts.shape == (30, 31) and set(counts.sum(axis=1)) == {8} and len(rows) == 50
    guesses = [f"v{i}" for i in scores.logits["verb"].argmax(axis=1)]
    pairs = [(verb, guess) for (verb, _), guess in zip(scores.labels, guesses, strict=True)]
    assert counts[:, :30].tolist() == [[pairs.count((a, b)) for b in columns[:30]] for a in columns[:30]]


def segment(start, stop, verb, confidence=0.5, noun="pan"):
    return Segment(start, stop, verb, noun, f"{verb} {noun}", confidence)


def written(format_name):
    segments = [
        segment(0.0, 59.9996, "<b>", noun="a --> b\n\n&"),
        segment(3599.5, 3600.25, "=1+1", noun="crème"),
    ]
    file = io.StringIO()
    TIMELINE_WRITERS[format_name](
        Predictions({"": "@day 1.mp4"}, KITCHEN, None, None, lambda _: segments), file
    )
    return file.getvalue()


def test_subtitles_are_plain_text():
    header, first, second = written("vtt").split("\n\n")
    assert header == "WEBVTT"
    assert first == f"00:00:00.000 --> 00:01:00.000\n{html.escape('<b> a --> b &')}"
    assert second == "00:59:59.500 --> 01:00:00.250\n=1+1 crème\n"


def test_the_csv_holds_no_formula_and_the_json_holds_the_names():
    row = list(csv.reader(io.StringIO(written("csv"))))[-1]
    assert row == ["'@day 1.mp4", "3599.5", "3600.25", "'=1+1", "crème", "0.5"]
    assert [record["verb"] for record in json.loads(written("json"))] == ["<b>", "=1+1"]
