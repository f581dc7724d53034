"""Background rows in tables, what `prepare` assumes without them, and what it leaves as it was."""

import av
import pytest

from egoaco_jax import UserError, open_dataset
from egoaco_jax.data_prep.preparation import prepare
from egoaco_jax.reports import survey
from tests.clocks import write_video
from tests.data_prep.folders import SMALL, rows_of, small, videos_in, write_table

SINGLE = "video,start,stop,label"
PAIRS = ["v0.mp4,1,2,take,cup", "v0.mp4,3,4,open,door"]


def watched(out, split="train"):
    return [(s.frames.video, s.frames.start, s.frames.stop) for s in open_dataset(out).stretches(split)]


@pytest.mark.parametrize("label", ["Background,", "background,BACKGROUND", " background ,"])
def test_a_background_row_is_no_clip_and_no_class(tmp_path, label):
    rows = [f"v0.mp4,1,2,{label}", f"v0.mp4,1,5,{label}", *PAIRS, f"v0.mp4,1,5,{label}"]
    prepared = prepare(annotations=write_table(out := tmp_path / "dataset", rows), out=out, **SMALL)
    assert (prepared.classes["verb"], prepared.classes["noun"]) == (("open", "take"), ("cup", "door"))
    assert [clip.id for clip in open_dataset(out).clips()] == ["v0_0", "v0_1"]
    assert watched(out) == [("v0.mp4", 1, 5)]


@pytest.mark.parametrize(
    ("header", "rows", "actions"),
    [
        (SINGLE, ["v0.mp4,,,stir", "v1.mp4,0,,Background"], ["stir", "Background"]),
        (
            "video,start,stop,verb,noun",
            ["v0.mp4,,,take,cup", "v1.mp4,,,background,"],
            ["take cup", "background background"],
        ),
    ],
)
def test_among_trimmed_clips_background_is_a_class(tmp_path, header, rows, actions):
    small(out := tmp_path / "dataset", rows, header)
    dataset = open_dataset(out)
    assert [clip.action for clip in dataset.clips()] == actions
    assert not dataset.has_background and dataset.stretches("train") == []


def test_only_short_gaps_are_assumed_and_both_commands_say_so(tmp_path, capsys):
    write_video(tmp_path / "videos/a.mp4", seconds=60, rate=2)
    rows = [f"a.mp4,{start},{start + 3},stir" for start in (9, 21, 33.5)]  # So the limit is 9 s.
    small(out := tmp_path / "dataset", rows, SINGLE, videos=tmp_path / "videos")
    assert watched(out) == [("a.mp4", 0, 24), ("a.mp4", 33.5, 36.5)]
    said, report = capsys.readouterr().err, str(survey.inspect(out))
    for text in (said, report):
        assert "9.0 s in segments" in text and "18.0 s of background, assumed in gaps of up to 9.0 s" in text
        assert "33.0 s left out, in 2 gaps of over 9.0 s" in text
    assert "add rows labelled `background`" in said
    assert "train: 27.0 s watched in 2 stretches, 67% of it between clips" in report


def test_a_correction_joins_tables_that_have_splits(tmp_path):
    earlier = ["v0.mp4,0,1,stir,train", "v1.mp4,0,1,stir,test", "v2.mp4,,,,", "v3.mp4,,,,"]
    earlier += ["v4.mp4,0,1,stir,train", "v4.mp4,2,3,stir,test"]
    corrections = ["v1.mp4,2,3,pour", "v1.mp4,2,3,background", "v1.mp4,3,4,background"]
    corrections += [
        "v2.mp4,1,2,pour",
        "v2.mp4,0,3,background",
        "v3.mp4,2,5,background",
        "v4.mp4,,,background",
    ]
    tables = (
        write_table(tmp_path / "earlier", earlier, f"{SINGLE},split"),
        write_table(tmp_path / "corrections", corrections, SINGLE),
    )
    prepare(annotations=tables, out=(out := tmp_path / "dataset"), **SMALL)
    assert watched(out) == [("v0.mp4", 0, 6), ("v2.mp4", 0, 3), ("v3.mp4", 2, 5), ("v4.mp4", 0, 1)]
    assert watched(out, "test") == [("v1.mp4", 0, 1), ("v1.mp4", 2, 4), ("v4.mp4", 2, 6)]


def test_a_table_of_only_background_goes_with_either_kind_of_label_but_not_alone(tmp_path):
    tables = (
        write_table(tmp_path / "a", PAIRS),
        write_table(tmp_path / "b", ["v1.mp4,0,2,background"], SINGLE),
    )
    prepare(annotations=tables, out=(out := tmp_path / "dataset"), **SMALL)
    assert watched(out) == [("v0.mp4", 0, 6), ("v1.mp4", 0, 2)]
    with pytest.raises(UserError, match=r"b\.csv, row 2: every row is background"):
        small(tmp_path / "alone", tables[1])
    with pytest.raises(UserError, match=r"row 4: the start, 9 s, is past the end of v0\.mp4"):
        small(tmp_path / "late", [*PAIRS, "v0.mp4,9,,background,"])


def test_a_video_that_trained_as_background_is_never_held_out(tmp_path):
    seven = rows_of("seven_videos")
    small(tmp_path / "plain", seven)
    (drawn,) = videos_in(tmp_path / "plain", "validation")
    small(out := tmp_path / "dataset", [*(r for r in seven if drawn not in r), f"{drawn},,,background,"])
    assert (drawn, 0, 6) in watched(out)
    small(out, [*(r for r in seven if drawn in r or r[:6] in videos_in(out, "train"))])
    assert drawn in videos_in(out, "train")


def test_the_fingerprint_changes_only_with_what_is_learned(tmp_path, capsys):
    out, gapless = tmp_path / "dataset", ["v0.mp4,0,2,take,cup", "v0.mp4,2,6,open,door"]
    assert small(out, gapless, background=False) == small(out, gapless)
    assert watched(out) == [("v0.mp4", 0, 6)]
    unknown = [*PAIRS, "v0.mp4,,,,"]  # Every frame is stored, whatever is stated.
    stated = ([], ["v0.mp4,0,3,background,"], ["v0.mp4,0,5,background,"])
    fingerprints = [small(out, unknown + rows) for rows in stated]
    assert len(set(fingerprints)) == 3
    assert small(out, [*unknown, "v1.mp4,,,background,"], background=False) == fingerprints[0]
    assert not open_dataset(out).has_background and not watched(out)
    assert "--no-background leaves out the rows" in capsys.readouterr().err


@pytest.mark.parametrize("parts", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_damage_in_an_assumed_gap_costs_only_that_videos_background(tmp_path, capsys, parts):
    out, rows = tmp_path / "dataset", ["a.mp4,0,1,stir", "b.mp4,0,1,pour"]
    write_video(tmp_path / "videos/b.mp4", seconds=3)
    video = write_video(tmp_path / "videos/a.mp4", seconds=4, rate=24)
    with av.open(video) as container:
        first, *_, last = list(container.demux())[60:70]
    content = bytearray(video.read_bytes())
    content[first.pos : last.pos] = b"\xff" * (last.pos - first.pos)
    video.write_bytes(content)
    for part in range(1, parts + 1):
        small(out, rows, SINGLE, videos=video.parent, part=(part, parts), shard_frames=4)
    assert watched(out) == [("a.mp4", 0, 1), ("b.mp4", 0, 3)] and not open_dataset(out).skipped_videos
    assert "without the gaps between their segments" in capsys.readouterr().err
    for row in ("a.mp4,,,background", "a.mp4,2,4,stir"):
        with pytest.raises(UserError, match=r"a\.mp4 is damaged"):
            small(out, [*rows, row], SINGLE, videos=video.parent)


def test_the_end_of_a_file_that_was_cut_off_is_not_assumed(tmp_path):
    video = write_video(tmp_path / "videos/a.mp4", seconds=6, container={"movflags": "faststart"})
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    small(out := tmp_path / "dataset", ["a.mp4,0.5,1,stir"], SINGLE, videos=video.parent)
    assert watched(out) == [("a.mp4", 0, 1)]
