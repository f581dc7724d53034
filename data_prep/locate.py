"""Finds videos and official frames under a folder, whatever its layout."""

import collections
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from egoaco_jax.errors import UserError
from egoaco_jax.text import tidy

VIDEO_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"),
    *(".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"),
}


def walk(root: Path, is_leaf: Callable[[str], object] = lambda name: False) -> Iterator[Path]:
    """Files, and leaf folders without their content. Links are followed, and each folder is seen once."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder")
    seen = set()
    for folder, subfolders, files in os.walk(root, followlinks=True):
        seen.add(os.path.realpath(folder))
        leaves = [name for name in subfolders if is_leaf(name)]
        yield from (Path(folder, name) for name in sorted(files + leaves) if not name.startswith("."))
        inner = (name for name in sorted(subfolders) if not is_leaf(name) and not name.startswith("."))
        subfolders[:] = [name for name in inner if os.path.realpath(Path(folder, name)) not in seen]


class VideoFinder:
    """Matches names as people type them: in another case, without the extension or without the folder."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"--videos {root} is not a folder: give the folder that holds the videos")
        self._root = root
        self._names: dict[Path, str] = {}
        self.find = functools.cache(self._find)

    def _find(self, name: str) -> str | None:
        """The video's path from the root. A file gets one name, however it is spelt."""
        name = PurePosixPath(name.replace("\\", "/")).as_posix()
        if len(name) > 1000 or "\0" in name:
            return None
        matches = [name] if (self._root / name).is_file() else self._loose_names.get(_loose(name), [])
        if len(matches) > 1:
            raise ValueError(f"{name!r} could be {' or '.join(matches[:5])}: give its full name")
        if not matches:
            return None
        return self._names.setdefault((self._root / matches[0]).resolve(), matches[0])

    @functools.cached_property
    def _loose_names(self) -> dict[str, list[str]]:
        found = collections.defaultdict(list)
        for path in walk(self._root):
            if path.suffix.lower() in VIDEO_SUFFIXES:
                relative = path.relative_to(self._root)
                forms = (relative.as_posix(), relative.with_suffix("").as_posix(), path.name, path.stem)
                for form in set(map(_loose, forms)):
                    found[form].append(relative.as_posix())
        return found


def _loose(name: str) -> str:
    return tidy(name).casefold()
