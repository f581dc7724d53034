"""A run's curves: `metrics.jsonl` and TensorBoard events."""

import json
import time
from typing import Any

from etils import epath
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from egoaco_jax.console import say
from egoaco_jax.files import move_aside, write_atomically

_SECONDS_BETWEEN_WRITES = 10


class Logs:
    """Forgets what was logged after `first_step`, because a resumed run takes those steps again."""

    def __init__(self, run: epath.Path, first_step: int) -> None:
        self._file = run / "metrics.jsonl"
        self._lines: dict[tuple[int, str], str] = {}  # by step and split, so that a repeat replaces its line
        try:
            for line in self._file.read_text().splitlines() if self._file.exists() else []:
                if (record := json.loads(line))["step"] <= first_step:
                    self._lines[record["step"], record["split"]] = line
        except (ValueError, KeyError, TypeError):
            aside = move_aside(self._file, run / "damaged-metrics.jsonl")
            say(f"{self._file} is damaged, and is kept as {aside}.")
        (run / "tensorboard").mkdir(exist_ok=True)
        # SummaryWriter would write from a thread, where a full disk goes unreported.
        self._board = EventsWriter(str(run / "tensorboard" / "events"))
        self._add_event(first_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._written_at = time.monotonic()

    def write(self, step: int, stage: str, split: str, values: dict[str, Any]) -> None:
        self._lines[step, split] = json.dumps({"step": step, "stage": stage, "split": split} | values)
        for name, value in values.items():
            self._add_event(step, summary=scalar(f"{split}/{name}", value))
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.flush()

    def _add_event(self, step: int, **content: Any) -> None:
        self._board.write_event(Event(wall_time=time.time(), step=step, **content))

    def flush(self) -> None:
        # Whole, because buckets cannot append and a kill must not leave half a line.
        write_atomically(self._file, "".join(f"{line}\n" for line in self._lines.values()).encode())
        self._board.flush()
        self._written_at = time.monotonic()

    def close(self) -> None:
        self.flush()
        self._board.close()
