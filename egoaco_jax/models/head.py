"""What every model family has in common. A family is a head, registered by name."""

from collections.abc import Callable
from typing import ClassVar, TypeVar

import flax.linen as nn

from egoaco_jax.models.settings import Classes, HeadSettings
from egoaco_jax.plugins import Registry


class Head(nn.Module):
    """`__call__(features, dropout_keys)` takes [B, T, H, W, K] by branch, and returns a `Prediction`.

    `dropout_keys` [B] is given in training alone. A head with settings of its own declares `settings`
    again, with a subclass of `HeadSettings` as its default.
    """

    classes: Classes
    settings: HeadSettings = HeadSettings()
    dictionary_size: int = 1000
    pairs: tuple[tuple[int, int], ...] = ()  # each action's verb and noun, where the caller knows them

    gate: ClassVar[type[nn.Module] | None] = None  # mixes frames between the backbone's blocks
    poolings: ClassVar[tuple[str, ...]] = ("cap", "attentional")

    @classmethod
    def branches(cls, settings: HeadSettings) -> dict[str, tuple[str, ...]]:
        """For each stream that it reads, "rgb" or "flow", the names under which it wants its features."""
        return {"rgb": ("action",)}


Family = TypeVar("Family", bound=type[Head])
FAMILIES: Registry[type[Head]] = Registry("model family", __package__)


def register_family(name: str) -> Callable[[Family], Family]:
    def register(head: Family) -> Family:
        FAMILIES.register(name, head)
        return head

    return register
