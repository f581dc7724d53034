"""`prepare` and `inspect` as functions, and the flags of their commands."""

import pytest
from PIL import Image

from egoaco_jax import UserError, open_dataset
from egoaco_jax.commands.prepare import _columns
from egoaco_jax.data_prep.preparation import prepare
from egoaco_jax.reports import survey
from tests.data_prep.folders import FAULTS, SMALL, rows_of, small, write_table


def test_the_function_and_the_command_give_one_dataset(tmp_path, egoaco, capsys):
    rows = rows_of("seven_videos")
    tables = [write_table(tmp_path / str(n), rows[n : n + 9]) for n in (0, 9, 18)]
    prepared = prepare(annotations=list(map(str, tables)), out=str(tmp_path / "a"), **SMALL)
    assert "3 nouns: cup, fridge, milk" in capsys.readouterr().err
    assert prepared.classes["verb"] == ("open", "pour", "take") and sum(prepared.clips.values()) == 21
    flags = ["--videos", FAULTS / "videos", "--short-side", 16, "--fps", 2, "--shard-frames", 20]
    flags += ["--annotations", *tables[:2], "--annotations", tables[2], "--out", tmp_path / "a"]
    assert egoaco("prepare", "csv", *flags) == f"{prepared}\n"
    assert open_dataset(tmp_path / "a").fingerprint == prepared.fingerprint
    with pytest.raises(SystemExit):
        egoaco("prepare", "csv", *flags, "--videos", tmp_path)
    assert "--videos: takes one folder" in capsys.readouterr().err


def test_a_dry_run_writes_nothing(tmp_path):
    assert small(tmp_path / "dataset", "seven_videos", dry_run=True) is None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "epic"}, "choose from csv"),
        ({"kind": "egtea"}, "does not take --fps"),
        ({"splits": ["train"]}, "does not take --splits"),
        ({"videos": None}, "give --videos"),
        ({"annotations": []}, "one or more tables"),
        ({"out": 3}, "--out must be a path"),
        ({"out": FAULTS / "chapters.csv/dataset"}, "cannot be written"),
        ({"short_side": 32.5}, "--short-side 32.5 is not a whole number"),
        ({"quality": 0}, "between 1 and 100"),
        ({"fps": float("nan")}, "--fps nan"),
        ({"part": (3, 2)}, "is not a part"),
    ],
)
def test_bad_arguments_are_named(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        prepare(**{"annotations": FAULTS / "chapters.csv", "out": tmp_path} | SMALL | arguments)


def test_columns_may_be_separated_by_commas():
    words = ["video=File,start=Onset, s", "stop = End"]
    assert _columns(words) == {"video": "File", "start": "Onset, s", "stop": "End"}
    for mistake in (["video"], ["video=A", "video=B"]):
        with pytest.raises(UserError, match="--columns"):
            _columns(mistake)


def test_single_labels(tmp_path, capsys):
    rows = ["v0.mp4,0,1,make tea", "v0.mp4,1,2,stir", "v1.mp4,0,1,stir"]
    first = small(out := tmp_path / "dataset", rows, "video,start,stop,label")
    assert "2 actions: make tea, stir" in capsys.readouterr().err
    found = survey.inspect(out, verify=True)
    assert found.classes == {
        "train": {"action": {"make tea": 1, "stir": 1}},
        "validation": {"action": {"stir": 1}},
    }
    assert (found.clips, found.verified_records) == ({"train": 2, "validation": 1}, 2 * 12)
    assert "train 2 2 1" in " ".join(str(found).split()) and found.sheet.is_file()
    assert small(out, [row.replace("tea", "soup") for row in rows], "video,start,stop,label") != first


@pytest.mark.parametrize("name", ["sheet.jpg", "sheet.png"])
def test_inspect_replaces_only_its_own_sheet_and_refuses_before_verifying(tmp_path, monkeypatch, name):
    small(out := tmp_path / "dataset", "chapters")
    Image.new("RGB", (3, 3)).save(sheet := tmp_path / name)
    monkeypatch.setattr(survey, "verify_records", lambda dataset: pytest.fail("verified first"))
    for path, message in ((sheet, "--overwrite"), (sheet / name, "cannot be written")):
        with pytest.raises(UserError, match=message):
            survey.inspect(out, sheet=path, verify=True)
    assert Image.open(sheet).size == (3, 3)
    survey.inspect(out, sheet=str(sheet), overwrite=True)
    assert Image.open(survey.inspect(out, sheet=sheet).sheet).width > 1000
