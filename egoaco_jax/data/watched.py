"""What a dataset's index says of the time that was watched, and so of its background."""

from typing import Any, NamedTuple

WATCHED = "watched"  # The index's key, which a dataset without background lacks.


class Placed(NamedTuple):
    """A background row that touches no labelled clip, so that its own splits decide where it goes."""

    footage: str
    first_tick: int
    stop_tick: int
    splits: tuple[str, ...]

    @property
    def ticks(self) -> range:
        return range(self.first_tick, self.stop_tick)


class Account(NamedTuple):
    """What became of the annotated videos' time, in seconds."""

    annotated: float
    stated: float  # Background, by rows that say so.
    assumed: float  # Background, in short gaps.
    longest_assumed: float  # The limit for those.
    unused: float  # In gaps past that limit.
    unused_gaps: int
    unwatched: float  # Outside the rows of videos that state what was watched.

    def __str__(self) -> str:
        limit, gaps = (
            duration(self.longest_assumed),
            f"{self.unused_gaps:,} gap{'s' * (self.unused_gaps > 1)}",
        )
        parts = [
            (self.annotated, "in segments"),
            (self.stated, "of background, as stated"),
            (self.assumed, f"of background, assumed in gaps of up to {limit}"),
            (self.unused, f"left out, in {gaps} of over {limit}"),
            (self.unwatched, "left out, beyond the rows of videos that have background rows"),
        ]
        lines = (f"\n  {duration(seconds):>9} {what}" for seconds, what in parts if seconds)
        return f"Time for timelines:{''.join(lines)}"


class Watched(NamedTuple):
    spans: list[Any]  # Rows like the clips', without labels. A video's are in order, and each has one size.
    placed: list[Placed]
    account: Account

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Watched":
        return cls(stored["spans"], [Placed(*row) for row in stored["placed"]], Account(**stored["account"]))

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"account": self.account._asdict()}


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
