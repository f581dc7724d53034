"""Runs the labelling loop on GTEA: trains on three videos, drafts two, corrects them, and trains again.

python -m benchmarks.labelling_loop GTEA runs/loop

GTEA is a folder with videos/ and segments.csv. A script, not a person, corrects the drafts in Chromium to
GTEA's own labels. Two further videos score the timelines before and after. Features are stored as usual,
so only a run with an empty XDG_CACHE_HOME times the backbone too.
"""

import argparse
import collections
import csv
import itertools
import json
import re
import time
from collections.abc import Iterable
from pathlib import Path

import egoaco_jax
from benchmarks.browser import ReviewPage, chromium
from benchmarks.commands import egoaco
from benchmarks.corrector import Corrector
from benchmarks.footage import Action
from benchmarks.report import table
from egoaco_jax.video.probe import probe

FIRST, DRAFTED, TEST = (
    [f"S2_{name}_C1.mp4" for name in names.split()]
    for names in ("Cheese CofHoney Hotdog", "Pealate Tea", "Coffee Peanut")
)
TOLERANCES = (0.5, 0.0)  # Seconds. The first one's labels are trained on.
MEASURES = ("frame_accuracy", "edit", "f1_50")


def _write_first_table(rows: Iterable[dict[str, str]], file: Path) -> None:
    with file.open("w", newline="") as text:
        writer = csv.DictWriter(text, ["video", "start", "stop", "verb", "noun", "split"])
        writer.writeheader()
        for row in (row for row in rows if row["video"] not in DRAFTED):
            writer.writerow(row | {"split": "test" if row["video"] in TEST else "train"})


def _train(args: argparse.Namespace, name: str, *tables: Path) -> list[str]:
    """Its row of the table: the scores, and the times to prepare and to train."""
    data, run = args.out / "data", args.out / name
    preparing = _timed(
        "prepare", "csv", "--annotations", *tables, "--videos", args.gtea / "videos", "--out", data
    )
    training = _timed("--config", args.config, f"--config.data.dir={data}", "--workdir", run, *args.set)
    figures = egoaco_jax.evaluate(run, split="test", timeline=True).to_json()
    scores = [
        " / ".join(f"{figures[f'{task}_{each}']:.1f}" for each in MEASURES) for task in ("verb", "action")
    ]
    return [name, *scores, preparing, training]


def _timed(*words: object) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    egoaco(*words)
    return f"{time.perf_counter() - wall:.0f} s ({time.process_time() - cpu:.0f} CPU)"


def _without_drafts(page: Path) -> Path:
    """The same page as a model that finds nothing would give."""

    def emptied(held: re.Match[str]) -> str:
        review = json.loads(held[0])
        return json.dumps(review | {"videos": [video | {"segments": []} for video in review["videos"]]})

    blank = page.with_name("blank.html")
    blank.write_text(re.sub(r'(?<=id="review">).*?(?=</script>)', emptied, page.read_text()))
    return blank


def _correct(file: Path, rows: list[dict[str, str]], fps: float, tolerance: float, saved: Path) -> list[str]:
    edits: collections.Counter[str] = collections.Counter()
    accepted = 0
    with chromium() as browser:
        page = ReviewPage(browser.new_page(viewport={"width": 1920, "height": 1080}), file)
        for video in DRAFTED:
            own = (row for row in rows if row["video"] == video)
            truth = [Action(float(row["start"]), float(row["stop"]), row["verb"], row["noun"]) for row in own]
            page.open_video(video)
            corrector = Corrector(page, truth, fps, tolerance)
            corrector.correct()
            edits, accepted = edits + corrector.edits, accepted + corrector.accepted
        page.save(saved)
    _check(saved, rows, tolerance + 0.5 / fps)
    # To add an action is to mark two boundaries and to name it.
    steps = edits.total() + 2 * edits["add"]
    kinds = ", ".join(f"{kind} {count}" for kind, count in edits.most_common())
    return [str(accepted), str(edits.total()), str(steps), kinds]


def _check(saved: Path, rows: list[dict[str, str]], tolerance: float) -> None:
    with saved.open(encoding="utf-8-sig", newline="") as text:
        found = [row for row in csv.DictReader(text) if row["verb"] != "background"]
    for ours, true in zip(found, (row for row in rows if row["video"] in DRAFTED), strict=True):
        is_near = all(abs(float(ours[edge]) - float(true[edge])) <= tolerance for edge in ("start", "stop"))
        if not is_near or any(ours[name] != true[name] for name in ("video", "verb", "noun")):
            raise AssertionError(f"the page saved {ours} for {true}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gtea", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--config", default="laptop")
    parser.add_argument("--set", action="append", default=[], type="--set={}".format, metavar="KEY=VALUE")
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    with (args.gtea / "segments.csv").open(newline="") as text:
        rows = list(csv.DictReader(text))
    # Two of GTEA's actions share a frame, and the page holds one action at a time.
    for earlier, row in itertools.pairwise(row for row in rows if row["video"] in DRAFTED):
        if earlier["video"] == row["video"]:
            row["start"] = max(row["start"], earlier["stop"], key=float)
    _write_first_table(rows, first := args.out / "first.csv")
    before = _train(args, "before", first)

    videos = [args.gtea / "videos" / name for name in DRAFTED]
    drafting = _timed("review", args.out / "before", *videos, "--out", args.out / "review")
    page, fps = args.out / "review" / "index.html", probe(videos[0]).rate
    work = [
        [f"The draft, to {each:g} s", *_correct(page, rows, fps, each, args.out / f"within-{each:g}.csv")]
        for each in TOLERANCES
    ]
    work.append(["Nothing", *_correct(_without_drafts(page), rows, fps, 0, args.out / "from-nothing.csv")])

    after = _train(args, "after", first, args.out / f"within-{TOLERANCES[0]:g}.csv")
    print(table("Edits", ["From", "Accepted", "Edits", "Boundaries and labels set", "By kind"], work))
    title = f"Frame accuracy / edit / F1@50 on the test videos. Drafting took {drafting}"
    print(table(title, ["Model", "Verbs", "Actions", "Preparing", "Training"], [before, after]))


if __name__ == "__main__":
    main()
