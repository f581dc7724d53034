"""Users' text: one spelling for it, and a guard against spreadsheets that would evaluate it."""

import re
import unicodedata

_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ufeff\u200b]")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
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


def narrow(text: str) -> str:
    """ASCII in place of the full-width letters, digits and signs that East Asian keyboards type."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)
