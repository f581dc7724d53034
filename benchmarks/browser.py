"""Works the review page in Chromium as a person does: by keys and mouse, and by what it shows."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import Browser, Page, expect, sync_playwright

from egoaco_jax.video.times import parse_time

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
PATIENCE = 60_000  # milliseconds
_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_QUIET += ["--disable-component-update", "--disable-sync"]
_UNTIL_STILL = """async (patience) => {
    const [video, deadline] = [document.querySelector("video"), performance.now() + patience];
    while (!video.paused || video.seeking || video.ariaBusy || video.readyState < video.HAVE_CURRENT_DATA) {
        if (performance.now() > deadline) throw Error("the video is stuck");
        await new Promise(requestAnimationFrame);
    }
}"""


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET) as browser,
    ):
        yield browser


class Selected(NamedTuple):
    start: float
    stop: float
    name: str
    is_checked: bool


class ReviewPage:
    def __init__(self, page: Page, file: Path) -> None:
        self.page = page
        page.set_default_timeout(PATIENCE)
        page.on("filechooser", lambda _: None)  # Starting to listen takes a moment, which a key could beat.
        page.goto(file.absolute().as_uri())
        self.wait_for_picture()

    def reload(self) -> None:
        self.page.reload()
        self.wait_for_picture()

    def wait_for_picture(self) -> None:
        """Until the video has stopped, and shows the frame at the playhead."""
        self.page.evaluate(_UNTIL_STILL, PATIENCE)

    def press(self, *keys: str) -> None:
        for key in keys:
            self.page.keyboard.press(key)

    def text(self, name: str) -> str:
        return self.page.text_content(f"#{name}") or ""

    def open_video(self, title: str) -> None:
        self.page.locator("#videos .name").get_by_text(title, exact=True).click()
        self.wait_for_picture()

    @property
    def selected(self) -> Selected:
        state, times, name = self.page.locator("#state, #times, #label").all_text_contents()
        start, stop = map(parse_time, times.split(" – "))
        return Selected(start, stop, name, state.startswith("✓"))

    @property
    def time(self) -> float:
        return parse_time(self.text("clock"))

    @property
    def view(self) -> tuple[float, float]:
        view = self.page.evaluate("({...document.getElementById('lanes').dataset})")
        return float(view["start"]) / 1000, float(view["stop"]) / 1000

    def point(self, seconds: float, lane: str = "pieces") -> tuple[float, float]:
        box, (start, stop) = self.page.locator(f"#{lane}").bounding_box(), self.view
        assert box and start <= seconds <= stop, f"{seconds} s is out of sight"
        x = (seconds - start) / (stop - start) * box["width"]
        return box["x"] + min(x, box["width"] - 1), box["y"] + box["height"] / 2

    def click(self, seconds: float, lane: str = "pieces") -> None:
        """On the `ruler`, it moves the playhead and keeps the selection."""
        self.page.mouse.click(*self.point(seconds, lane))

    def drag(self, start: float, stop: float) -> None:
        self.page.mouse.move(*self.point(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(stop), steps=3)
        self.page.mouse.up()

    def type_class(self, text: str) -> None:
        self.page.keyboard.type(text)
        self.press("Enter")

    def save(self, file: Path) -> Path:
        with self.page.expect_download() as download:
            self.press("Control+s")
        download.value.save_as(file)
        return file

    def open_csv(self, file: Path) -> str:
        """What the page says of it."""
        with self.page.expect_file_chooser() as chooser:
            self.press("Control+o")
        chooser.value.set_files(file)
        expect(self.page.locator("#message")).to_contain_text(file.name, timeout=PATIENCE)
        return self.text("message")
