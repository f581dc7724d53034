"""Which of a table's columns hold the video, the times, the label and the split."""

import functools
import re
from collections.abc import Mapping

from egoaco_jax.errors import UserError
from egoaco_jax.text import tidy

from .tables import Table

# Without spaces, punctuation or units.
_USUAL = {
    "video": "(video|media|movie)(file)?(name|path|id)?|file(name|path)?|path|recording",
    "start": "t?(start|begin|onset|from)(time|timestamp)?|time(start|begin)",
    "stop": "t?(stop|end|finish|offset|to)(time|timestamp)?|time(stop|end)",
    "verb": "verbs?(name|label)?",
    "noun": "(noun|object)s?(name|label)?",
    "label": "labels?|(action|class|activity|behaviou?r|category)(name|label)?|annotation",
    "split": "(data)?(split|set|subset|partition)",
    "id": "(?!)",
}
_UNITS = {  # The first that a heading mentions is its unit: `ss.msec` and `min:sec` are times as usual.
    "frames": r"\w*frame\w*|fr|frm|index|idx|number",
    "seconds": "s|ss|secs?|seconds?|hms",
    "milliseconds": "ms|msecs?|millis|millisecs?|milliseconds?",
    "minutes": "m|mm|mins?|minutes?",
    "hours": "h|hh|hours?",
    "microseconds": "us|μs|usecs?|microseconds?",
    "nanoseconds": "ns|nanoseconds?",
}
_NO_NAME = re.compile("|".join([*_UNITS.values(), "in|ff+"]))
_OPTIONAL = ("split", "id")
_ABSENT = 9  # As a rank: 0 is a heading from --columns, 1 is our own, and usual ones follow.


class Headings:
    """A heading from `--columns` beats our own name for a column, which beats the other usual ones."""

    def __init__(self, chosen: Mapping[str, str]) -> None:
        self._chosen = {name.casefold(): tidy(heading) for name, heading in chosen.items()}
        if unknown := [name for name in self._chosen if name not in _USUAL]:
            raise UserError(f"--columns {unknown[0]}=… names no column. The columns are {', '.join(_USUAL)}")
        if "label" in self._chosen and self._chosen.keys() & {"verb", "noun"}:
            raise UserError("--columns takes a label, or a verb and a noun, but not both")
        if len({heading.casefold() for heading in self._chosen.values()}) < len(self._chosen):
            raise UserError("--columns gives one heading to two columns")

    def lacks(self, header: list[str]) -> float:
        """The number of missing columns, and a little for each that has only a usual heading."""
        ranks = [rank for name, (rank, _) in self._candidates(header).items() if name not in _OPTIONAL]
        return sum(1 if rank == _ABSENT else max(rank - 1, 0) / 100 for rank in ranks)

    def places(self, table: Table) -> dict[str, int]:
        found = {name: places for name, (_, places) in self._candidates(table.header).items()}
        if missing := [name for name, places in found.items() if not places and name not in _OPTIONAL]:
            raise UserError(
                f"{table.name} has no column named {', '.join(missing)}. It needs a header row with video, "
                f"start, stop, and then verb and noun, or label; {table.describe_header()}. "
                f"For another heading, give --columns {missing[0]}=HEADING"
            )
        for name, places in found.items():
            if len(places) > 1:
                headings = " and ".join(repr(table.header[place]) for place in places[:2])
                raise UserError(
                    f"{table.name}, row {table.header_number}: two columns mean {name!r}, {headings}. "
                    f"Rename one, or choose with --columns {name}=HEADING"
                )
        for name in ("start", "stop"):
            if (unit := unit_of(heading := table.header[found[name][0]])) not in ("seconds", "milliseconds"):
                remedy = "Divide them by the video's frame rate" if unit == "frames" else "Convert them"
                raise UserError(
                    f"{table.name}: the column {heading!r} holds {unit}. {remedy}, to give seconds"
                )
        return {name: places[0] for name, places in found.items() if places}

    def is_guess(self, name: str, heading: str) -> bool:
        return heading.casefold() not in (name, self._chosen.get(name, name).casefold())

    def require_chosen(self, tables: list[Table]) -> None:
        """One table is enough, since a draft among the user's own tables has our headings."""
        present = {heading.casefold() for table in tables for heading in table.header}
        for name, heading in self._chosen.items():
            if heading.casefold() not in present:
                raise UserError(
                    f"--columns {name}={heading}: {tables[0].name} has no such heading; "
                    f"{tables[0].describe_header()}"
                )

    def _candidates(self, header: list[str]) -> dict[str, tuple[int, list[int]]]:
        """For each column that this kind of table has, how well its best headings fit, and their places."""
        ranks: dict[str, dict[int, list[int]]] = {name: {} for name in _USUAL}
        chosen = {heading.casefold(): name for name, heading in self._chosen.items()}
        for place, heading in enumerate(header):
            folded = heading.casefold()
            if meaning := (chosen[folded], 0) if folded in chosen else _meaning(heading[:100]):
                ranks[meaning[0]].setdefault(meaning[1], []).append(place)
        label_rank = min(ranks["label"], default=_ABSENT)
        actions = [place for place, heading in enumerate(header) if heading.casefold() == "action"]
        if actions and ranks["noun"] and not ranks["verb"] and label_rank > 1:
            ranks["verb"] = {2: actions}
        pair_ranks = [min(ranks[name], default=_ABSENT) for name in ("verb", "noun")]
        is_pair = label_rank > 0 and (min(pair_ranks) == 0 or max(pair_ranks) <= label_rank)
        for name in ("label",) if is_pair and min(pair_ranks) < _ABSENT else ("verb", "noun"):
            del ranks[name]
        return {name: min(places.items(), default=(_ABSENT, [])) for name, places in ranks.items()}


def unit_of(heading: str) -> str:
    words = _words(heading)
    mentioned = (unit for unit, form in _UNITS.items() if any(re.fullmatch(form, word) for word in words))
    return next(mentioned, "seconds")


@functools.lru_cache(4096)
def _meaning(heading: str) -> tuple[str, int] | None:
    """The column that a heading stands for, and a rank that is lower for a better fit."""
    if heading.casefold() in _USUAL:
        return heading.casefold(), 1
    words = _words(heading)
    bare = "".join(word for word in words if not _NO_NAME.fullmatch(word))
    for name, form in _USUAL.items():
        if name in ("start", "stop") and re.fullmatch(form, bare):
            return name, {"seconds": 2, "milliseconds": 3}.get(unit_of(heading), 4)
        if re.fullmatch(form, "".join(words)):
            return name, 2
    return None


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())
