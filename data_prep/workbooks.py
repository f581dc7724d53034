"""Reads workbooks, in a process of their own.

A few bytes of one can stand for gigabytes of cells, which calamine allocates before it can be asked.
"""

import json
import subprocess
import sys
from pathlib import Path

from egoaco_jax.errors import UserError

MAX_MEMORY_MEGABYTES = 1024
MAX_CPU_SECONDS = 60
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls


def is_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


def read_sheets(path: Path, sheet: str | None) -> dict[str, list[list[str]]]:
    """The cells of the named sheet, or else of all visible ones, as the text that a CSV would have."""
    script = Path(__file__).with_name("workbook_process.py")
    request = {
        "path": str(path),
        "sheet": sheet,
        "bytes": MAX_MEMORY_MEGABYTES << 20,
        "seconds": MAX_CPU_SECONDS,
    }
    done = subprocess.run(
        [sys.executable, "-P", script, json.dumps(request)], capture_output=True, check=False
    )
    if done.returncode:
        raise UserError(
            f"{path} is damaged, or needs more than the {MAX_MEMORY_MEGABYTES} MB and {MAX_CPU_SECONDS} s "
            "allowed for a workbook. Delete any cells far from the table, or save its sheet as CSV"
        )
    if isinstance(answer := json.loads(done.stdout), str):
        raise UserError(f"{path} {answer}")
    return answer
