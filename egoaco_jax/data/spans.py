"""Sets of ticks, held as ranges. What these functions return is sorted, and no two of its ranges touch."""

import bisect
from collections.abc import Iterable, Sequence


def merged(spans: Iterable[range]) -> list[range]:
    runs: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if runs and span.start <= runs[-1].stop:
            runs[-1] = range(runs[-1].start, max(runs[-1].stop, span.stop))
        else:
            runs.append(span)
    return runs


def overlapping(runs: Sequence[range], span: range) -> range:
    """The places of the `runs`, which are sorted and apart, that share a tick with `span`."""
    first = bisect.bisect_right(runs, span.start, key=lambda run: run.stop)
    return range(first, bisect.bisect_left(runs, span.stop, first, key=lambda run: run.start))


def without(runs: Iterable[range], holes: Sequence[range]) -> list[range]:
    """Both are sorted and apart."""
    parts = []
    for run in runs:
        start = run.start
        for place in overlapping(holes, run):
            parts.append(range(start, holes[place].start))
            start = holes[place].stop
        parts.append(range(start, run.stop))
    return [part for part in parts if part]
