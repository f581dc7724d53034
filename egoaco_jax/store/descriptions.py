"""Reads a stored description, and checks that weights belong to it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from safetensors import SafetensorError

from egoaco_jax.config_checks import check_config
from egoaco_jax.description import Description
from egoaco_jax.errors import NewerFormat, UserError
from egoaco_jax.plugins import NotRegistered
from egoaco_jax.weights import Weights

RUN_FILE = "run.json"


class Damaged(UserError):
    """A stored file that is missing, malformed or out of place. The message lacks a remedy."""


@contextlib.contextmanager
def naming_damage(file: object) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file's content is that file's fault."""
    try:
        yield
    except (NewerFormat, NotRegistered, Damaged):
        raise
    except FileNotFoundError:
        raise Damaged(f"{file} is missing") from None
    except (UserError, LookupError, TypeError, ValueError, AttributeError, SafetensorError) as error:
        cause = f"it lacks {error}" if type(error) is KeyError else str(error).partition("\n")[0]
        raise Damaged(f"{file} is damaged ({cause[:200]})") from None


def checked_description(stored: Mapping[str, Any]) -> Description:
    description = Description.from_json(stored)
    check_config(description.config)
    return description


def check_shapes(weights: Weights, description: Description, complaint: str) -> None:
    expected = {name: like.shape for name, like in description.abstract_weights().items()}
    found = {name: value.shape for name, value in weights.items()}
    for name in sorted(expected.keys() | found.keys()):
        if found.get(name) != expected.get(name):
            raise Damaged(f"{complaint}: {name} has shape {found.get(name)}, not {expected.get(name)}")
