"""A script that corrects a video in the review page to known labels, and counts what that takes."""

import collections
import math
from collections.abc import Sequence

from benchmarks.browser import ReviewPage, Selected
from benchmarks.footage import Action


def _overlap(a: Action | Selected, b: Action | Selected) -> float:
    return min(a.stop, b.stop) - max(a.start, b.start)


class Corrector:
    """Goes through the actions in order. A boundary within `tolerance` seconds of the true one is left."""

    def __init__(self, page: ReviewPage, truth: Sequence[Action], fps: float, tolerance: float) -> None:
        self._page, self._truth, self._frame, self._tolerance = page, sorted(truth), 1 / fps, tolerance
        self.edits: collections.Counter[str] = collections.Counter()
        self.accepted = 0

    def correct(self) -> None:
        self._page.press("0", *"....")
        done = 0.0
        for action in self._truth:
            done = self._correct(action, done)
        for draft in self._drafts(0, math.inf):
            self._select(draft)
            self._edit("delete", "x")
        self._watch_gaps()

    def _correct(self, action: Action, done: float) -> float:
        """Returns where the corrected action stops."""
        own = [draft for draft in self._drafts(done, action.stop) if self._belongs(draft, action)]
        if not own:
            self._seek(max(action.start, done))
            self._page.press("a")
            self._seek(action.stop - self._frame)
            self._edit("add", "a")
            self._page.type_class(f"{action.verb}, {action.noun}")
            return action.stop
        # Moving a boundary covers the lesser drafts of the same action.
        self._select(max(own, key=lambda draft: (draft.name == action.action, _overlap(draft, action))))
        later = [other for other in self._truth if other.start > action.start]
        if later and self._belongs(self._page.selected, later[0]):
            self._seek(action.stop)
            self._edit("split", "s")
        if self._is_off(self._page.selected.start, action.start):
            self._seek(max(action.start, done))
            self._edit("move a boundary", "i")
        if self._is_off(self._page.selected.stop, action.stop):
            self._seek(action.stop - self._frame)
            self._edit("move a boundary", "o")
        corrected = self._page.selected
        self._label(action)
        return corrected.stop

    def _label(self, action: Action) -> None:
        offered = self._page.page.locator("#choices .name").all_text_contents()
        if self._page.selected.name == action.action:
            self._seek((action.start + action.stop) / 2)
            self._page.press("r")
            self._page.wait_for_picture()
            self._page.press("Enter")
            self.accepted += 1
        elif action.action in offered:
            self._edit("relabel by one key", str(offered.index(action.action) + 1))
        else:
            self._edit("relabel by typing", "c")
            self._page.type_class(f"{action.verb}, {action.noun}")

    def _watch_gaps(self) -> None:
        while "All checked" not in self._page.page.locator("#videos [aria-current=true]").inner_text():
            self._page.press("n")
            self._page.wait_for_picture()
            self._page.press("Enter")

    def _belongs(self, draft: Selected, action: Action) -> bool:
        shorter = min(draft.stop - draft.start, action.stop - action.start)
        return _overlap(draft, action) > shorter / 3

    def _is_off(self, time: float, true: float) -> bool:
        return abs(time - true) > max(self._tolerance, self._frame / 2)

    def _drafts(self, start: float, stop: float) -> list[Selected]:
        """Read from the page, one segment after another."""
        self._page.click(start)
        self._page.press("ArrowUp")
        pieces: list[Selected] = []
        while (piece := self._page.selected) not in pieces and piece.start < stop:
            pieces.append(piece)
            self._page.press("ArrowDown")
        return [piece for piece in pieces if not piece.is_checked and piece.name != "background"]

    def _select(self, draft: Selected) -> None:
        self._page.click((draft.start + draft.stop) / 2)

    def _seek(self, seconds: float) -> None:
        """By the mouse to about there, and by the arrow keys to the very frame."""
        self._page.click(min(seconds, self._page.view[1]), "ruler")
        frames = round((seconds - self._page.time) / self._frame)
        self._page.press(*["ArrowRight" if frames > 0 else "ArrowLeft"] * abs(frames))

    def _edit(self, kind: str, key: str) -> None:
        self._page.press(key)
        self.edits[kind] += 1
