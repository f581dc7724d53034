"""Every setting that touches the whole process. Commands make them; the library never does by itself."""

import contextlib
import ctypes
import functools
import logging
import os
import platform
import sys

import cv2
import jax

from egoaco_jax.cluster import has_accelerator, has_nvidia_driver, is_one_of_several
from egoaco_jax.errors import UserError
from egoaco_jax.files import cache_folder, check_writable

_CACHE_BYTES = 4 << 30
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from malloc.h


@functools.cache
def tune_process() -> None:
    """Makes a script as fast and as quiet as the `egoaco` command. Call it before JAX's first computation."""
    _reuse_freed_memory()
    _use_compilation_cache()
    _hide_late_writes()
    _keep_output_for_results()
    cv2.setNumThreads(1)  # the loader's parallelism is over batches
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs a traceback for what it also raises


def _use_compilation_cache() -> None:
    """Keeps compiled programs between commands, unless the user has set a cache up already."""
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # Only the first process writes the cache, and processes on GPUs tune kernels together. If it alone
    # finds a program there, the others wait for its part of the tuning for ever.
    if has_nvidia_driver() and is_one_of_several():
        return
    with contextlib.suppress(UserError):  # A cluster's nodes may have no home, or a read-only one.
        check_writable(folder := cache_folder() / "compiled")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)  # a limit also makes JAX lock it
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _reuse_freed_memory() -> None:
    """Stops glibc from handing large blocks back to the system as soon as they are freed.

    XLA's CPU kernels allocate them at every call, and faulting them in again takes a third of a step.
    """
    if platform.libc_ver()[0] == "glibc" and not has_accelerator():
        for option, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)


def _keep_output_for_results() -> None:
    """Gloo and NCCL print to standard output as they connect, which would spoil `--json`."""
    usual = sys.__stdout__
    if sys.stdout is usual and usual and is_one_of_several():
        usual.flush()
        sys.stdout = os.fdopen(os.dup(1), "w", 1, usual.encoding, usual.errors)
        os.dup2(2, 1)


def _hide_late_writes() -> None:
    """When a save fails, its other writes report to an event loop that has closed, each with a traceback."""
    uncaught, unraisable = sys.excepthook, sys.unraisablehook

    def is_late(error: BaseException | None) -> bool:
        return isinstance(error, RuntimeError) and str(error) == "Event loop is closed"

    sys.excepthook = lambda kind, error, trace: None if is_late(error) else uncaught(kind, error, trace)
    sys.unraisablehook = lambda report: None if is_late(report.exc_value) else unraisable(report)
