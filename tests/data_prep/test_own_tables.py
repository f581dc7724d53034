"""A user's CSV, as spreadsheets save it and as people mistype it."""

import itertools
import unicodedata

import pytest

from egoaco_jax import open_dataset
from egoaco_jax.text import protect, unprotect
from tests.clocks import clock, prepare, prepare_rows, write_video

CLEAN = """video,start,stop,verb,noun,split
a.mp4,0.1,0.5,take,crème fraîche,train
a.mp4,0.4,1.25,take,NA,train
sub/é.mp4,,,put down,None,validation
a.mp4,1.5,1.9,,,test
"""
SEMICOLONS = CLEAN.replace(",", ";").replace("0.", "0,").replace("1.", "1,")
FORMS = {
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "Windows text": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons and decimal commas": SEMICOLONS,
    "three decimals": SEMICOLONS.replace("1,25", "1,250"),
    "exponents": CLEAN.replace("1.9", "1.9E+00"),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "header case and spaces": CLEAN.replace("video,start,stop,verb", " Video , START,Stop ,Verb"),
    "empty rows": "\n,,,,,\n" + CLEAN.replace("\n", "\n\n , ,,,,\n"),
    "title row": "My kitchen, day 1; by video\n\n" + CLEAN,
    "extra columns": "".join(f'{n},{line},"a, note",\n' for n, line in enumerate(CLEAN.splitlines())),
    "class case and spaces": CLEAN.replace("take", "Take", 1).replace("take", "take ").replace(" do", "  do"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "clock times": CLEAN.replace("0.1", "00:00:00.10").replace("1.25", "0:01.25"),
    "split spellings": CLEAN.replace("validation", "Val").replace("train", "TRAIN "),
    "video spellings": CLEAN.replace("a.mp4", "A", 1).replace("a.mp4", "./a.mp4").replace("sub/", "sub\\"),
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for number, name in enumerate(("a.mp4", "sub/é.mp4", "twin.mp4", "twin.mov", "c.mp4")):
        # Each shows other times, since copies would count as one recording.
        write_video(folder / name, rate=10, draw=lambda time, shift=10 * number: clock(time + shift))
    return folder


@pytest.fixture
def folder(tmp_path, videos):
    (tmp_path / "videos").symlink_to(videos)
    return tmp_path


def prepare_content(folder, content, name):
    (folder / f"{name}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    prepare("csv", folder / f"{name}.csv", folder / name, "--videos", folder / "videos")
    return open_dataset(folder / name)


def test_the_clean_file(folder):
    dataset = prepare_content(folder, CLEAN, "clean")
    assert [(c.id, c.verb, c.noun, c.start, c.stop, c.num_frames) for c in dataset.clips()] == [
        ("a_0", "take", "crème fraîche", 0.1, 0.5, 4),
        ("a_1", "take", "NA", 0.4, 1.25, 9),
        ("é_0", "put down", "None", 0, 2, 20),
        ("a_2", None, None, 1.5, 1.9, 4),
    ]
    assert {name: len(split) for name, split in dataset.items()} == {"train": 2, "validation": 1, "test": 1}


@pytest.mark.parametrize("form", FORMS)
def test_spreadsheet_forms_give_the_same_dataset(folder, form):
    clean, saved = prepare_content(folder, CLEAN, "clean"), prepare_content(folder, FORMS[form], "saved")
    assert saved.fingerprint == clean.fingerprint


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.mp4,1.5,1,take,cup,train,y", "row 4: the stop, 1, must come after"),
        ("a.mp4,2.5,3,take,cup,train,y", "row 4: the start, 2.5 s, is past the end of a.mp4"),
        ("a.mp4,0,1,take,cup,train,x", "row 4: the id 'x' is already used by .*row 2"),
        ("a.mp4,0,1,take,,train,y", "row 4: the noun is empty"),
        ("a.mp4,0,1,,cup,train,y", "row 4: the verb is empty"),
        ("a.mp4,0,1,take,cup,,y", "row 4: the split is empty"),
        (",0,1,take,cup,train,y", "row 4: the video is empty"),
        ("a.mp4,0,5,1,5,take,cup,train,y", "row 4: 9 cells under 7 headings"),
        ('a.mp4,0,1,"take,cup,train,y\na.mp4,0,1,take,cup,train,z', "row 4: a quote"),
        ('a.mp4,"1,250","1,500",take,cup,train,y', "row 4: '1,250' could be thousands or a decimal"),
        ("twin,0,1,take,cup,train,y", "row 4: 'twin' could be twin.mov or twin.mp4"),
        ("b.mp4,0,1,take,cup,train,y\nd.mp4,0,1,take,cup,train,z", r"b.mp4 \(row 4\)\s+d.mp4 \(row 5\)"),
        *((f"a.mp4,0,{bad},take,cup,train,y", "row 4: .* is not a time") for bad in ("-1", "nan", "0:75")),
    ],
)
def test_a_bad_row_is_named_before_anything_is_written(folder, row, message):
    with pytest.raises(SystemExit, match=message):
        prepare_rows(
            folder, ["a.mp4,0,1,take,cup,train,x", "", row], header="video,start,stop,verb,noun,split,id"
        )
    assert not (folder / "dataset").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("video,start,verb,noun\na.mp4,0,a,b", "no column named stop"),
        ("video,start,stop,verb,Verb,noun\n", "two columns mean 'verb'"),
        ("video,start,stop,verb,noun\n", "no rows"),
        ("", "no column named video"),
        (bytes(range(256)) * 4, r"bad\.csv"),
    ],
)
def test_a_bad_file_is_explained(folder, content, message):
    with pytest.raises(SystemExit, match=message):
        prepare_content(folder, content, "bad")


def test_validation_is_drawn_by_video(folder):
    rows = [f"{video},{n},{n + 1},take,cup" for video in ("a.mp4", "c.mp4", "twin.mp4") for n in (0, 1)]
    dataset = prepare_rows(folder, rows, header="video,start,stop,verb,noun")
    train, validation = ({clip.video for clip in dataset[name]} for name in ("train", "validation"))
    assert (len(train), len(validation), train & validation) == (2, 1, set())
    assert list(prepare_rows(folder, rows[:2], header="video,start,stop,verb,noun", out="lone")) == ["train"]


def test_protected_text_is_no_formula_and_comes_back(folder):
    for length in range(4):
        for text in map("".join, itertools.product("'=+-@ \ta", repeat=length)):
            assert unprotect(protect(text)) == text
            assert not protect(text).lstrip(" ").startswith(tuple("=+-@\t"))
    assert protect("it's") == "it's"
    (clip,) = prepare_rows(folder, [f"a.mp4,0,1,{protect('=1+1')},{protect('@cup')},train"])["train"]
    assert (clip.verb, clip.noun) == ("=1+1", "@cup")
