"""Work survives reloads, later reviews and spreadsheets, and reaches a dataset as it was checked."""

import shutil

import pytest
from playwright.sync_api import expect

import egoaco_jax
from benchmarks.browser import PATIENCE
from egoaco_jax.vocabulary import Vocabulary
from tests.clocks import prepare_rows, write_video
from tests.reports.review.helpers import Drafter

pytestmark = pytest.mark.slow
WORK = [(1, 3, "wash/pan"), (6, 10.5, "put/cup")], [(1, 4), (6, 10.5)]


def work_on(page):
    page.drag(10, 10.5)
    page.drag(17, 16)
    for seconds, key in [(2, "1"), (3.5, "x"), (8, "1")]:
        page.click(seconds)
        page.press(key)


def test_edits_survive_a_reload_and_the_page_says_whether_they_are_in_a_csv(page, saved):
    work_on(page)
    page.reload()
    assert "not saved" in page.text("saving")
    assert saved(page) == WORK and "All checked work is saved" in page.text("saving")
    page.reload()
    assert "All checked work is saved" in page.text("saving")
    page.click(18)
    assert page.selected == (16, 19, "take cup", False)
    page.press("x")
    assert "not saved" in page.text("saving")
    page.press("z")
    assert "All checked work is saved" in page.text("saving")


def test_a_new_model_replaces_only_what_is_unchecked_wherever_the_video_lies(page, video, saved, tmp_path):
    work_on(page)
    before = page.save(tmp_path / "before.csv")
    moved = shutil.copy(video, tmp_path / "renamed #1?.mp4")
    other = write_video(tmp_path / "a.mp4", 1, 10)
    model = Drafter(
        {moved.name: [(0, 14, "put down/lid", 0.1)], "a.mp4": [(0, 1, "take/cup", 0.9)]}, "second"
    )
    egoaco_jax.review(model, [moved, other], tmp_path / "review")
    page.reload()
    assert page.page.locator("#videos .name").all_text_contents() == [moved.name, "a.mp4"]
    page.press("0")
    for seconds, expected in [(5, (4, 6, "put down lid")), (12, (10.5, 14, "put down lid"))]:
        page.click(seconds)
        assert page.selected == (*expected, False)
    assert saved(page) == WORK
    assert "Opened the work on 1 video" in page.open_csv(before) and saved(page) == WORK


def test_two_tabs_keep_each_others_edits(page, visit, saved, tmp_path):
    second = visit(tmp_path / "review" / "index.html")
    page.click(2)
    page.press("1")
    expect(second.page.locator("#saving")).to_contain_text("not saved", timeout=PATIENCE)
    second.click(5)
    second.press("x")
    assert saved(second) == ([(1, 3, "wash/pan")], [(1, 3), (4, 6)])


def test_full_storage_is_announced_and_the_csv_still_has_everything(page, saved):
    page.page.evaluate("""() => {
        for (let size = 1 << 23, key = 0; size; key++) {
            try { localStorage.setItem(key, "x".repeat(size)); } catch { size >>= 1; }
        }
    }""")
    assert page.page.is_hidden("#unstored")
    work_on(page)
    assert page.page.is_visible("#unstored") and saved(page) == WORK


def test_a_csv_restores_the_work_however_a_spreadsheet_saved_it(page, saved, tmp_path):
    work_on(page)
    text = page.save(tmp_path / "own.csv").read_text("utf-8-sig")
    header, *rows = text.splitlines()
    forms = {
        "plain": text,
        "semicolons": text.replace(",", ";").replace("10.5", "10,5").replace("\n", "\r\n"),
        "tabs": text.replace(",", "\t").replace("10.5", "0:00:10.50").rstrip("\n"),
        "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in [header, *rows]),
        "sorted": "\n".join(["My labels,,,,", "", header.upper() + ",note", ",,,,", *rows[::-1], ""]),
        "retyped": "\n".join([header, *(", ".join(["A", *row.upper().split(",")[1:]]) for row in rows)]),
    }
    for name, form in forms.items():
        page.page.evaluate("localStorage.clear()")
        page.reload()
        assert page.text("saving") == "Nothing checked yet"
        (file := tmp_path / f"{name}.csv").write_bytes(form.encode())
        assert page.open_csv(file).startswith("Opened"), name
        assert "All checked work is saved" in page.text("saving") and saved(page) == WORK, name


def test_a_csv_that_cannot_be_opened_says_why_and_changes_nothing(page, saved, tmp_path):
    work_on(page)
    top = "video,start,stop,verb,noun\na.mp4,11,12,take,cup\n"
    faults = {
        "header row with video, start, stop, verb, noun": "video,start,stop,label\na.mp4,1,2,wave",
        "a model's draft": "video,start,stop,verb,noun,confidence\na.mp4,11,12,take,cup,0.5",
        'Row 3: "1 Jan" is not a time': top + "a.mp4,1 Jan,3,take,cup",
        "Row 3: 13000 to 14500 is past the end": top + "a.mp4,13000,14500,take,cup",
        "Row 3: the stop must come": top + "a.mp4,14,13,take,cup",
        "Row 3: give both": top + "a.mp4,13,14,take,",
        "Rows 2 and 3 overlap": top + "a.mp4,11.5,14,put,cup",
        "Row 3: a quote is not closed": top + 'a.mp4,13,14,"take,cup',
        "Row 3 has more cells": top + "a.mp4,13,5,14,take,cup",
        "not in this page: b.mp4": top.replace("a.mp4", "b.mp4"),
        "CSV UTF-8": top + "a.mp4,13,14,take,crème",
        "The edits are kept": top + "a.mp4,1,3,take,cup",  # Its question is dismissed.
    }
    for number, (cause, text) in enumerate(faults.items()):
        (file := tmp_path / f"fault{number}.csv").write_bytes(text.encode("cp1252"))
        assert "was not opened" in (message := page.open_csv(file)) and cause in message
    assert saved(page) == WORK


def test_the_csv_joins_the_first_table_and_nothing_unchecked_is_learned(visit, video, tmp_path):
    write_video(tmp_path / "videos" / "a.mp4", 2, 10)
    first = prepare_rows(tmp_path, ["a.mp4,0,1,take,cup,train"])
    (tmp_path / "videos" / "day 2").mkdir()
    later = shutil.copy(video, tmp_path / "videos" / "day 2")
    page = visit(egoaco_jax.review(Drafter(dataset=first), later, tmp_path / "review").page)
    work_on(page)
    tables = [tmp_path / "segments.csv", page.save(tmp_path / "reviewed.csv")]
    egoaco_jax.prepare(annotations=tables, videos=tmp_path / "videos", out=first.path, short_side=32)
    stretches = egoaco_jax.open_dataset(first.path).stretches("train")
    assert [
        (each.frames.start, each.frames.stop, [(clip.start, clip.stop, clip.action) for clip in each.clips])
        for each in stretches
        if each.frames.video == "day 2/a.mp4"
    ] == [(1, 4, [(1, 3, "wash pan")]), (6, 10.5, [(6, 10.5, "put cup")])]


def test_names_stay_text_in_the_page_and_in_the_csv(visit, video, tmp_path):
    labels = ["</script><b>bold", "=1+1", "'@x", 'a "b", c; d', "<!--<script>", "切る $& é"]
    name = "=<img src=x onerror=alert(1)> 100%,#.mp4"
    write_video(tmp_path / "videos" / "first.mp4", 1, 10)
    first = prepare_rows(tmp_path, ["first.mp4,0,1,wave,train"], header="video,start,stop,label,split")
    drafts = {name: [(n, n + 1, label, 0.5) for n, label in enumerate(labels)]}
    model = Drafter(drafts, vocabulary=Vocabulary(labels=tuple(labels)), dataset=first)
    file = egoaco_jax.review(model, shutil.copy(video, tmp_path / "videos" / name), tmp_path / "100% #").page
    page = visit(file)
    for number, label in enumerate(labels):
        page.click(number + 0.5)
        assert page.selected.name == label
        page.press("c")
        assert set(labels) < set(page.page.locator("#options .name").all_text_contents())
        page.type_class(label)
    assert page.page.locator("#videos .name").text_content() == name
    assert page.page.locator("img, b").count() == 0
    table = page.save(tmp_path / "reviewed.csv")
    assert "'=1+1" in table.read_text() and ",=" not in table.read_text() and "\n=" not in table.read_text()
    egoaco_jax.prepare(annotations=table, videos=tmp_path / "videos", out=tmp_path / "again", short_side=32)
    clips = egoaco_jax.open_dataset(tmp_path / "again").clips()
    assert [(clip.video, clip.action) for clip in clips] == [(name, label) for label in labels]
    page.page.evaluate("localStorage.clear()")
    page.reload()
    page.open_csv(table)
    assert page.save(tmp_path / "again.csv").read_bytes() == table.read_bytes()
