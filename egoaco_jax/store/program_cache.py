"""Keeps the latest quantised programs, each of which takes seconds to make. Losing one costs only that."""

import contextlib
import zlib
from collections.abc import Callable

from etils import epath

from egoaco_jax.files import cache_folder, write_atomically

_PROGRAMS_KEPT = 16
_CHECKSUM_BYTES = 4  # at the end of a file


def cached_program(name: str, make: Callable[[], bytes]) -> bytes:
    file = cache_folder() / "int8" / f"{name}.program"
    with contextlib.suppress(OSError):
        content = file.read_bytes()
        program = content[:-_CHECKSUM_BYTES]
        if program and content.endswith(_checksum(program)):
            file.touch()
            return program
    program = make()
    with contextlib.suppress(OSError):
        write_atomically(epath.Path(file), program + _checksum(program))
        by_age = sorted(file.parent.glob("*.program"), key=lambda each: each.stat().st_mtime)
        for old in by_age[:-_PROGRAMS_KEPT]:
            old.unlink()
    return program


def _checksum(program: bytes) -> bytes:
    return zlib.crc32(program).to_bytes(_CHECKSUM_BYTES)
