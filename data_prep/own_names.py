"""The names of classes and splits in a user's table."""

import collections
import contextlib
import difflib
import functools
import re
from collections.abc import Iterable

from egoaco_jax.text import narrow, tidy

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_CONFIDENCE = re.compile(r"[01][.,]\d+")
_DRAFT = "looks like a confidence from a pasted timeline. Give that draft as a second file to --annotations"
_DITTO = re.compile(r"""[-"'“”„″〃,;|]*["“”„″〃,;|][-"'“”„″〃,;|]*|''|ditto""", re.I)
_FORMULA_ERROR = re.compile(r"#(N/A|(NAME\?)|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC)!)")


class ClassNames:
    """One name for each class of a column. Where its spellings differ in case, it is in lower case."""

    def __init__(self, cells: Iterable[str]) -> None:
        variants = collections.defaultdict(set)
        for name in filter(None, map(tidy, set(cells))):
            variants[class_key(name)].add(name)
        self._names = {key: _plainest(names) for key, names in variants.items()}
        self._has_words = any(letter.isalpha() for name in variants for letter in name)
        self.of = functools.cache(self._of)

    def _of(self, cell: str) -> str | None:
        """None for an empty cell. Raises ValueError for what nobody would call a class."""
        name = tidy(cell)
        if _DITTO.fullmatch(name[:100]):
            raise ValueError(f"{name!r} looks like a ditto mark: write the name out")
        if _FORMULA_ERROR.fullmatch(name):
            raise ValueError(f"{name} is a spreadsheet's error, not a name: mend its formula")
        if self._has_words and re.fullmatch(r"0[.,]\d{3,}", name):
            raise ValueError(f"{name!r} {_DRAFT}")
        if meant := _garbled(cell):
            raise ValueError(
                f"{name!r} looks like {meant!r} in the wrong encoding. If the file mixes encodings, "
                "retype such names and save it as UTF-8; otherwise check --encoding"
            )
        return self._names.get(class_key(name))


def class_key(name: str) -> str:
    return narrow(name).casefold().removesuffix(".") or name


def _plainest(spellings: set[str]) -> str:
    if len(spellings) > 1:
        spellings = {narrow(name).removesuffix(".") or name for name in spellings}
    return min(spellings) if len(spellings) == 1 else max(spellings).lower()


def _garbled(name: str) -> str | None:
    """What a name was, if it is UTF-8 that has been read as Western or Cyrillic text."""
    for encoding, letters in (("cp1252", r"[^\x00-\x7f\u0250-\u036f\u0700-\u07ff]"), ("cp1251", "[а-я]")):
        with contextlib.suppress(UnicodeError):
            if re.search(letters, meant := name.encode(encoding).decode()):
                return meant
    return None


@functools.lru_cache(1024)
def split_name(cell: str) -> str:
    """Empty for an empty cell. Raises ValueError for a slip, which would keep rows out of training."""
    name = narrow(tidy(cell)).casefold()
    if _CONFIDENCE.fullmatch(name):
        raise ValueError(f"the split {name!r} {_DRAFT}")
    if name and not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise ValueError(f"{name!r} cannot name a split: use letters and digits, as in train or test")
    if name not in _SPLITS and (meant := _mistyped(name)):
        raise ValueError(f"the split {name!r} looks like a slip for {meant!r}: correct it, or rename it")
    return _SPLITS.get(name, name)


def is_usual_split(cell: str) -> bool:
    name = narrow(tidy(cell)).casefold()
    return name.startswith(("train", "test", "valid")) or name in _SPLITS or bool(_mistyped(name))


def _mistyped(name: str) -> str | None:
    """The split that is a letter or a swap away. `test2`, `testb` and `rest` are names of their own."""
    for usual, split in _SPLITS.items():
        if name[:1] != usual[0] or abs(len(name) - len(usual)) > 1 or any(map(str.isdigit, name)):
            continue
        if name.startswith(usual) and name[-1] not in (usual[-1], "s", "."):
            continue
        if sorted(name) == sorted(usual) or difflib.SequenceMatcher(None, name, usual).ratio() >= 0.75:
            return split
    return None
