"""Every edit, by keyboard and by mouse, down to the saved CSV."""

import pytest
from playwright.sync_api import expect

import egoaco_jax
from benchmarks.browser import PATIENCE
from tests.reports.review.helpers import Drafter

pytestmark = pytest.mark.slow
ALL = [(1, 3, "take/cup"), (4, 6, "put/cup"), (6, 10, "wash/pan"), (17, 19, "take/cup")]


@pytest.fixture(params=["keys", "mouse"])
def do(request, page):
    """Uses a button, or the key that it shows."""

    def run(*titles):
        for title in titles:
            button = page.page.get_by_role("button", name=title).first
            if request.param == "mouse":
                button.click()
            else:
                page.press(button.locator("kbd").text_content().title().replace("X", "x"))

    return run


def test_accepting_in_order_plays_and_takes_the_gaps_as_well(page, do, saved):
    do("Play segment")
    for expected in [(1, 3), (4, 6), (6, 10), (10, 17), (17, 19), (19, 20)]:
        page.wait_for_picture()
        assert page.selected[:2] == expected and not page.selected.is_checked
        assert page.text("clock") == f"0:{expected[1] - 0.1:05.2f}"
        do("Accept")
    assert "All checked" in page.text("videos") and "Every video is checked" in page.text("message")
    assert saved(page) == (ALL, [(0, 20)])


def test_what_has_not_been_on_screen_is_not_accepted(page, saved):
    page.press("Control+s")
    assert "Nothing is checked" in page.text("message")
    page.press("Enter")  # The playhead is still in the gap before the first action.
    assert page.selected == (1, 3, "take cup", False)
    page.wait_for_picture()
    page.click(18)
    page.press("Enter")
    page.click(12)
    page.press("Enter")
    assert "as far as it has been played" in page.text("message")
    assert saved(page) == ([(17, 19, "take/cup")], [(17, 19)])


def test_a_gap_is_accepted_as_far_as_it_has_been_played(page, saved):
    page.click(14)
    page.press("Space")
    page.wait_for_picture()
    page.press("Enter")
    assert saved(page) == ([], [(14, 17)])


def test_a_key_that_is_held_down_accepts_once(page, saved):
    page.click(2)
    for _ in range(4):
        page.page.keyboard.down("Enter")
        page.wait_for_picture()
    assert saved(page) == ([(1, 3, "take/cup")], [(1, 3)])


def test_relabelling_and_deleting(page, do, saved):
    page.click(2)
    assert page.page.locator("#choices .name").all_text_contents() == ["wash pan", "put cup"]
    do("put cup")
    page.click(5)
    do("Other class")
    listed = page.page.locator("#options .name").all_text_contents()
    assert listed == ["wash pan", "put cup", "put down lid", "take cup", "background"]
    page.type_class("TA cu")
    page.click(8)
    do("Delete")
    page.click(18)
    do("Other class")
    page.page.get_by_role("option", name="put down lid").click()
    labelled = [(1, 3, "put/cup"), (4, 6, "take/cup"), (17, 19, "put down/lid")]
    assert saved(page) == (labelled, [(1, 3), (4, 10), (17, 19)])


def test_new_classes_are_typed_once(page, saved):
    for seconds, text in [(2, "put down tea pot"), (5, "turn on, tap"), (8, "Turn on"), (18, "dry Pan")]:
        page.click(seconds)
        page.press("c")
        page.type_class(text)
    page.press("c")
    page.page.keyboard.type("xs")  # Typing is no command.
    page.press("Escape")
    names = [name for *_, name in saved(page)[0]]
    assert names == ["put down/tea pot", "turn on/tap", "turn on/tap", "dry/Pan"]


def test_splitting_and_merging_check_nothing(page, do, saved):
    page.click(7.5)
    do("Split")
    assert page.selected == (6, 7.5, "wash pan", False)
    page.click(2)
    do("Merge")
    assert page.selected == (1, 6, "take cup", False) and page.text("saving") == "Nothing checked yet"
    page.press("Enter")
    page.click(9)
    page.press("1")
    assert saved(page) == ([(1, 6, "take/cup"), (7.5, 10, "put/cup")], [(1, 6), (7.5, 10)])
    page.click(2)
    do("Merge")  # With a draft, which is no more checked for that.
    assert saved(page) == ([(7.5, 10, "put/cup")], [(7.5, 10)])


def test_boundaries_are_set_at_the_playhead(page, do, saved):
    page.click(5)
    page.press("1", "Shift+ArrowLeft", "ArrowLeft", "ArrowLeft")
    do("Starts here")
    page.click(5, "ruler")
    page.press("ArrowRight")
    do("Ends here")
    page.press("ArrowDown")
    assert page.selected == (5.2, 10, "wash pan", False)
    page.click(7, "ruler")
    do("Starts here")  # The checked action before it does not grow.
    page.click(2, "ruler")
    do("Starts here")
    assert "cover a checked action" in page.text("message")
    page.click(8)
    page.press("Enter")
    assert saved(page) == ([(3.8, 5.2, "wash/pan"), (7, 10, "wash/pan")], [(3.8, 5.2), (7, 10)])


def test_boundaries_are_dragged(page, saved):
    page.drag(1, 0.5)
    page.drag(3, 9)  # It stops at the next action.
    page.drag(6, 7)
    page.drag(10, 9)
    page.page.keyboard.down("Shift")
    page.drag(7.02, 8)
    page.page.keyboard.up("Shift")
    page.page.mouse.move(*page.point(17))
    page.page.mouse.down()
    page.page.mouse.move(*page.point(15))
    page.press("Escape")
    page.page.mouse.up()
    assert page.text("saving") == "Nothing checked yet"
    for seconds in (18, 8.5, 5, 2):
        page.click(seconds)
        page.press("1")
    labelled, watched = saved(page)
    assert [row[:2] for row in labelled] == [(0.5, 4), (4, 7), (8, 9), (17, 19)]
    assert watched == [(0.5, 7), (8, 9), (17, 19)]


def test_adding(page, do, saved):
    page.drag(13, 11)
    page.type_class("put cup")
    page.click(14)
    do("Add")
    page.press("Shift+ArrowRight")
    do("Add")
    page.type_class("stir soup")
    page.drag(15.5, 16.5)
    page.press("Escape")
    assert saved(page) == ([(11, 13, "put/cup"), (14, 15.1, "stir/soup")], [(11, 13), (14, 15.1)])


def test_undoing_and_redoing(page, do, saved):
    page.click(2)
    page.press("1", "s", "x")
    page.drag(6, 8)
    page.drag(12, 14)
    page.type_class("put cup")
    before = saved(page)
    do(*["Undo"] * 4)
    assert saved(page) == ([(1, 3, "wash/pan")], [(1, 3)])
    do("Undo", "Undo")
    assert page.selected == (1, 3, "take cup", False) and "nothing to undo" in page.text("message")
    do(*["Redo"] * 5)
    assert saved(page) == before == ([(2, 3, "wash/pan"), (12, 14, "put/cup")], [(1, 3), (12, 14)])


def test_the_most_doubtful_draft_comes_first(page, do):
    starts = []
    for _ in range(3):
        do("Doubtful")
        starts.append(page.selected.start)
    page.click(5)
    page.press("1")
    do("Doubtful")
    assert [*starts, page.selected.start] == [4, 6, 17, 6]


def test_zooming_and_panning(page):
    page.click(10, "ruler")
    page.press("+", "+")
    assert page.view == (7.5, 12.5)
    page.page.mouse.move(*page.point(12))
    page.page.mouse.wheel(0, -200)
    expect(page.page.locator("#lanes")).not_to_have_attribute("data-start", "7500", timeout=PATIENCE)
    start, stop = page.view
    assert stop - start < 4 and (12 - start) / (stop - start) == pytest.approx(0.9, abs=0.01)
    page.page.locator("#whole").click(position={"x": 1, "y": 5})
    assert page.view == pytest.approx((0, stop - start))
    page.page.mouse.dblclick(*page.point(1.5))
    page.wait_for_picture()
    assert page.text("clock") == "0:02.90"


def test_videos_are_listed_by_doubt_with_their_progress(visit, faults, tmp_path):
    drafts = {f"v{n}.mp4": [(0, 0.5, "take/cup", sure)] for n, sure in enumerate([0.9, 0.2, 0.5])}
    videos = [faults / "videos" / name for name in drafts]
    page = visit(egoaco_jax.review(Drafter(drafts), videos, tmp_path).page)
    names = page.page.locator("#videos .name")
    assert names.all_text_contents() == ["v1.mp4", "v2.mp4", "v0.mp4"]
    page.press("v", "1", "ArrowDown", "x")
    progress = page.page.locator("#videos .done").all_text_contents()
    assert [text.split()[0] for text in progress] == ["0%", "✓", "0%"]
    page.reload()
    assert names.all_text_contents() == ["v1.mp4", "v0.mp4", "v2.mp4"]
    assert page.page.locator("[aria-current=true] .name").text_content() == "v2.mp4"
