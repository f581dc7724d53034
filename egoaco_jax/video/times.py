"""Times as people write them."""

import re

from egoaco_jax.text import narrow

_TIME = re.compile(
    r"(?:(?:(\d{1,4}):)?(\d{1,4}):)?((?:\d{1,9}(?:\.\d*)?|\.\d+)(?:e[-+]?\d\d?)?)(?: ?s)?", re.I | re.A
)
# With a decimal mark of another kind after them, separators of thousands are beyond doubt.
_GROUPED = re.compile(r"\d{1,3}([,.'\s])\d{3}(\1\d{3})*(?!\1)[.,]\d+|\d{1,3}(['\s])\d{3}(\3\d{3})*")
_MISTAKES = {
    r"\d+:\d\d:\d\d[:;]\d+": "a timecode's last part counts frames, so ",
    r".* [AP]M|\d{4}-\d\d-\d\d.*": "a spreadsheet has made a date or a time of day of it, so ",
}


def parse_time(text: str) -> float:
    """Seconds, MM:SS.ff or HH:MM:SS.ff, with a decimal point or comma."""
    text = narrow(text)
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped[1] or grouped[3], "")
    match = _TIME.fullmatch(text.replace(",", "."))
    if match is None:
        cause = next((cause for form, cause in _MISTAKES.items() if re.fullmatch(form, text)), "")
        raise ValueError(f"{text[:100]!r} is not a time: {cause}write seconds from 0 up, or HH:MM:SS.ff")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    if (match[2] and seconds >= 60) or (match[1] and minutes >= 60):
        raise ValueError(f"{text!r} is not a time: minutes and seconds stay below 60")
    return round(3600 * hours + 60 * minutes + seconds, 6)
