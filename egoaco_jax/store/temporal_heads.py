"""A run's temporal head. It lies beside the checkpoints, and belongs to the last one's weights."""

import dataclasses
import json

import numpy as np
import safetensors.numpy
from etils import epath

from egoaco_jax.description import Description
from egoaco_jax.errors import NewerFormat
from egoaco_jax.files import write_atomically
from egoaco_jax.models.temporal import TemporalSettings
from egoaco_jax.store.descriptions import naming_damage
from egoaco_jax.weights import Weights, checksum

FORMAT_VERSION = 1
HEAD_FILE = "timeline.safetensors"
_FACTS = "facts"  # JSON, as bytes: safetensors reads its own metadata from local files alone


def write_head(run: epath.Path, description: Description, weights: Weights, head: Weights) -> None:
    """`weights` are the clip model's."""
    assert description.temporal
    facts = {
        "format_version": FORMAT_VERSION,
        "belongs_to": _owner(description, weights),
        "settings": dataclasses.asdict(description.temporal),
        "checksum": checksum(head),
    }
    arrays = head | {_FACTS: np.frombuffer(json.dumps(facts).encode(), np.uint8)}
    write_atomically(run / HEAD_FILE, safetensors.numpy.save(arrays))


def read_head(
    run: epath.Path, description: Description, weights: Weights
) -> tuple[TemporalSettings | None, Weights]:
    """The head that was trained for these weights with these settings, if any. Raises `Damaged`."""
    file = run / HEAD_FILE
    if not file.exists():
        return None, {}
    with naming_damage(file):
        head = safetensors.numpy.load(file.read_bytes())
        facts = json.loads(head.pop(_FACTS).tobytes())
        NewerFormat.check(str(file), facts["format_version"], FORMAT_VERSION)
        if facts["checksum"] != checksum(head):
            raise ValueError("its checksum is wrong")
        if facts["belongs_to"] != _owner(description, weights):
            return None, {}
        return TemporalSettings(**facts["settings"]), head


def _owner(description: Description, weights: Weights) -> dict[str, object]:
    return {"run": description.identity, "weights": checksum(weights), **description.config.timeline}
