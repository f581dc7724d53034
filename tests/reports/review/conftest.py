import pytest

import egoaco_jax
from benchmarks.browser import CHROMIUM, ReviewPage, chromium
from tests.clocks import write_video
from tests.reports.review.helpers import Drafter, rows_of


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("reviewed") / "videos" / "a.mp4", 20, 10)


@pytest.fixture(scope="package")
def browser():
    if not CHROMIUM:
        pytest.skip("needs Chromium on PATH")
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    """Opens pages in one browser profile, none of which may raise an error or ask the network."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    requests, errors = [], []
    context.on("request", lambda request: requests.append(request.url))
    context.on("weberror", lambda error: errors.append(str(error.error)))
    context.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield lambda file: ReviewPage(context.new_page(), file)
    context.close()
    assert not errors
    assert {url.partition(":")[0] for url in requests} <= {"file", "data", "blob"}


@pytest.fixture
def page(visit, video, tmp_path):
    """On `helpers.DRAFT`, with the whole video in view, and at the highest speed."""
    opened = visit(egoaco_jax.review(Drafter(), video, tmp_path / "review").page)
    opened.press("0", *"....")
    return opened


@pytest.fixture
def saved(tmp_path):
    return lambda page: rows_of(page.save(tmp_path / "reviewed.csv"))
