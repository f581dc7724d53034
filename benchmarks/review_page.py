"""Times the review page in Chromium with a synthetic draft of 2 hours and 2,000 segments.

python -m benchmarks.review_page runs/page

A figure is the processor time of the page's main thread for one action, with the drawing that follows it.
"""

import argparse
import statistics
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

from benchmarks.browser import ReviewPage, chromium
from benchmarks.report import table
from egoaco_jax.config import load_config
from egoaco_jax.description import Description
from egoaco_jax.reports.review.folder import Entry, ReviewFolder
from egoaco_jax.reports.review.known import Known
from egoaco_jax.reports.review.page import render_page
from egoaco_jax.vocabulary import Vocabulary

LABELS = [(f"verb{verb}", f"noun{noun}") for verb in range(10) for noun in range(20)]
_DRAWN = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def _write_page(out: Path, seconds: int, count: int) -> Path:
    folder, random = ReviewFolder(out, ["verb", "noun"]), np.random.default_rng(0)
    folder.create()
    with av.open(str(video := out / "grey.mp4"), "w") as file:
        stream = file.add_stream("libx264", 1, {"preset": "ultrafast", "g": "10"}, height=32, width=64)
        for second in range(seconds):
            grey = np.full((32, 64, 3), second % 256, np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(grey, format="rgb24")))
        file.mux(stream.encode())
    segments = []
    for start in np.arange(count) * seconds / count:
        shares = np.sort(random.dirichlet([0.3] * 6))[::-1].round(3)
        guesses = [(LABELS[random.integers(len(LABELS))], share) for share in shares]
        segments.append({"start": start, "stop": start + 0.7 * seconds / count, "guesses": guesses})
    reading = {"fps": 30, "start": 0, "stop": seconds}
    entry = Entry("grey", "grey", str(video), video.name, [], [], reading, False, "none", segments)
    known = Known(Description(load_config("tiny"), Vocabulary.of(LABELS)), None)
    return folder.write_page(render_page(folder, [entry], LABELS, known))


def _measure(file: Path) -> dict[str, float]:
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 1920, "height": 1080})
        page, tools = ReviewPage(tab, file), tab.context.new_cdp_session(tab)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            tab.evaluate(_DRAWN)
            metrics = tools.send("Performance.getMetrics")["metrics"]
            return 1000 * next(each["value"] for each in metrics if each["name"] == "ThreadTime")

        def median(action: Callable[[int], object], times: int = 15) -> float:
            costs = []
            for count in range(times):
                before = busy()
                action(count)
                costs.append(busy() - before)
            return statistics.median(costs)

        def drag() -> float:
            tab.mouse.move(*page.point(page.selected.stop))
            tab.mouse.down()
            x, y = page.point(page.selected.stop)
            cost = median(lambda count: tab.mouse.move(x - 6 - count, y))
            tab.mouse.up()
            return cost

        page.reload()  # The count starts again with each document.
        figures = {"Load": busy(), "Drag a boundary, each move": drag()}
        figures["Relabel"] = median(lambda _: page.press("1"))
        page.press("0")
        figures["Zoom, with everything in view"] = median(lambda count: page.press("+-"[count % 2]), 14)
        figures["Relabel, with everything in view"] = median(lambda _: page.press("1"))
        segments = tab.evaluate("JSON.parse(document.getElementById('review').text).videos[0].segments")
        rows = [
            f"grey.mp4,{each['start']},{each['stop']},verb0,noun{n % 20}" for n, each in enumerate(segments)
        ]
        (checked := file.with_name("checked.csv")).write_text(
            "\n".join(["video,start,stop,verb,noun", "grey.mp4,,,background,", *rows])
        )
        tab.on("dialog", lambda dialog: dialog.accept())
        figures["Open a CSV of it all"] = median(lambda _: page.open_csv(checked), 1)
        figures["Relabel, with everything checked and in view"] = median(lambda _: page.press("1"))
        figures["Save the CSV"] = median(lambda _: page.save(file.with_name("saved.csv")), 3)
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out.absolute()
    small, large = (_measure(_write_page(out / str(count), 36 * count // 10, count)) for count in (20, 2000))
    rows = [[name, f"{small[name]:.0f}", f"{large[name]:.0f}"] for name in large]
    print(table("Milliseconds", ["", "72 s, 20 segments", "2 hours, 2,000 segments"], rows))


if __name__ == "__main__":
    main()
