"""Labels that come in layers: ELAN's tiers, and Label Studio's tags. Which count, and how they pair."""

import bisect
import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from egoaco_jax.errors import UserError

from .background import is_background
from .marks import Choices, Mark, chosen, folded
from .segments import listing

CONFIDENCE = "confidence"  # A draft's own tier, which holds no labels.
_SHOWN_VALUES = 4


class Span(NamedTuple):
    start: float
    stop: float
    text: str
    region: str  # Shared by the spans of other tiers that hang from the same annotation.
    is_timed: bool = True  # If not, it lies somewhere between its start and stop.


Tiers = Mapping[str, Sequence[Span]]
# Each tier of labels or verbs, with the tier of its nouns.
Layout = list[tuple[str, str | None]]


def choose_layout(documents: Sequence[Tiers], choices: Choices) -> Layout:
    used: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for name, spans in (tier for tiers in documents for tier in tiers.items()):
        used[name].update(span.text for span in spans if span.text)
    if len(choices.noun_tier) > len(choices.tier):
        raise UserError("each --noun-tier needs a --tier with its verbs, in the same order")
    if choices.tier:
        verbs, nouns = chosen("--tier", choices.tier, used), chosen("--noun-tier", choices.noun_tier, used)
        if both := set(verbs) & set(nouns):
            raise UserError(f"--tier and --noun-tier both name {min(both)!r}")
        return list(itertools.zip_longest(verbs, nouns))
    names = sorted((name for name, values in used.items() if values and name != CONFIDENCE), key=folded)
    if [folded(name).removesuffix("s") for name in names] == ["noun", "verb"]:
        return [(names[1], names[0])]
    if len(names) > 1:
        lines = (f"{name!r}: {used[name].total():,}, such as {examples(used[name])}" for name in names)
        raise UserError(
            f"there are labels under {len(names)} names. Choose with --tier NAME, and for pairs of a verb "
            f"and a noun add --noun-tier NAME:{listing(lines)}"
        )
    return [(name, None) for name in names]


def examples(values: collections.Counter[str]) -> str:
    return ", ".join(repr(text[:30]) for text, _ in values.most_common(_SHOWN_VALUES))


def marks_of(source: str, tiers: Tiers, layout: Layout, left_out: collections.Counter[str]) -> Iterator[Mark]:
    has_nouns = any(noun for _, noun in layout)
    for name in sorted(tiers.keys() - {CONFIDENCE, *itertools.chain(*layout)}):
        left_out[f"annotations under {name!r}, which --tier does not name"] += len(tiers[name])
    for name, noun_name in layout:
        nouns = _Nouns(tiers.get(noun_name, ()) if noun_name else (), tiers.get(name, ()))
        for span in tiers.get(name, ()):
            where = f"{source}, {name!r} at {span.start:.3f} s"
            own = nouns.of(span)
            if fault := _fault(span, own):
                left_out[f"annotations {fault}"] += 1
                yield Mark(where, span.start, span.stop, ())
            elif len(own) > 1:
                for noun in own:
                    times = max(span.start, noun.start), min(span.stop, noun.stop)
                    yield Mark(where, *times, (span.text, noun.text))
            else:
                noun_text = (own[0].text if own else "",)
                yield Mark(where, span.start, span.stop, (span.text, *noun_text * has_nouns))
        for noun in nouns.unclaimed():
            left_out["nouns without a verb"] += 1
            yield Mark(source, noun.start, noun.stop, ())


def _fault(span: Span, nouns: list[Span]) -> str | None:
    if not (span.is_timed and all(noun.is_timed for noun in nouns)):
        return "that are not aligned in time"
    if span.stop <= span.start:
        return "without length"
    return None if span.text else "without a label"


class _Nouns:
    """A verb's nouns are those that hang from it or, on a tier with its own times, that mostly overlap it."""

    def __init__(self, nouns: Sequence[Span], verbs: Sequence[Span]) -> None:
        self._nouns = sorted(noun for noun in nouns if noun.text)
        self._claimed: set[Span] = set()
        self._attached: dict[str, list[Span]] = {verb.region: [] for verb in verbs}
        self._free: list[Span] = []
        for noun in self._nouns:
            self._attached.get(noun.region, self._free).append(noun)
        self._reach = list(itertools.accumulate((noun.stop for noun in self._free), max))

    def of(self, verb: Span) -> list[Span]:
        if is_background((verb.text,)):
            self._claimed.update(self._attached[verb.region])
            return []
        first, last = bisect.bisect_right(self._reach, verb.start), bisect.bisect(self._free, (verb.stop,))
        own = self._attached[verb.region] or [n for n in self._free[first:last] if _mostly_overlap(verb, n)]
        self._claimed.update(own)
        return own

    def unclaimed(self) -> list[Span]:
        return [noun for noun in self._nouns if noun not in self._claimed]


def _mostly_overlap(one: Span, other: Span) -> bool:
    common = min(one.stop, other.stop) - max(one.start, other.start)
    return 2 * common > min(one.stop - one.start, other.stop - other.start)
