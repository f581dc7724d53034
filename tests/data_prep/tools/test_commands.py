"""From a tool's file to a dataset."""

import shutil

import pytest

from egoaco_jax import open_dataset, prepare
from egoaco_jax.errors import UserError
from tests.clocks import prepare as run
from tests.clocks import prepare_rows, write_video
from tests.data_prep.folders import FAULTS
from tests.data_prep.tools.helpers import annotation, region, task, write_boris, write_eaf, write_json


@pytest.fixture
def film(videos):
    return write_video(videos / "a.mp4", seconds=4, rate=5).parent


def test_every_tool_gives_the_tables_dataset(tmp_path, film):
    rows = ["a.mp4,0.4,1,take,cup", "a.mp4,2,3,put,pan", "a.mp4,0,3.6,background,"]
    table = prepare_rows(tmp_path, rows, header="video,start,stop,verb,noun")
    tiers = {
        "do": [(400, 1000, "take"), (2000, 3000, "put")],
        "to": [("do0", "cup"), ("do1", "pan")],
        "seen": [(0, 3600, "background")],
    }
    events = [("", "take", 0.4, 1, "cup"), ("", "put", 2, 3, "pan"), ("", "background", 0, 3.6)]
    results = [
        region(5, 10, "take", "verb"),
        region(21, 30, "put", "verb"),
        region(1, 36, "background", "verb"),
    ]
    results += [region(5, 10, "cup", "noun"), region(21, 30, "pan", "noun")]
    commands = {
        "elan": [write_eaf(tmp_path / "a.eaf", tiers), "--tier", "do", "seen", "--noun-tier", "to"],
        "boris": [write_boris(tmp_path / "a.tsv", events), "--modifier", 1],
        "label-studio": [write_json(tmp_path / "a.json", [task(annotation(*results))]), "--frame-rate", 10],
    }
    for kind, (path, *flags) in commands.items():
        run(kind, path, tmp_path / kind, "--videos", film, *flags)
        assert open_dataset(tmp_path / kind).fingerprint == table.fingerprint


def test_time_that_is_left_out_is_in_no_stretch(tmp_path, film):
    events = [("one", "take", 0.4, 1), ("two", "take", 1.4, 2), ("one", "put", 3, 3.4)]
    path = write_boris(tmp_path / "a.tsv", events)
    prepare("boris", annotations=path, videos=film, out=tmp_path / "out", subject="one", short_side=16)
    stretches = open_dataset(tmp_path / "out").stretches("train")
    times = [time for own in stretches for time in (own.frames.start, own.frames.stop)]
    assert times == pytest.approx([0, 1.4, 2, 4])


def test_folders(tmp_path, egoaco):
    for number, name in enumerate(["train/take", "train/put", "test/take"]):
        (tmp_path / "clips" / name).mkdir(parents=True)
        shutil.copy(FAULTS / f"videos/v{number}.mp4", tmp_path / "clips" / name)
    egoaco("prepare", "folders", "--videos", tmp_path / "clips", "--out", tmp_path / "out", "--fps", 1)
    found = {name: [clip.action for clip in split] for name, split in open_dataset(tmp_path / "out").items()}
    assert found == {"train": ["put", "take"], "test": ["take"]}


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        ("folders", {}, "does not take --annotations"),
        ("csv", {"noun_tier": "x"}, "does not take --noun-tier"),
        ("elan", {"annotations": []}, "one or more .eaf files"),
        ("elan", {"camera": 0}, "--camera 0 is not"),
        ("label-studio", {"frame_rate": 0}, "--frame-rate 0 is not"),
        ("label-studio", {}, "x does not exist"),
    ],
)
def test_bad_arguments_are_named(tmp_path, kind, arguments, message):
    with pytest.raises(UserError, match=message):
        prepare(kind, **{"annotations": tmp_path / "x", "videos": tmp_path, "out": tmp_path} | arguments)
