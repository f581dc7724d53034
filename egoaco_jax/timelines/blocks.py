"""Works through a sequence of any length as it arrives, holding only what is still to be looked at."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

BLOCK = 8  # steps


class Blockwise:
    """Calls `work` on each block of steps, with some steps `before` and `after` it, once those have come.

    `work(window, is_real)` takes arrays [before + BLOCK + after, ...], in which the sequence's ends are
    repeated, and returns arrays [BLOCK, ...]. Blocks do not depend on how the steps arrive, nor do results.
    """

    def __init__(self, work: Callable[[Any, np.ndarray], Any], before: int = 0, after: int = 0) -> None:
        self._work, self._before, self.after = work, before, after
        self._held: list[Any] = []
        self._next = 0  # the first held step that has no result yet

    def push(self, steps: Iterable[Any], is_last: bool = False) -> list[Any]:
        """The results, one for each step, that these steps complete."""
        held, results = self._held, []
        held += steps
        while (waiting := len(held) - self._next) >= (1 if is_last else BLOCK + self.after):
            places = np.arange(self._next - self._before, self._next + BLOCK + self.after)
            within = places.clip(0, len(held) - 1)
            window = jax.tree.map(lambda *each: np.stack(each), *(held[i] for i in within))
            results += unstacked(jax.device_get(self._work(window, places == within)))[:waiting]
            done = max(0, self._next + BLOCK - self._before)
            del held[:done]
            self._next += BLOCK - done
        return results


def unstacked(arrays: Any) -> list[Any]:
    """A tree of arrays [N, ...] as N trees."""
    leaves, tree = jax.tree.flatten(arrays)
    return [jax.tree.unflatten(tree, each) for each in zip(*leaves, strict=True)]
