"""Finds videos and official frames under a folder, whatever its layout."""

import collections
import functools
import os
import re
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
    """Matches names as people type them: in another case, without the extension or the folder, or with
    the folders of another machine."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"--videos {root} is not a folder: give the folder that holds the videos")
        self._root = root
        self._names: dict[Path, str] = {}
        self._foreign_names: dict[str, str] = {}
        self.find = functools.cache(self._find)

    def _find(self, name: str) -> str | None:
        """The video's path from the root. A file gets one name, however it is spelt."""
        name = PurePosixPath(name.replace("\\", "/")).as_posix()
        if len(name) > 1000 or "\0" in name:
            return None
        if os.path.isfile(self._root / name):  # noqa: PTH113, as Path's raises for a long name
            matches = [name]
        else:
            matches = self._loose_names.get(_loose(name)) or self._by_ending(name)
        if len(matches) > 1:
            raise ValueError(f"{name!r} could be {' or '.join(matches[:5])}: give its full name")
        if not matches:
            return None
        return self._names.setdefault((self._root / matches[0]).resolve(), matches[0])

    def _by_ending(self, name: str) -> list[str]:
        """The files that share the longest ending with a path from elsewhere."""
        *folders, file = _loose(name).split("/")
        matches = self._loose_names.get(file, [])
        for depth, folder in enumerate(reversed(folders), 2):
            if closer := [
                match for match in matches if _loose(match).split("/")[-depth : 1 - depth] == [folder]
            ]:
                matches = closer
                continue
            # day2/world.mp4 is not day1/world.mp4, even if that is the only one here.
            if _series(folder) in self._folder_series:
                matches = [match for match in matches if match.count("/") < depth - 1 and depth > 2]
            break
        if len(matches) == 1:
            other = self._foreign_names.setdefault(matches[0], name)
            if _loose(other).split("/")[:-1] != folders:
                raise ValueError(f"{other!r} and {name!r} would both be {matches[0]}: give paths in --videos")
        return matches

    @functools.cached_property
    def _folder_series(self) -> set[str]:
        paths = {path for paths in self._loose_names.values() for path in paths}
        return {_series(folder) for path in paths for folder in _loose(path).split("/")[:-1]}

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


def _series(folder: str) -> str:
    return re.sub(r"\d+", "0", folder)
