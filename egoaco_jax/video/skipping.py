"""Which frames nobody will look at. They need decoding only if others refer to them."""

import bisect
import collections
import math
from collections.abc import Sequence

_RECENT_PACKETS = 16  # The most that H.264 and HEVC reorder.


class Skipper:
    """For one pass over packets in decoding order. It guesses, and `has_lost` tells if it guessed wrong."""

    def __init__(self, period: float) -> None:
        self._longest = 2 * period  # that a frame is taken to stay on screen
        self._recent: collections.deque[float] = collections.deque(maxlen=_RECENT_PACKETS)
        self._skipped: list[float] = []

    def skips(self, due: float, wanted: Sequence[float]) -> bool:
        """Whether the frame that appears at `due` is over before the next of the rising `wanted` times."""
        # A frame that nothing refers to mostly comes after the one that replaces it on screen.
        over = min([due + self._longest, *(time for time in self._recent if time > due)])
        self._recent.append(due)
        following = bisect.bisect_left(wanted, due)
        if following == len(wanted) or wanted[following] < over:  # Any later frame may be asked for next.
            return False
        bisect.insort(self._skipped, due)
        return True

    def has_lost(self, shown: float, time: float) -> bool:
        """Whether a skipped frame replaces the one `shown` by `time`. Forgets the earlier ones."""
        del self._skipped[: bisect.bisect_right(self._skipped, shown)]
        return next(iter(self._skipped), math.inf) <= time
