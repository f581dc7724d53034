"""A run's curves: `metrics.jsonl` and TensorBoard events."""

import json
import time
from typing import Any

from etils import epath
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from egoaco_jax.files import write_atomically

_SECONDS_BETWEEN_WRITES = 10


class Logs:
    """Forgets what was logged after `first_step`, because a resumed run takes those steps again."""

    def __init__(self, run: epath.Path, first_step: int) -> None:
        self._file = run / "metrics.jsonl"
        lines = self._file.read_text().splitlines() if self._file.exists() else []
        self._lines = [line for line in lines if json.loads(line)["step"] <= first_step]
        (run / "tensorboard").mkdir(exist_ok=True)
        # SummaryWriter would write from a thread, where a full disk goes unreported.
        self._board = EventsWriter(str(run / "tensorboard" / "events"))
        self._add_event(first_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._written_at = time.monotonic()

    def write(self, step: int, stage: str, split: str, values: dict[str, Any]) -> None:
        self._lines.append(json.dumps({"step": step, "stage": stage, "split": split} | values))
        for name, value in values.items():
            self._add_event(step, summary=scalar(f"{split}/{name}", value))
        if time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES:
            self.flush()

    def _add_event(self, step: int, **content: Any) -> None:
        self._board.write_event(Event(wall_time=time.time(), step=step, **content))

    def flush(self) -> None:
        # Whole, because buckets cannot append and a kill must not leave half a line.
        write_atomically(self._file, "".join(f"{line}\n" for line in self._lines).encode())
        self._board.flush()
        self._written_at = time.monotonic()

    def close(self) -> None:
        self.flush()
        self._board.close()
