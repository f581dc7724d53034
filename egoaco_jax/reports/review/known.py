"""What a dataset knows that a review can use: true labels, and the folder that `prepare` was given."""

import collections
import contextlib
import functools
from pathlib import Path

from etils import epath

from egoaco_jax.console import say
from egoaco_jax.data.dataset import Dataset, open_dataset
from egoaco_jax.data.index import PUBLISHERS, official_footage
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.video.identity import identity
from egoaco_jax.video.probe import probe
from egoaco_jax.vocabulary import Label


class Known:
    def __init__(self, description: Description, data: epath.PathLike | None) -> None:
        self._dataset = open_dataset(data) if data else _own_dataset(description)
        self._rows: dict[str, set[tuple[float, float, Label]]] = collections.defaultdict(set)
        self._footage: dict[str, str] = {}
        for clip in self._dataset.clips() if self._dataset else ():
            self._footage[clip.video] = clip.footage
            if clip.label:
                self._rows[clip.footage].add((clip.start, clip.stop, clip.label))
        self.labels = sorted({label for rows in self._rows.values() for *_, label in rows})
        self._is_root = functools.cache(self._holds_the_videos)

    def truth(self, video: Path, footage: str) -> list[tuple[float, float, Label]]:
        if self._dataset and self._dataset.name in PUBLISHERS:
            footage = official_footage(self._dataset.name, video.stem)
        return sorted(self._rows.get(footage, ()))

    def name(self, video: Path) -> str:
        """Its path within the dataset's --videos. Elsewhere only its whole path is sure to be found."""
        root = next(filter(self._is_root, video.parents), None)
        return (video.relative_to(root) if root else video).as_posix()

    def _holds_the_videos(self, folder: Path) -> bool:
        names = [name for name in self._footage if not Path(name).is_absolute()]
        if names and all((folder / name).is_file() for name in names):
            with contextlib.suppress(UserError):
                return identity(probe(folder / names[0])) == self._footage[names[0]]
        return False


def _own_dataset(description: Description) -> Dataset | None:
    if description.config.data.dir:
        try:
            return open_dataset(description.config.data.dir)
        except UserError:
            say(f"There is no dataset at {description.config.data.dir}. For true labels, give --data.")
    return None
