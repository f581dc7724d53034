import openpyxl
import pytest

from egoaco_jax.errors import UserError
from tests.clocks import write_video
from tests.data_prep.tools.helpers import read, write_boris

THREE = {"source": "player #1:D:/a.mp4;D:/b.mp4;D:/c.mp4", "lengths": "10.000;20.500;30.000"}
OLD = """Observation id,Media file,Total length,Subject,Behavior,Modifiers,Behavior type,Start (s),Stop (s)
one,/x/c.mp4,5.000,,put,left|pan,STATE,3.500,4.000
one,/x/b.mp4,5.000,,take,right|cup,STATE,1.000,2.500
live,LIVE,NA,,take,right|cup,STATE,1.000,2.500
"""


@pytest.fixture
def boris(tmp_path, videos):
    def run(events, file=None, **choices):
        return read("boris", write_boris(tmp_path / "events.tsv", events, **file or {}), videos, **choices)

    return run


@pytest.mark.slow
def test_the_sample(samples, tmp_path, capsys):
    first, second = (f"video_test_25fps_{seconds}s.mp4" for seconds in (180, 360))
    for name, seconds in ((first, 180), (second, 360)):
        write_video(tmp_path / name, seconds, rate=1)
    times = {
        first: [(1.8, 8.125), (10.25, 23.35), (26.775, 31.475)],
        second: [
            *((47.765, 73.49), (75.34, 81.14), (86.165, 96.69), (100.965, 114.215)),
            *((106.215, 112.065), (123.79, 127.765), (137.39, 140.365)),
        ],
    }
    found = read("boris", samples / "boris_aggregated.tsv", tmp_path)
    assert found == [(video, *each, "s") for video, own in times.items() for each in own]
    said = capsys.readouterr().err
    assert "point events, which have no length: 8." in said and "subject1: 2" in said
    own = read("boris", samples / "boris_aggregated.tsv", tmp_path, subject=["subject2"])
    assert [row for row in own if row[3:]] == [
        (second, 106.215, 112.065, "s"),
        (second, 137.39, 140.365, "s"),
    ]


@pytest.mark.parametrize("offset", [0, 100, -7.5, 1_700_000_000])
def test_times_run_on_from_the_offset_across_the_videos(boris, offset):
    times = {"take": (1, 2), "stir": (8, 33), "put": (40, 41.25), "cut": (9.99, 12)}
    events = [("", name, start + offset, stop + offset) for name, (start, stop) in times.items()]
    assert boris(events, THREE | {"offset": str(offset)}) == [
        ("a.mp4", 1, 2, "take"),
        *(("a.mp4", 8, 10, "stir"), ("b.mp4", 0, 20.5, "stir"), ("c.mp4", 0, 2.5, "stir")),
        ("c.mp4", 9.5, 10.75, "put"),
        ("b.mp4", 0, 2, "cut"),
    ]


def test_only_videos_with_states_are_needed(boris, videos):
    (videos / "a.mp4").unlink()
    assert boris([("", "put", 11, 12), ("", "blink", 1, 1)], THREE) == [("b.mp4", 1, 2, "put")]
    with pytest.raises(UserError, match=r"D:/a.mp4 \(.*events.tsv, row 2\)"):
        boris([("", "put", 1, 2)], THREE)
    with pytest.raises(UserError, match=r"row 2: 61.000 to 62.000 s is outside"):
        boris([("", "put", 61, 62)], THREE)


def test_the_first_player_counts_unless_another_is_chosen(boris):
    file = {"source": "player #1:a.mp4|player #2:b.mp4;c.mp4", "lengths": "60.000|30.000;30.000"}
    assert boris([("", "put", 31, 32)], file) == [("a.mp4", 31, 32, "put")]
    assert boris([("", "put", 31, 32)], file, camera=2) == [("c.mp4", 1, 2, "put")]


def test_an_older_export_is_placed_by_the_videos_own_lengths(tmp_path, videos, capsys):
    write_video(videos / "b.mp4", 2, rate=2)
    write_video(videos / "c.mp4", 3, rate=2)
    (path := tmp_path / "old.csv").write_text(OLD)
    assert read("boris", path, videos, modifier=2) == [
        ("c.mp4", 1.5, 2, "put", "pan"),
        ("b.mp4", 1, 2, "take", "cup"),
        ("c.mp4", 0, 0.5, "take", "cup"),
    ]
    assert "observed live or on pictures: 1." in capsys.readouterr().err
    path.write_text(OLD.replace("5.000", "65.000"))
    with pytest.raises(UserError, match=r"lasts 65.000 s, but the videos that it names last 5.000 s"):
        read("boris", path, videos, modifier=2)


def test_a_modifier_is_the_noun_if_every_state_has_just_that_one(boris):
    events = [
        ("", "take", 1, 2, "cup"),
        ("", "put", 3, 4, "pan"),
        ("", "background", 0, 9),
        ("", "blink", 5, 5),
    ]
    watched = ("a.mp4", 0, 9, "background")
    assert boris(events) == [("a.mp4", 1, 2, "take", "cup"), ("a.mp4", 3, 4, "put", "pan"), watched]
    events = [("", "take", 1, 2, "cup"), ("", "walk", 3, 4), ("", "look", 5, 6, "None")]
    with pytest.raises(UserError, match=r"(?s)--modifier.*0: no nouns.*1: on 1 of 3 states, such as 'cup'"):
        boris(events)
    assert [row[3:] for row in boris(events, modifier=0)] == [("take",), ("walk",), ("look",)]
    assert [row[4] for row in boris(events, modifier=1)] == ["cup", "None", "None"]


def test_another_subjects_time_is_not_background(boris):
    events = [("Child", "take", 1, 3), ("Parent", "take", 2, 5), ("Child", "background", 0, 9)]
    assert boris(events, subject=["child"]) == [
        ("a.mp4", 1, 3, "take"),
        ("a.mp4", 3, 5),
        ("a.mp4", 0, 3, "background"),
        ("a.mp4", 5, 9, "background"),
    ]
    with pytest.raises(UserError, match=r"(?s)--subject 'Dog'.*Child.*Parent"):
        boris(events, subject=["Dog"])


def test_two_observations_of_one_video_need_a_choice(tmp_path, videos):
    paths = [write_boris(tmp_path / f"{n}.tsv", [("", "take", n, 5)], name=f"coder {n}") for n in (1, 2)]
    with pytest.raises(UserError, match=r"'coder 1' and in .*'coder 2'.*--observation"):
        read("boris", paths, videos)
    assert read("boris", paths, videos, observation=["coder 2"]) == [("a.mp4", 2, 5, "take")]


@pytest.mark.slow
def test_a_workbook(tmp_path, videos):
    text = write_boris(tmp_path / "events.tsv", [("", "put", 11, 12.5)], **THREE).read_text()
    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append([float(c) if c.replace(".", "", 1).isdigit() else c for c in line.split("\t")])
    book.save(tmp_path / "events.xlsx")
    assert read("boris", tmp_path / "events.xlsx", videos) == [("b.mp4", 1, 2.5, "put")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Start (s)", "Time", r"no column named start \(s\).*aggregated events"),
        ("2.000", "NA", "row 2: 'NA' is not a time"),
        ("2.000", "0.500", "row 2: the stop, 0.500, must come after"),
        ("\t0\t", "\t\t", "row 2: '' is not a time: Time offset"),
        ("STATE", "START", "row 2: the behavior type is 'start'"),
        ("STATE", "POINT", "(?s)no labelled segment.*point events"),
        ("take", "", "row 2: the behavior is empty"),
    ],
)
def test_a_bad_table_is_named(tmp_path, videos, old, new, message):
    path = write_boris(tmp_path / "events.tsv", [("", "take", 1, 2)])
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        read("boris", path, videos)
