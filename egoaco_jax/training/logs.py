"""A run's curves: `metrics.jsonl` and TensorBoard events."""

import functools
import json
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

from etils import epath
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from egoaco_jax.console import say
from egoaco_jax.files import move_aside, read_or_empty, write_atomically
from egoaco_jax.uploads import Uploads

_SECONDS_BETWEEN_WRITES, _SECONDS_BETWEEN_UPLOADS = 10, 60


class Logs:
    """Forgets what was logged after `first_step`, because a resumed run takes those steps again."""

    def __init__(self, run: epath.Path, first_step: int, uploads: Uploads | None = None) -> None:
        """A run in a bucket has `uploads`."""
        self._run, self._file, self._uploads = run, run / "metrics.jsonl", uploads
        self._lines: dict[tuple[int, str], str] = {}  # by step and split, so that a repeat replaces its line
        try:
            for line in read_or_empty(self._file).decode().splitlines():
                if (record := json.loads(line))["step"] <= first_step:
                    self._lines[record["step"], record["split"]] = line
        except (ValueError, KeyError, TypeError):
            aside = move_aside(self._file, run / "damaged-metrics.jsonl")
            say(f"{self._file} is damaged, and is kept as {aside}.")
        self._events = Path(tempfile.mkdtemp(prefix="egoaco-") if uploads else run / "tensorboard")
        self._events.mkdir(exist_ok=True)
        # SummaryWriter would write from a thread, where a full disk goes unreported.
        self._board = EventsWriter(str(self._events / "events"))
        self._add_event(first_step + 1, session_log=SessionLog(status=SessionLog.START))
        self._written_at = time.monotonic()

    def write(self, step: int, stage: str, split: str, values: dict[str, Any]) -> None:
        self._lines[step, split] = json.dumps({"step": step, "stage": stage, "split": split} | values)
        for name, value in values.items():
            self._add_event(step, summary=scalar(f"{split}/{name}", value))
        interval = _SECONDS_BETWEEN_UPLOADS if self._uploads else _SECONDS_BETWEEN_WRITES
        if time.monotonic() - self._written_at > interval:
            self.flush()

    def _add_event(self, step: int, **content: Any) -> None:
        self._board.write_event(Event(wall_time=time.time(), step=step, **content))

    def flush(self) -> None:
        # Whole, because buckets cannot append and a kill must not leave half a line.
        files = {self._file: "".join(f"{line}\n" for line in self._lines.values()).encode()}
        self._board.flush()
        if self._uploads:
            files |= {self._run / "tensorboard" / f.name: f.read_bytes() for f in self._events.iterdir()}
        for file, content in files.items():
            write = functools.partial(write_atomically, file, content)
            self._uploads.submit(file, write) if self._uploads else write()
        self._written_at = time.monotonic()

    def close(self) -> None:
        self.flush()
        self._board.close()
        if self._uploads:
            shutil.rmtree(self._events)
