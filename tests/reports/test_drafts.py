"""Timelines written for ELAN and Label Studio, and read back."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from egoaco_jax.errors import UserError
from egoaco_jax.inference import videos
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.vocabulary import Vocabulary
from tests.data_prep.tools.helpers import read, touch

PAIRS = [("=1+1", 'crème <b> & "co"'), ("put down", "a | b"), ("]]>", "茶碗")]
TIMES = [(0.0, 1.25), (1.25, 3.5), (7200.5, 7201.0)]
NAMES = ["a.mov", "a.mp4", "day 1/a.mp4", "é & [1] 100% #2 #3?.mp4", "it's%20so.mp4"]


class Scripted:
    """Finds the same actions in every video, but none in `calm`. It fails in those that are `bad`."""

    fingerprint = "first"

    def __init__(self, labels):
        self.labels, self.vocabulary, self.bad = labels, Vocabulary.of(labels), set()

    def timeline(self, video, *_, **__):
        for times, label in zip(TIMES, self.labels * (video.stem != "calm"), strict=False):
            yield Segment(*times, *(label if label[1:] else (None, None)), " ".join(label), 0.75)
        if video.name in self.bad:
            raise UserError(f"{video} is damaged")

    def rows(self, *names):
        return sorted(
            (name, *t, *label) for name in names for t, label in zip(TIMES, self.labels, strict=True)
        )


@pytest.fixture
def model(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch(Path("in"), *NAMES, "calm.mp4")
    model = Scripted(getattr(request, "param", PAIRS))
    monkeypatch.setattr(videos, "as_model", lambda *_: model)
    return model


@pytest.fixture
def draft(egoaco, model):
    return lambda *words: egoaco("predict", "model", *words, "--timeline")


both_kinds = pytest.mark.parametrize("model", [PAIRS, [(" ".join(pair),) for pair in PAIRS]], indirect=True)


@both_kinds
def test_a_folder_of_eafs_reads_back(model, draft, capsys):
    assert len(draft("in", "--format", "eaf", "--out", "drafts").splitlines()) == 6
    written = {path.relative_to("drafts").as_posix() for path in Path("drafts").rglob("*")}
    assert written >= {"a.mov.eaf", "a.mp4.eaf", "day 1/a.eaf", "calm.eaf"} and len(written) == 7
    assert sorted(read("elan", Path("drafts"), Path("in"))) == model.rows(*NAMES)
    assert "unchanged drafts are taken as labels: 6." in capsys.readouterr().err
    Path("moved").mkdir()
    assert sorted(read("elan", Path("drafts"), Path("in").rename("moved/in"))) == model.rows(*NAMES)


@both_kinds
def test_eafs_pass_the_schema(draft, shared_data):
    etree = pytest.importorskip("lxml.etree")
    schema = etree.XMLSchema(file=shared_data / "annotations/EAFv3.0.xsd")
    for path in draft("in", "--format", "eaf", "--out", "drafts").splitlines():
        schema.assertValid(etree.fromstring(Path(path).read_bytes()))


def test_an_eaf_links_its_video_as_elan_does(draft, tmp_path):
    draft("in/day 1/a.mp4", "--out", "work/x.eaf")
    assert ElementTree.parse("work/x.eaf").find("HEADER/MEDIA_DESCRIPTOR").attrib == {
        "MEDIA_URL": f"file://{tmp_path}/in/day 1/a.mp4",
        "RELATIVE_MEDIA_URL": "../in/day 1/a.mp4",
        "MIME_TYPE": "video/mp4",
    }
    printed = ElementTree.fromstring(draft("in/a.mp4", "--format", "eaf"))
    assert [tier.get("TIER_ID") for tier in printed.iter("TIER")] == ["verb", "noun", "confidence"]


def test_drafts_that_nobody_changed_stay_out_beside_corrected_ones(model, draft, capsys):
    draft("in", "--format", "eaf", "--out", "drafts")
    corrected = Path("drafts/a.mov.eaf")
    corrected.write_text(corrected.read_text().replace('"3500"', '"3000"'))
    assert [row[:3] for row in read("elan", Path("drafts"), Path("in"))] == [
        ("a.mov", *times) for times in (TIMES[0], (1.25, 3), TIMES[2])
    ]
    assert "nobody has changed, which --drafts takes: 5." in capsys.readouterr().err
    assert len(read("elan", Path("drafts"), Path("in"), drafts=True)) == 15
    with pytest.raises(SystemExit, match=r"drafts/a.mov.eaf exists"):
        draft("in", "--format", "eaf", "--out", "drafts")
    assert '"3000"' in corrected.read_text()


@pytest.mark.parametrize(("kind", "out"), [("eaf", "drafts"), ("label-studio", "tasks.json")])
def test_a_video_that_fails_has_no_draft_until_it_is_tried_again(model, draft, kind, out):
    def found():
        return sorted(read(kind.replace("eaf", "elan"), Path(out), Path("in"), drafts=True))

    model.bad = {"a.mov"}
    with pytest.raises(SystemExit, match="1 of 6 videos failed"):
        draft("in", "--format", kind, "--out", out)
    assert found() == model.rows(*NAMES[1:])
    model.bad = set()
    draft("in", "--format", kind, "--out", out)
    assert found() == model.rows(*NAMES)


@both_kinds
@pytest.mark.parametrize("flags", [[], ["--frame-rate", 60, "--video-url", "https://films.example/in/"]])
def test_label_studio_tasks_read_back(model, draft, flags):
    draft("in", "--format", "label-studio", "--out", "tasks.json", *flags)
    with pytest.raises(UserError, match="--drafts"):
        read("label-studio", Path("tasks.json"), Path("in"))
    tasks = json.loads(Path("tasks.json").read_text())
    # As when somebody submits each draft, in a project that has the written config.
    project = {"label_config": Path("tasks.xml").read_text()}
    sent = [{"task": task, "annotation": task["predictions"][0], "project": project} for task in tasks]
    Path("sent.json").write_text(json.dumps(sent))
    assert sorted(read("label-studio", Path("sent.json"), Path("in"))) == model.rows(*NAMES)
    assert sorted(read("label-studio", Path("tasks.json"), Path("in"), drafts=True)) == model.rows(*NAMES)
    offered = {
        (control.tag.lower(), control.get("name"), option.get("value"))
        for control in ElementTree.fromstring(project["label_config"])
        for option in control
    }
    results = tasks[0]["predictions"][0]["result"]
    assert {(r["type"], r["from_name"], *r["value"][r["type"]]) for r in results} < offered


def test_label_studio_counts_frames_from_one_and_serves_local_files(draft):
    (task,) = json.loads(draft("in/day 1", "--format", "label-studio"))
    assert task["data"] == {"video": "/data/local-files/?d=day%201/a.mp4", "draft_frame_rate": 24}
    ranges = [result["value"]["ranges"] for result in task["predictions"][0]["result"]]
    assert ranges[:4:2] == [[{"start": 1, "end": 30}], [{"start": 31, "end": 84}]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "x.eaf"], "one video, not 6: give --format eaf --out FOLDER"),
        (["--format", "eaf", "--out", "in/a.mp4"], "is a file"),
        (["--frame-rate", 30], "for --format label-studio"),
        (["--format", "label-studio", "--frame-rate", 0], "between 1 and"),
    ],
)
def test_mistakes_are_named(draft, flags, message):
    with pytest.raises(SystemExit, match=message):
        draft("in", *flags)
