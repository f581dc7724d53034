"""Watches a run for requests to stop, and for progress that has ceased."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from egoaco_jax.failures import abort


class Stopped(SystemExit):
    """The run saved a checkpoint and left off, at a signal's request. Its status is the shell's for that."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(128 + signal_number)


@contextlib.contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Collects SIGTERM and Ctrl-C, for the loop to act on between steps. A second Ctrl-C interrupts."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    handled = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in handled}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextlib.contextmanager
def watchdog(minutes: float) -> Iterator[Callable[[], None]]:
    """Ends the process unless the yielded function is called regularly.

    A collective whose peer has vanished, or a read from a dead mount, blocks where no exception can reach.
    """
    beat, finished = threading.Event(), threading.Event()
    beat.set()  # the first step also has to compile

    def watch() -> None:
        while not finished.wait(60 * minutes):
            if not beat.is_set():
                abort(
                    f"no progress for {minutes:g} minutes (--config.run.stall_minutes): a host, a data "
                    "worker or the storage has stopped answering. Start the job again to resume it"
                )
            beat.clear()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield beat.set
    finally:
        finished.set()
