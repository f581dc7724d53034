"""How much of the machine a job may use. Under a scheduler or in a container, that is less than it has."""

import math
import os

import proclimits


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, math.ceil(proclimits.get_cpu_limit() or allowed))


def spare_bytes() -> int:
    """What a pool of workers may take: a quarter of the job's memory limit, or of the machine's memory.

    What is free now would mislead, because a dataset's cached pages count as used.
    """
    budget = proclimits.get_memory_budget()
    return (budget.limit if budget else proclimits.get_machine_memory_bytes() or 0) // 4


def fitting_workers(bytes_each: int) -> int:
    """One for each core, if the memory allows."""
    return max(1, min(usable_cores(), spare_bytes() // bytes_each))
