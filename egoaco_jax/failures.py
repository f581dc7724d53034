"""Explains the runtime's failures, and ends a process that other hosts would wait for."""

import contextlib
import errno
import os
import sys
import traceback
from collections.abc import Iterator
from typing import NoReturn

import jax

from egoaco_jax.errors import UserError


@contextlib.contextmanager
def named_failures(is_training: bool = False) -> Iterator[None]:
    """Explains the runtime's failures, and keeps a failed process from waiting for the other hosts."""
    try:
        try:
            yield
        except (jax.errors.JaxRuntimeError, ValueError, MemoryError, OSError) as error:
            raise _explained(error, is_training) from None
    except Exception as error:
        if not jax.distributed.is_initialized():
            raise
        abort(str(error) if isinstance(error, UserError | OSError) else traceback.format_exc())


def _explained(error: Exception, is_training: bool) -> Exception:
    text = str(error).partition("\n")[0]
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return UserError(f"the disk is full ({text}). What was saved is whole: make room, and run it again")
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in text or "out of memory" in text.lower():
        if not is_training:
            return UserError(f"out of memory ({text}). Close other programs, or use a device with more")
        return UserError(
            f"out of memory ({text}). Double --config.run.micro_batches, or set --config.run.remat=true: "
            "neither changes the result. `egoaco plan` shows what each stage needs"
        )
    if jax.distributed.is_initialized() and "invalid device ordinal" in str(error):
        return UserError(
            f"a task cannot reach the other GPUs of its node ({text}). "
            "Add --gpu-bind=none to srun, or start one task a node"
        )
    if jax.distributed.is_initialized() and any(name in text.lower() for name in ("gloo", "nccl")):
        return UserError(
            f"lost another host ({text}). Start the job again: it resumes from its last checkpoint"
        )
    return error


def abort(message: str) -> NoReturn:
    """Ends the process from any thread, without the exit handlers that would wait for other hosts."""
    print(f"error: {message}", file=sys.stderr, flush=True)
    os._exit(1)
