import re

import pytest

from egoaco_jax.errors import UserError
from tests.data_prep.tools.helpers import link, read, touch, write_eaf

ONE = {"actions": [(1000, 2500, "take")]}


@pytest.fixture
def elan(tmp_path, videos):
    def run(tiers=ONE, links=None, **choices):
        return read("elan", write_eaf(tmp_path / "work/x.eaf", tiers, links), videos, **choices)

    return run


def in_sample(path, tier):
    """By the text's patterns, without an XML parser. A time is None where its slot has no value."""
    text = path.read_text()
    times = {slot: int(ms) / 1000 for slot, ms in re.findall(r'"(ts\d+)" TIME_VALUE="(\d+)"', text)}
    own = text.partition(f'TIER_ID="{tier}"')[2].partition("</TIER>")[0]
    found = re.findall(r'REF1="(\w+)" TIME_SLOT_REF2="(\w+)">\s*<ANNOTATION_VALUE>([^<]*)', own)
    return [("r03_v20_s5.mp4", times.get(start), times.get(stop), name) for start, stop, name in found]


@pytest.mark.slow
def test_the_sample(samples, tmp_path, capsys):
    sample, videos = samples / "elan_sample_3.0.eaf", touch(tmp_path, "r03_v20_s5.mp4")
    with pytest.raises(UserError, match=r"(?s)6 names.*--tier.*'gestures': 1,197.*'text': 399"):
        read("elan", sample, videos)
    gestures = read("elan", sample, videos, tier=["gestures"])
    assert gestures[0] == ("r03_v20_s5.mp4", 1.8, 2.4, "prep")
    assert gestures == in_sample(sample, "gestures")

    words = in_sample(sample, "words-timesub")
    aligned = [word for word in words if None not in word]
    found = read("elan", sample, videos, tier=["words-timesub"])
    assert [row for row in found if row[3:]] == aligned
    assert f"not aligned in time: {len(words) - len(aligned):,}." in capsys.readouterr().err
    # The words divide their sentences, so with the time that is unknown they cover just those.
    sentences = sum(stop - start for _, start, stop, _ in in_sample(sample, "text"))
    assert sum(row[2] - row[1] for row in found) == pytest.approx(sentences)


def test_a_lone_tier_in_use_needs_no_flag(elan):
    assert elan(ONE | {"default": [], "blank": [(0, 500, "")]}) == [("a.mp4", 1.0, 2.5, "take")]


def test_several_tiers_are_listed_and_chosen(elan, capsys):
    tiers = {"left": [(0, 900, "hold")], "right": [(500, 800, "Hold")], "speech": [(0, 700, "so then")]}
    with pytest.raises(UserError, match=r"(?s)--tier.*'left'.*'right'.*'speech': 1, such as 'so then'"):
        elan(tiers)
    with pytest.raises(UserError, match=r"(?s)--tier 'hands' is not.*left.*right"):
        elan(tiers, tier=["hands"])
    assert elan(tiers, tier=["Left", "right"]) == [("a.mp4", 0, 0.9, "hold"), ("a.mp4", 0.5, 0.8, "hold")]
    assert "'speech', which --tier does not name: 1." in capsys.readouterr().err


def test_files_with_one_tier_each_must_agree_on_it(tmp_path, videos):
    write_eaf(tmp_path / "1.eaf", ONE)
    write_eaf(tmp_path / "2.eaf", {"speech": [(0, 700, "so")]}, [link("b.mp4")])
    with pytest.raises(UserError, match="--tier"):
        read("elan", tmp_path, videos)
    assert read("elan", tmp_path, videos, tier=["actions"]) == [("a.mp4", 1.0, 2.5, "take")]


def test_nouns_hang_from_verbs_or_overlap_them(elan):
    verbs = [(0, 1000, "take"), (1000, 3000, "cut")]
    hanging = {"Verbs": verbs, "Nouns": [("Verbs1", "leek"), ("Verbs0", "knife")]}
    assert elan(hanging) == [("a.mp4", 0, 1, "take", "knife"), ("a.mp4", 1, 3, "cut", "leek")]
    free = {"act": verbs, "thing": [(40, 1100, "knife"), (1100, 2000, "leek"), (2000, 3050, "bread")]}
    assert elan(free, tier=["act"], noun_tier=["thing"]) == [
        ("a.mp4", 0, 1, "take", "knife"),
        ("a.mp4", 1.1, 2, "cut", "leek"),
        ("a.mp4", 2, 3, "cut", "bread"),
    ]
    with pytest.raises(UserError, match=r"x.eaf, 'verb' at 1.000 s: the noun is empty"):
        elan({"verb": verbs, "noun": [("verb0", "knife")]})


def test_a_referring_tier_has_its_ancestors_times(elan):
    tiers = {"a": [(0, 1000, ""), (2000, 3000, "")], "b": [("a0", ""), ("a1", ""), ("a1", "")]}
    tiers["c"] = [("b0", "take"), ("b1", "put"), ("b2", "cut")]
    assert elan(tiers) == [("a.mp4", 0, 1, "take"), ("a.mp4", 2, 3)]


def test_what_is_left_out_is_not_background(elan, capsys):
    actions = [
        (1000, 2000, "take"),
        (3000, "x", "open"),
        ("y", 5000, "shut"),
        ("x", "y", "look"),
        (7000, 8000, ""),
    ]
    assert elan({"actions": actions, "seen": [(0, 9000, "Background")]}, tier=["actions", "seen"]) == [
        ("a.mp4", 1, 2, "take"),
        *(("a.mp4", *times) for times in ((3, 5), (7, 8))),
        *(("a.mp4", *times, "Background") for times in ((0, 3), (5, 7), (8, 9))),
    ]
    said = capsys.readouterr().err
    assert "not aligned in time: 3." in said and "without a label: 1." in said


def test_each_video_has_its_own_origin(elan, videos):
    links = [
        link("a.wav", origin=9000, kind="audio/x-wav"),
        link("a.mp4", origin=250),
        link("b.mp4", origin=4000),
    ]
    with pytest.raises(UserError, match=r"(?s)--camera.*1: a.mp4.*2: b.mp4"):
        elan(links=links)
    assert elan(links=links, camera=1) == [("a.mp4", 1.25, 2.75, "take")]
    (videos / "a.mp4").unlink()
    assert elan(links=links) == elan(links=links, camera=2) == [("b.mp4", 5, 6.5, "take")]
    with pytest.raises(UserError, match=r"(?s)not in.*a\.mp4"):
        elan(links=links, camera=1)


@pytest.mark.parametrize(
    ("links", "video"),
    [
        ([link("file:///old/day1/w.mp4", "../videos/day2/w.mp4")], "day2/w.mp4"),
        ([link("file:///C:/Study/day1/w.mp4", "./w.mp4")], "day1/w.mp4"),
        ([link("file://server/share/é 100%25.mp4")], "é 100%25.mp4"),
        ([link("file:///x/my%20film.mp4")], "my film.mp4"),
        ([link("file:///x/b.wav", kind="audio/x-wav")], "b.mp4"),
        ([], "x.mov"),
    ],
)
def test_the_video_is_found(elan, videos, links, video):
    touch(videos, "day1/w.mp4", "day2/w.mp4", "é 100%25.mp4", "é 100%.mp4", "my film.mp4", "x.mov")
    assert elan(links=links)[0][0] == video


def test_two_files_may_share_a_video_but_not_its_time(tmp_path, videos):
    write_eaf(tmp_path / "1.eaf", ONE)
    write_eaf(tmp_path / "2.eaf", {"actions": [(2500, 4000, "put")]})
    assert len(read("elan", [tmp_path, tmp_path / "1.eaf"], videos)) == 2
    write_eaf(tmp_path / "3.eaf", {"actions": [(1020, 2400, "take")]})
    with pytest.raises(UserError, match=r"a.mp4 is labelled twice, in .*1.eaf and in .*3.eaf"):
        read("elan", tmp_path, videos)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<ANNOTATION_DOCUMENT>", '<!DOCTYPE a [<!ENTITY e "take">]><ANNOTATION_DOCUMENT>', "DOCTYPE"),
        ("<ANNOTATION_DOCUMENT>", '<!DOCTYPE a SYSTEM "a.dtd"><ANNOTATION_DOCUMENT>', "DOCTYPE"),
        ("</TIER>", "", "not well-formed"),
        ("ANNOTATION_DOCUMENT", "html", "not an ELAN file"),
        ('TIME_SLOT_ID="t1000"', 'TIME_SLOT_ID="t1"', "'t1000' is missing"),
        ('"2500"', '"2.5 s"', "damaged"),
        ('REF="verb0"', 'REF="noun0"', "refers to itself"),
        ("<HEADER>", '<HEADER TIME_UNITS="PAL-frames">', "not milliseconds"),
        ("a.mp4", "z.mp4", "videos are not in"),
    ],
)
def test_a_bad_file_is_named(tmp_path, videos, old, new, message):
    path = write_eaf(tmp_path / "x.eaf", {"verb": [(1000, 2500, "take")], "noun": [("verb0", "cup")]})
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UserError, match=message) as error:
        read("elan", path, videos)
    assert "x.eaf" in str(error.value)
