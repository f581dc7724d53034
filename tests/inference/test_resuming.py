"""`predict --timeline` on a folder: its summary, and going on where it stopped."""

import csv
import dataclasses
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import egoaco_jax
from egoaco_jax.errors import UserError
from egoaco_jax.inference import kept, videos
from egoaco_jax.inference.model import Model
from egoaco_jax.timelines.segments import Alternative, Segment
from egoaco_jax.weights import flatten
from tests.evaluation.helpers import KITCHEN

ROOT = Path(__file__).parents[2]


class Scripted:
    """A model whose videos are lists of lengths. It raises what `faults` says, after a video's segments."""

    vocabulary, fingerprint = KITCHEN, "first"

    def __init__(self):
        self.computed, self.faults = [], {}

    def timeline(self, video, *_, **__):
        self.computed.append(video.stem)
        for i, length in enumerate(json.loads(video.read_text())):
            names = [("=1+1", "crème"), ("take", "pan")][i % 2]
            other = Alternative("<b>", "pan", "<b> pan", 1 / 7)
            yield Segment(10.0 * i, 10 * i + length, *names, " ".join(names), 2 / 3, (other,))
        if video.stem in self.faults:
            raise self.faults.pop(video.stem)


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name, lengths in (("@a", [1.0, 4.5, 2.0]), ("b", []), ("c", [1 / 3])):
        Path(f"in/{name}.mp4").write_text(json.dumps(lengths))
    model = Scripted()
    monkeypatch.setattr(videos, "as_model", lambda *_: model)
    return model


@pytest.fixture
def draft(egoaco, scripted):
    """Runs the command, and returns the videos that it computed."""

    def run(*flags, out="out.csv"):
        scripted.computed.clear()
        egoaco("predict", "model", "in", "--timeline", "--out", out, *flags)
        return scripted.computed

    return run


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def interrupt(scripted, draft, *flags, **out):
    scripted.faults["c"] = KeyboardInterrupt()
    with pytest.raises(SystemExit, match="130"):
        draft(*flags, **out)


def test_the_summary_has_every_class_of_every_video(egoaco, scripted):
    printed = egoaco("predict", "model", "in", "--timeline", "--summary", "totals.csv")
    lines = [" ".join(line.split()) for line in printed.splitlines() if line]
    assert lines[4:9] == [
        "count total s mean s action",
        "1 4.5 4.5 take pan",
        "2 3.0 1.5 =1+1 crème",
        "b.mp4",
        "no actions",
    ]
    header, *rows = csv.reader(io.StringIO(Path("totals.csv").read_text("utf-8")))
    assert header == ["video", "verb", "noun", "count", "total_seconds", "mean_seconds"] and len(rows) == 12
    assert rows[1:3] == [
        ["'@a.mp4", "'=1+1", "crème", "2", "3.0", "1.5"],
        ["'@a.mp4", "take", "crème", "0", "0.0", ""],
    ]
    assert names_in(".") == ["in", "totals.csv"]


def test_python_gives_the_totals_of_finished_videos_only(scripted):
    scripted.faults["c"] = UserError("damaged")
    list(rows := egoaco_jax.predict("model", "in", timeline=True))
    first = Path("in/@a.mp4")
    assert rows.summaries == {first: egoaco_jax.summarise(scripted.timeline(first)), Path("in/b.mp4"): []}
    assert [(total.segments, total.mean_seconds) for total in rows.summaries[first]] == [(1, 4.5), (2, 1.5)]


def test_json_is_one_list_with_the_alternatives(egoaco, scripted):
    printed = egoaco("predict", "model", "in", "--timeline", "--json", "--summary", "totals.csv")
    assert printed == json.dumps(records := json.loads(printed), indent=2, ensure_ascii=False) + "\n"
    assert records[3]["alternatives"] == [
        {"verb": "<b>", "noun": "pan", "action": "<b> pan", "probability": 0.1429}
    ]
    assert json.loads(egoaco("predict", "model", "in/b.mp4", "--timeline", "--json")) == []


@pytest.mark.parametrize("suffix", ["csv", "json", "txt"])
def test_an_interrupted_folder_ends_with_the_same_bytes(scripted, draft, suffix):
    draft("--summary", "whole/totals.csv", out=f"whole/out.{suffix}")
    interrupt(scripted, draft, "--summary", "resumed/totals.csv", out=f"resumed/out.{suffix}")
    assert names_in("resumed") == [f"out.{suffix}.unfinished"]
    assert draft("--summary", "resumed/totals.csv", out=f"resumed/out.{suffix}") == ["c"]
    whole, resumed = ({f.name: f.read_bytes() for f in Path(at).iterdir()} for at in ("whole", "resumed"))
    assert whole == resumed and len(whole) == 2


@pytest.mark.parametrize("change", ["model", "format", "--threshold", "--window", "--stride", "--stop"])
def test_kept_work_is_not_used_for_another_question(scripted, draft, monkeypatch, change):
    interrupt(scripted, draft)
    scripted.fingerprint = "second" if change == "model" else "first"
    monkeypatch.setattr(kept, "FORMAT_VERSION", kept.FORMAT_VERSION + (change == "format"))
    assert draft(*[change, 0.5] * change.startswith("--")) == ["@a", "b", "c"]
    assert not Path("out.csv.unfinished").exists()


def test_a_video_is_done_again_if_it_changed_even_with_its_size_and_date(scripted, draft):
    interrupt(scripted, draft)
    before = (video := Path("in/@a.mp4")).stat()
    while video.stat().st_ctime_ns == before.st_ctime_ns:  # The file system's clock is coarse.
        video.write_text("[9.0, 4.5, 2.0]")
        os.utime(video, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert draft() == ["@a", "c"] and "0.0,9.0" in Path("out.csv").read_text("utf-8")


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[: x.rindex(b"{")], lambda x: x.replace(b"take", b"bake")]
)
def test_damaged_work_is_done_again_and_other_files_stay(scripted, draft, damage):
    interrupt(scripted, draft)
    file = next(f for f in Path("out.csv.unfinished").iterdir() if b"@a" in f.read_bytes())
    file.write_bytes(damage(file.read_bytes()))
    file.with_name("notes.txt").touch()
    assert draft() == ["@a", "c"] and names_in(file.parent) == ["notes.txt"]


def test_after_a_failure_the_same_command_completes_its_own_file_and_no_other(scripted, draft):
    draft(out="whole.csv")
    Path("in/c.mp4").rename("c.mp4"), Path("in/c.mp4").write_text("[]")
    for _ in range(2):
        scripted.faults["c"] = UserError("damaged")
        with pytest.raises(SystemExit, match="1 of 3 videos failed"):
            draft()
    incomplete = (out := Path("out.csv")).read_bytes()
    Path("c.mp4").replace("in/c.mp4")
    with pytest.raises(SystemExit, match="exists"):
        draft("--threshold", 0.5)
    out.write_bytes(incomplete.replace(b"take", b"bake"))
    with pytest.raises(SystemExit, match="exists"):
        draft()
    out.write_bytes(incomplete)
    assert draft() == ["c"] and out.read_bytes() == Path("whole.csv").read_bytes() != incomplete
    assert Path("out.csv.earlier").read_bytes() == incomplete and not Path("out.csv.unfinished").exists()
    with pytest.raises(SystemExit, match="exists"):
        draft()


def test_nothing_is_left_if_every_video_fails(scripted, draft):
    scripted.faults = dict.fromkeys(["@a", "b", "c"], UserError("damaged"))
    with pytest.raises(SystemExit, match="3 of 3"):
        draft("--summary", "totals.csv")
    assert names_in(".") == ["in"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--summary s.csv", "add --timeline"),
        ("--timeline --summary in/b.mp4", "--summary in/b.mp4 exists"),
        ("--timeline --summary s.csv --out in/../s.csv", "the same file"),
        ("--timeline --summary in/b.mp4/s.csv", "cannot write in"),
    ],
)
def test_a_bad_summary_is_refused_before_the_work(egoaco, scripted, words, message):
    with pytest.raises(SystemExit, match=message):
        egoaco("predict", "model", "in", *words.split())
    assert not scripted.computed


@pytest.mark.slow
def test_a_real_models_work_is_read_back_whole_and_not_for_other_weights(model, video, tmp_path, capsys):
    def found(by):
        rows = egoaco_jax.predict(by, video, timeline=True, keep=tmp_path)
        return [dataclasses.astuple(row.result) for row in rows], "earlier" in capsys.readouterr().err

    expected = [dataclasses.astuple(segment) for segment in model.timeline(video)]
    assert [found(model), found(model)] == [(expected, False), (expected, True)]
    assert not found(Model(model.description, {k: 0.9 * x for k, x in flatten(model.variables).items()}))[1]


@pytest.mark.slow
def test_a_reader_that_leaves_is_no_error(run, video):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "egoaco_jax.main", "predict", run, video, "--timeline"]
    done = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, cwd=ROOT, check=False)
    os.close(write_end)
    assert done.returncode == 141 and b"rror" not in done.stderr


def test_another_broken_pipe_is_reported(egoaco, scripted):
    scripted.faults["b"] = BrokenPipeError("a worker died")
    with pytest.raises(SystemExit, match="a worker died"):
        egoaco("predict", "model", "in", "--timeline")
