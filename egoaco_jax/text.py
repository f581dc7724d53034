"""Users' text: one spelling for it, and a guard against spreadsheets that would evaluate it."""

import re
import unicodedata

_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ufeff\u200b]")
# Apostrophes in front count too, so that a name that really starts with '= survives the round trip.
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r\n]")


def protect(text: str) -> str:
    """Prefixes an apostrophe where a spreadsheet would take the text for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unprotect(cell: str) -> str:
    """The inverse of `protect`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents, single spaces, none at the ends."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())
