"""How backbones and model families become known by name, from this package or from anyone's file."""

import functools
import importlib
import os
import pkgutil
import runpy
from collections.abc import Iterator, Mapping
from typing import TypeVar

from egoaco_jax.errors import UserError
from egoaco_jax.files import on_disk

ENTRY_POINTS = "egoaco_jax.plugins"
Entry = TypeVar("Entry")


def load_plugin(source: str | os.PathLike[str]) -> None:
    """Runs a Python file, or imports a module, for what it registers."""
    if on_disk(source, "--plugin").is_file():
        runpy.run_path(str(source))
        return
    try:
        importlib.import_module(str(source))
    except (ImportError, TypeError, ValueError) as error:
        raise UserError(f"--plugin {source} is neither a file nor a module that imports ({error})") from None


@functools.cache
def load_installed_plugins() -> None:
    from importlib.metadata import entry_points  # slow to import, and most commands do without

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:  # someone else's code
            raise UserError(f"the plug-in {entry.value} fails ({error!r}): mend or uninstall it") from error


class NotRegistered(UserError, KeyError):
    """Also a KeyError, which `in` and `get` rely on."""

    __str__ = UserError.__str__


class Registry(Mapping[str, Entry]):
    """Every file of `package` registers its own. Installed plug-ins are asked for any other name."""

    def __init__(self, kind: str, package: str) -> None:
        self._kind, self._package = kind, package
        self._entries: dict[str, Entry] = {}
        self._shipped: frozenset[str] = frozenset()

    def load_shipped(self) -> None:
        for module in pkgutil.iter_modules(importlib.import_module(self._package).__path__):
            importlib.import_module(f"{self._package}.{module.name}")
        self._shipped = frozenset(self._entries)

    def register(self, name: str, entry: Entry) -> None:
        """A file may run twice, so its own name is free again. Stored models rely on the shipped ones."""
        if name in self._shipped or not name.isidentifier():
            raise UserError(f"{name!r} cannot name a new {self._kind}: choose another, as for a variable")
        self._entries[name] = entry

    def __getitem__(self, name: str) -> Entry:
        if name not in self._entries:
            load_installed_plugins()
        if name not in self._entries:
            raise NotRegistered(
                f"there is no {self._kind} {name!r} here: choose from {', '.join(self)}. If it is someone's "
                "own, install its plug-in, or name the file that registers it with --plugin FILE"
            )
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._entries))

    def __len__(self) -> int:
        return len(self._entries)
