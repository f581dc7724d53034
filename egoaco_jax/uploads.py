"""Writing to a bucket in the background, for work that must not wait for it."""

import threading
from collections.abc import Callable

Job = Callable[[], object]


class Uploads:
    """Runs jobs in their order, in a thread. A job takes the place of a waiting one with the same name."""

    def __init__(self, before_each: Job = lambda: None) -> None:
        self._before_each = before_each
        self._waiting: dict[object, Job] = {}
        self._error: Exception | None = None
        self._lock = threading.Lock()
        self._idle = threading.Event()
        self._idle.set()

    def submit(self, name: object, job: Job) -> None:
        with self._lock:
            self._waiting[name] = job
            if self._idle.is_set():
                self._idle.clear()
                threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while job := self._next():
            try:
                self._before_each()
                job()
            except Exception as error:
                self._error = error

    def _next(self) -> Job | None:
        with self._lock:
            if self._waiting:
                return self._waiting.pop(next(iter(self._waiting)))
            self._idle.set()
            return None

    def check(self) -> None:
        """Raises, once, what a job has raised."""
        if error := self._error:
            self._error = None
            raise error

    def wait(self, seconds: float | None = None) -> bool:
        """Returns whether all jobs have ended."""
        is_idle = self._idle.wait(seconds)
        self.check()
        return is_idle
