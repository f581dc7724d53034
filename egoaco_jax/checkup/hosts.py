"""Gathers what all of a job's processes have found."""

import dataclasses
import json

import jax
import numpy as np
from jax.experimental import multihost_utils

from egoaco_jax.checkup.findings import Finding


def with_other_hosts(own: list[Finding]) -> list[Finding]:
    """Every process must call it, and all get the same."""
    text = json.dumps([vars(each) | {"process": jax.process_index()} for each in own]).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    rows = multihost_utils.process_allgather(np.frombuffer(text.ljust(longest), np.uint8))
    return merged(*([Finding(**each) for each in json.loads(row.tobytes())] for row in rows))


def merged(first: list[Finding], *others: list[Finding]) -> list[Finding]:
    """The first process's findings, then those of the others that tell something new."""
    news = []
    for findings in others:
        for ours, theirs in zip(first, findings, strict=True):
            if theirs.status not in ("ok", ours.status):
                news.append(theirs)
            elif theirs.part == "versions" and theirs.figures != ours.figures:
                remedy = "Install the same versions on every host."
                news.append(dataclasses.replace(theirs, status="warning", remedy=remedy))
    return first + news
