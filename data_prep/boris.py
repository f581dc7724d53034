"""Reads the aggregated events that BORIS exports."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path

from egoaco_jax import console
from egoaco_jax.errors import UserError
from egoaco_jax.video.frames import FrameSettings

from .background import is_background
from .boris_clock import Event, pieces, playlist
from .marks import Choices, Collector, Mark, chosen, folded
from .segments import Annotations, listing
from .tables import find_table
from .tiers import examples

_REQUIRED = ("behavior", "behavior type", "start (s)", "stop (s)")
_OPTIONAL = (
    *("observation id", "subject", "modifiers", "media file", "media file name", "source"),
    *("total length", "media duration (s)", "time offset (s)", "observation type"),
)
_NO_MODIFIER = "None"  # As BORIS writes it.


def read_boris(paths: Sequence[Path], videos: Path, settings: FrameSettings, choices: Choices) -> Annotations:
    collector = Collector(videos)
    observations = _observations(paths, choices, collector)
    states = [event for events in observations.values() for event in events if _is_state(event)]
    subjects = _subjects(states, choices)
    modifier = _modifier([state for state in states if state.cells["subject"] in subjects], choices)
    for source, events in observations.items():
        own = list(filter(_is_state, events))
        collector.left_out["point events, which have no length"] += len(events) - len(own)
        others = sum(state.cells["subject"] not in subjects for state in own)
        collector.left_out["states of other subjects"] += others
        if others == len(own) or not (files := playlist(source, events, choices.camera or 1, collector)):
            continue
        for state in own:
            words = _words(state, modifier) if state.cells["subject"] in subjects else ()
            try:
                for path, start, stop in pieces(state, files):
                    if video := (collector.require if words else collector.find)(state.where, [path]):
                        collector.add(source, video, [Mark(state.where, start, stop, words)])
            except ValueError as error:
                collector.problems.append(f"{state.where}: {error}")
    return collector.annotations(settings, "--observation or --annotations")


def _observations(paths: Sequence[Path], choices: Choices, collector: Collector) -> dict[str, list[Event]]:
    events = [(path, event) for path in paths for event in _events(path, choices)]
    names = [event.cells["observation id"] for _, event in events]
    wanted = set(chosen("--observation", choices.observation, names) or names)
    observations = collections.defaultdict(list)
    for (path, event), name in zip(events, names, strict=True):
        kind = folded(event.cells["observation type"] or event.cells["media file"])
        if name not in wanted:
            collector.left_out["events of other observations"] += 1
        elif kind in ("live", "live observation", "from pictures"):
            collector.left_out["events that were observed live or on pictures"] += 1
        else:
            observations[f"{path}, observation {name!r}"].append(event)
    return observations


def _events(path: Path, choices: Choices) -> list[Event]:
    def lacking(header: list[str]) -> list[str]:
        return sorted(set(_REQUIRED) - set(map(folded, header)))

    table = find_table(path, lambda header: len(lacking(header)), choices.encoding, choices.sheet)
    if missing := lacking(table.header):
        raise UserError(
            f"{table.name} has no column named {', '.join(missing)}; {table.describe_header()}. "
            "In BORIS, export the aggregated events as a table"
        )
    header = list(map(folded, table.header))
    # The user's own variables come between these columns, and may have the same names.
    last = {name: place for place, name in enumerate(header)}
    places = {name: header.index(name) for name in _OPTIONAL if name in last} | {
        name: place
        for name, place in last.items()
        if name in (*_REQUIRED, "subject") or re.fullmatch(r"modifier #\d+", name)
    }
    blank = dict.fromkeys(_OPTIONAL, "") | {"time offset (s)": "0"}
    return [Event(f"{table.name}, row {row.number}", blank | row.cells) for row in table.rows(places)]


def _is_state(event: Event) -> bool:
    if (kind := folded(event.cells["behavior type"])) not in ("state", "point"):
        raise UserError(f"{event.where}: the behavior type is {kind!r}, where BORIS writes STATE or POINT")
    return kind == "state" and event.cells["start (s)"] != event.cells["stop (s)"]


def _subjects(states: list[Event], choices: Choices) -> set[str]:
    counts = collections.Counter(state.cells["subject"] for state in states)
    if not choices.subject and len(counts) > 1:
        console.say(
            "Taking the states of every subject. To choose, give --subject NAME:"
            + listing((f"{name}: {count:,}" for name, count in counts.items()), limit=10)
        )
    return set(chosen("--subject", choices.subject, counts) or counts)


def _modifiers(state: Event) -> dict[int, str]:
    """By the number of their set."""
    cells = state.cells
    values = dict(enumerate(cells["modifiers"].split("|"), 1))
    values |= {int(name.partition("#")[2]): cell for name, cell in cells.items() if "#" in name}
    return {number: value for number, value in values.items() if folded(value) not in ("", "none")}


def _modifier(states: list[Event], choices: Choices) -> int:
    """The set of modifiers that holds the nouns, or 0."""
    states = [state for state in states if not is_background((state.cells["behavior"],))]
    used: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for number, value in (pair for state in states for pair in _modifiers(state).items()):
        used[number][value] += 1
    if choices.modifier is not None and choices.modifier in (0, *used):
        return choices.modifier
    if choices.modifier is None and [values.total() for values in used.values()] in ([], [len(states)]):
        return next(iter(used), 0)
    lines = [
        f"{number}: on {values.total():,} of {len(states):,} states, such as {examples(values)}"
        for number, values in sorted(used.items())
    ]
    raise UserError(
        f"choose the modifier that is the noun with --modifier NUMBER. A state without it has the noun "
        f"{_NO_MODIFIER}:{listing(['0: no nouns, so that the behavior is the whole label', *lines])}"
    )


def _words(state: Event, modifier: int) -> tuple[str, ...]:
    if not (behavior := state.cells["behavior"]):
        raise UserError(f"{state.where}: the behavior is empty")
    if not modifier or is_background((behavior,)):
        return (behavior,)
    return behavior, _modifiers(state).get(modifier, _NO_MODIFIER)
