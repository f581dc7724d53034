"""Tables that could be misread: each gives what its author meant, or a message that names the cause."""

import csv
import datetime
import io
import random
import zipfile

import pytest

from egoaco_jax.data_prep.footage import Footage
from egoaco_jax.data_prep.own_tables import read_segment_tables
from egoaco_jax.data_prep.plausibility import check_times
from egoaco_jax.data_prep.tables import read_text
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings
from tests.data_prep.spreadsheets import write_ods, write_xlsx

PAIRS, SINGLE = "video,start,stop,verb,noun", "video,start,stop,label"
HEADER = SINGLE.split(",")


@pytest.fixture
def read(tmp_path, faults):
    """Takes paths, names of faults, and tables as text or bytes. v0.mp4 lasts 6 s, and long.mp4 90 s."""

    def path_of(number, table):
        if isinstance(table, str) and "\n" not in table:
            return faults / f"{table}.csv"
        if not isinstance(table, str | bytes):
            return table
        (path := tmp_path / f"t{number}.csv").write_bytes(table.encode() if isinstance(table, str) else table)
        return path

    def read(*tables, videos=faults / "videos", fps=None, timed=False, **options):
        paths = [path_of(*each) for each in enumerate(tables)]
        found = read_segment_tables(paths, videos, FrameSettings(fps=fps), **options)
        if timed:
            check_times(found.segments, {name: Footage(media) for name, media in found.media.items()})
        return [(s.video, s.start, s.stop, s.label, *s.splits) for s in found.segments]

    return read


def labels(rows):
    return [" ".join(row[3]) for row in rows]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("stray_quote", "row 2: a quote opens"),
        ("ditto_marks", "row 3: a quote opens"),
        (f'notes,{SINGLE}\n",v0,1,2,a\n",v1,1,2,a\n', "row 2: a quote opens"),
        (f'{SINGLE}\nv0,1,2,a\nv1,1,2,"', "row 3: a quote opens"),
        (f'{SINGLE},"notes\nv0,1,2,a,\nv1,1,2,a,"\nv2,1,2,a,\n', "row 1: a quote opens"),
        (f'{SINGLE}\nv0,1,2,a\nv1,1,2,""""\n', "row 3: .* ditto mark"),
        (f"{SINGLE}\nv0,1,2,a\nv1,1,2,〃\n", "row 3: .* ditto mark"),
        (f"{SINGLE}\nv0,1,2,#N/A\n", "row 2: #N/A is a spreadsheet's error"),
        ("day_fractions", "row 2: .*0.000029 s.*fractions of a day"),
        (f"{SINGLE}\nlong,5,9,a\nlong,0.00011574,0.00016204,a\n", "row 3: .*fractions of a day"),
        (f"{SINGLE}\nlong,0.0069444,0.0097222,a\n", "row 2: .*fractions of a day"),
        (f"{SINGLE}\nv0,5,20,a\nv0,25,55,b\n", "row 3: the start, 25 s, is past the end.*frame numbers"),
        (f"{SINGLE}\nv0,2,50,a\nv1,3,40,b\n", "row 2: the stop, 50 s, is past the end.*frame numbers"),
        (f"{SINGLE}\nv0,500,2500,a\n", "row 2: .*look like milliseconds"),
        (f"{SINGLE}\nlong,00:10:00,01:20:00,a\n", "row 2: .*took for hours and minutes"),
        (f"{SINGLE}\nlong,00:00:00,00:45:00,a\n", "row 2: .*took for hours and minutes"),
        (f"{SINGLE}\nv0,0,00:00:01:12,a\n", "row 2: .*timecode"),
        (f"{SINGLE}\nv0,0,12:00:03 AM,a\n", "row 2: .*time of day"),
        ("pasted_draft", "(?s)row 4: the split '0.5338' looks like a confidence.*--annotations.*row 6"),
        (f"{PAIRS}\nv0,1,2,take,cup\nv1,1,2,take cup,0.5338\n", "row 3: '0.5338' looks like a confidence"),
        (f"{SINGLE},split\nv0,1,2,a,train\n{SINGLE},confidence\n", "row 3: this is a second header"),
        (f"file,from,to,class\nv0,1,2,a\n{SINGLE}\nv1,1,2,a\n", "row 3: this is a second header"),
        ("split_typo", "row 3: the split 'trian' looks like a slip for 'train'"),
        *((f"{SINGLE},split\nv0,1,2,a,{slip}\n", "slip") for slip in ("tets", "tain", "valdation", "trainn")),
        ("repeated_rows", "(?s)row 3: .*in train by .*row 2.*row 4: .*another label.*row 5: repeats .*row 2"),
        (f"{SINGLE}\nv0,,2,a\nV0.mp4,0,0:02,a\n", "row 3: repeats .*row 2"),
        ("mixed_encodings", "row 2: 'cafÃ©' looks like 'café' in the wrong encoding"),
        (f"{SINGLE}\nv0,1,2,взять\n".encode() + "v1,1,2,взять\n".encode("cp1251"), "--encoding"),
        ("video,start_frame,stop_frame,label\nv0,1,2,a\n", "'start_frame' holds frames"),
        ("video,start_idx,stop_idx,label\nv0,1,2,a\n", "holds frames"),
        ("video,Start (min),End (min),label\nv0,1,2,a\n", "holds minutes"),
        ('video,start_ms,stop_ms,label\nv0,0,"1,250",a\n', "could be thousands"),
        (f'{SINGLE}\nv0,"1,250","1,300.5",a\n', "'1,250' could be thousands"),
        ("video,start,stop,action,class\nv0,1,2,a,b\n", "two columns mean 'label'.*--columns label="),
        ("video,start,stop,verb\nv0,1,2,a\n", "no column named noun"),
        ("video,start,stop,what\nv0,1,2,a\n", "no column named label.*--columns label="),
        (f"{SINGLE}\nC:/day1/v0.mp4,1,2,a\nC:/day2/v0.mp4,3,4,a\n", "row 3: .*would both be v0.mp4"),
        (f"{SINGLE}\n{'v' * 300},1,2,a\n", "names videos that are not in"),
    ],
)
def test_refused(read, table, message):
    with pytest.raises(UserError, match=message):
        read(table, timed=True)


@pytest.mark.parametrize("fps", [None, 5])
def test_gteas_frame_numbers_are_refused(read, shared_data, fps):
    with pytest.raises(UserError, match=r"row 2: .*frame numbers"):
        read("gtea_frame_numbers", videos=shared_data / "gtea/videos", fps=fps, timed=True)


@pytest.mark.parametrize("rows", ["v0,1,8,a", "v0,2,50,a", "v0,0,999,a\nv1,3,999,a", "v0,1,8,a\nv1,1,7,a"])
def test_a_stop_past_the_end_is_only_cut(read, rows, capsys):
    assert read(f"{SINGLE}\n{rows}\n", timed=True)
    assert "row 2: v0.mp4 ends at 6 s" in capsys.readouterr().err


def test_the_faults_that_are_understood(read):
    cup = ("take", "cup")
    assert read("end_column") == [("v0.mp4", 0.667, 4.333, ("take", "bread"))]
    assert [row[4] for row in read("set_column")] == ["train", "train", "test"]
    assert read("other_machine") == [("v0.mp4", 1, 2, cup), ("v1.mp4", 1, 2, cup)]
    assert labels(read("cp1251")) == ["взять чашка", "взять чашка", "налить молоко"]
    assert labels(read("shift_jis")) == ["取る コップ", "注ぐ 牛乳"]
    assert labels(read("gbk")) == ["拿 杯子", "倒 牛奶"]


@pytest.mark.parametrize(
    ("table", "label"),
    [
        (f"{SINGLE}\nv0,1,2,take cup", ("take cup",)),
        ("File Name,Start (s),End Time [sec],Behaviour\nv0,1,2,a", ("a",)),
        ("videoId,begin,finish,class\nv0,1 s,2s,a", ("a",)),
        ("file,Begin Time - ss.msec,Begin Time - msec,end_ms,action\nv0,1,7,2000,a", ("a",)),
        ("video,start_frame,start_timestamp,stop_timestamp,action,object\nv0,7,0:01,0:02,a,b", ("a", "b")),
        (f"{PAIRS},end,label,action,file,set\nv0,1,2,a,b,5,c,d,e,3", ("a", "b")),
        (f"{SINGLE},class,verb,object\nv0,1,2,a,b,c,d", ("a",)),
        (f"file,from,to,class\n{SINGLE}\nv0,1,2,a", ("a",)),
        (f'{SINGLE},notes\nv0,1,2,a,"dark,\nthen blurry, shaky, and, worse, wet"', ("a",)),
        (f'{SINGLE}\nv0,1,2,5" pan\x1a', ('5" pan',)),
    ],
)
def test_headings_and_cells_are_understood(read, table, label):
    assert read(table) == [("v0.mp4", 1, 2, label)]


def test_digits_and_letters_in_other_forms(read):
    rows = [
        "v0;０．５;1,250.75;ｗａｓｈ;ｔｅｓｔ",
        "v1;1 000;1.250,75;wash.;test",
        "v2;0;1\xa0250,75;wash;test",
    ]
    assert [row[1:] for row in read("\n".join(["video;start;stop;label;split", *rows]))] == [
        (start, 1250.75, ("wash",), "test") for start in (0.5, 1000, 0)
    ]


def test_columns_names_the_headings(read):
    table = f"{PAIRS},Until,What\nv0,1,2,a,b,3,c\n"
    columns = {"stop": "until", "label": "What"}
    assert read(table, f"{SINGLE}\nv1,1,2,d\n", columns=columns) == [
        ("v0.mp4", 1, 3, ("c",)),
        ("v1.mp4", 1, 2, ("d",)),
    ]
    assert read(table, columns={"label": "verb"}) == [("v0.mp4", 1, 2, ("a",))]
    for columns, message in [({"stop": "Untl"}, "no such heading"), ({"end": "Until"}, "names no column")]:
        with pytest.raises(UserError, match=message):
            read(table, columns=columns)


def test_splits_of_ones_own_and_folds_stay(read):
    names = ["reversed", "unlabelled", "test2", "train1", "dev", "eval", "trial", "rest", "trainval", "1"]
    rows = read(f"{SINGLE},split\n" + "".join(f"v0,1,2,a,{name}\n" for name in names))
    assert [row[4] for row in rows] == names


def test_a_path_from_elsewhere_keeps_its_folder(read, tmp_path):
    for name in ("day1/world.mp4", "day2/world.mp4", "day1/eye.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert read(f"{SINGLE}\nD:\\x\\Day2\\world.mp4,1,2,a", videos=tmp_path)[0][0] == "day2/world.mp4"
    for name, message in [
        ("/x/world.mp4", "could be"),
        ("/x/day3/eye.mp4", "not in"),
        ("day2/eye", "not in"),
    ]:
        with pytest.raises(UserError, match=message):
            read(f"{SINGLE}\n{name},1,2,a", videos=tmp_path)


def test_several_tables(read):
    own, draft = (
        f"{SINGLE},split\nv0,1,2,Take,test\n",
        f"{SINGLE},confidence\nv0,3,4,take,0.5\nv1,3,4,take,0.5\n",
    )
    assert [row[3:] for row in read(own, draft)] == [(("take",), side) for side in ("test", "test", "train")]
    assert read("set_column", "set_column") == read("set_column")
    for tables, message in [
        ((own, own), r"t1.csv, row 2: repeats .*t0.csv, row 2"),
        ((own + "v0,5,6,take,train", draft), r"t1.csv, row 2: v0.mp4 is in test and train"),
        ((own, "end_column"), r"end_column.csv has verbs and nouns, but .*t0.csv has single labels"),
        ((own, f"{SINGLE}\nv77,1,2,a"), r"t1.csv names videos"),
    ]:
        with pytest.raises(UserError, match=message):
            read(*tables)


def test_a_guess_is_announced_and_encoding_settles_it(read, faults, capsys):
    assert "взять" in read_text(faults / "cp1251.csv")
    assert "read as Windows-1251" in capsys.readouterr().err
    polish = f"{SINGLE}\nv0,1,2,wziąć łyżkę\n".encode("cp1250")
    assert labels(read(polish, encoding="cp1250")) == ["wziąć łyżkę"]
    assert not capsys.readouterr().err
    for encoding, message in [("utf-8", "is not utf-8 text"), ("klingon", "unknown"), ("hex", "unknown")]:
        with pytest.raises(UserError, match=message):
            read(polish, encoding=encoding)


def test_western_names_never_turn_into_another_script(read):
    names = "café Tür Soße œuf añadir PÃO maçã mjölk æg caffè chef’s ½cup jalapeño crêpe MÉLANGER Öl".split()  # noqa: SIM905
    chance, refusals = random.Random(0), []
    for _ in range(100):
        chosen = chance.sample(names, chance.randint(1, 3))
        table = SINGLE + "".join(f"\r\nv{n}.mp4,1,2,{name}" for n, name in enumerate(chosen))
        try:
            assert labels(read(table.encode("cp1252"))) == chosen
        except UserError as error:
            refusals.append(str(error))
    assert len(refusals) <= 3
    assert all("--encoding" in refusal for refusal in refusals)


@pytest.mark.parametrize("write", [write_xlsx, write_ods])
def test_a_workbook_has_real_times_numbers_and_sheets(read, tmp_path, write):
    times = [datetime.timedelta(seconds=seconds) for seconds in (62.25, 25 * 3600)]
    rows = [["My kitchen"], [], [None, *HEADER], [None, "v0", *times, 1], [None, "v1", 1.234, "0:02", 2.5]]
    path = write(tmp_path / "book", {"Notes": [["Nothing here"]], "Day 1": rows, "Blank": [HEADER]})
    assert read(path) == [("v0.mp4", 62.25, 90000, ("1",)), ("v1.mp4", 1.234, 2, ("2.5",))]
    write(path, {"Day 1": rows, "Day 2": [[], HEADER, ["v0", 2, 1, "a"]]})
    for sheet, message in [
        (None, "sheets 'Day 1', 'Day 2'.*--sheet"),
        ("day 2", "sheet 'Day 2', row 3: the stop, 1,"),
        ("Day 3", "no sheet 'Day 3'"),
    ]:
        with pytest.raises(UserError, match=message):
            read(path, sheet=sheet)


def test_merged_cells_fill_their_rows_and_hidden_sheets_are_passed_over(read, tmp_path):
    def edit(book):
        book["A"].merge_cells("D2:D3")
        book["Old"].sheet_state = "hidden"

    rows = [HEADER, ["v0", 1, datetime.time(0, 0, 2, 500_000), "a"], ["v1", 1, 2]]
    path = write_xlsx(tmp_path / "a.xlsx", {"A": rows, "Old": rows}, edit)
    assert read(path) == [("v0.mp4", 1, 2.5, ("a",)), ("v1.mp4", 1, 2, ("a",))]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"B2": datetime.time(0, 10), "C2": datetime.time(1, 20)}, "took for hours and minutes"),
        ({"C2": datetime.date(2024, 1, 2)}, "has made a date"),
        ({"C2": "=B2+1"}, "never calculated"),
        ({"D2": "#REF!"}, "spreadsheet's error"),
        ({"XFD1048576": 1}, "far from the table"),
        ({"CA1000000": 1}, "far from the table"),
    ],
)
def test_a_bad_workbook_is_refused(read, tmp_path, cells, message):
    def edit(book):
        for place, value in cells.items():
            book["A"][place] = value

    with pytest.raises(UserError, match=message):
        read(write_xlsx(tmp_path / "a.xlsx", {"A": [HEADER, ["long", 1, 2, "a"]]}, edit), timed=True)


def test_a_cut_off_workbook_and_unreadable_merges_are_refused(read, tmp_path):
    path = write_ods(
        tmp_path / "a.ods", {"A": [HEADER, ["v0", 1, 2, {"numberrowsspanned": 2}], ["v1", 1, 2]]}
    )
    with pytest.raises(UserError, match="merged across rows"):
        read(path)
    with pytest.raises(UserError, match="cannot be read as a workbook"):
        read(path.read_bytes()[:500])


@pytest.mark.slow
def test_small_workbooks_that_stand_for_gigabytes_are_refused(read, tmp_path):
    repeated = {"numbercolumnsrepeated": 16_000, "stringvalue": "x" * 200_000}
    with pytest.raises(UserError, match="1024 MB"):
        read(write_ods(tmp_path / "a.ods", {"A": [HEADER, [repeated]]}))
    path = write_xlsx(tmp_path / "a.xlsx", {"A": [HEADER]})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive, archive.open("x.xml", "w") as part:
        for _ in range(257):
            part.write(bytes(1 << 20))
    with pytest.raises(UserError, match="unpacks to more than"):
        read(path)


NAMES = ["take", "put down", "crème", "NA", "1", "a,b", "a;b", 'the "lid"', "it's", "взять", "取る", "x|y"]


def saved_as_text(chance, path, rows):
    separator, mark, is_clock = chance.choice(",;\t|"), chance.choice(".,"), chance.random() < 0.5

    def written(cell):
        if not isinstance(cell, float):
            return cell
        return (f"0:{cell // 60:02.0f}:{cell % 60:05.2f}" if is_clock else f"{cell:.2f}").replace(".", mark)

    quoting, end = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), chance.choice(["\n", "\r\n", "\r"])
    writer = csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoting, lineterminator=end)
    writer.writerows(map(written, row) for row in rows)
    encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"])
    path.write_bytes(text.getvalue().encode(encoding))
    return encoding if encoding == "gb18030" else None


def saved_as_workbook(chance, path, rows):
    def written(cell):
        is_time = isinstance(cell, float) and chance.random() < 0.5
        return datetime.timedelta(seconds=cell) if is_time else 1 if cell == "1" else cell

    chance.choice([write_xlsx, write_ods])(path, {"A": [list(map(written, row)) for row in rows]})


@pytest.mark.parametrize(("save", "count"), [(saved_as_text, 200), (saved_as_workbook, 10)])
def test_a_table_that_is_written_and_read_gives_its_segments(read, tmp_path, save, count):
    for seed in range(count):
        chance = random.Random(seed)
        tasks = chance.choice([["verb", "noun"], ["label"], ["Action"]])
        stop, split = chance.choice(["stop", "End (s)"]), chance.choice(["split", "Set"])
        header = ["video", "start", stop, *tasks, split, "notes"]
        expected, rows = [], []
        for start in chance.sample(range(350_000), chance.randint(1, 6)):
            times = start / 100, (start + chance.randint(1, 999)) / 100
            video, label = f"v{chance.randrange(9)}.mp4", tuple(chance.choice(NAMES) for _ in tasks)
            expected.append((video, *times, label, side := chance.choice(["train", "test"])))
            rows += [[video, *times, *label, side, chance.choice([None, '"', "a,\r\nb;"])]]
        order = chance.sample(range(len(header)), len(header))
        titles = chance.choice([[], [["Kitchen, day 1"], []]])
        encoding = save(
            chance, tmp_path / "table", titles + [[row[i] for i in order] for row in [header, *rows]]
        )
        assert read(tmp_path / "table", encoding=encoding) == expected, seed
