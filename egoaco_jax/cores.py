"""How much of the machine a job may use."""

import os


def usable_cores() -> int:
    """Under a scheduler, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
