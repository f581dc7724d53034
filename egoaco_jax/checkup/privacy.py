"""Makes an error's words fit for a public bug report."""

import contextlib
import os
import pwd
import re
import socket

_SECRET_NAME = re.compile("TOKEN|SECRET|PASSW|KEY|CREDENTIAL|AUTH", re.IGNORECASE)
_SHORTEST_SECRET = 6  # a shorter value is a switch, such as TOKENIZERS_PARALLELISM=false
_PLACES = {
    "<url>": r"\b\w+://\S+",
    # One in quotes may have spaces.
    "<path>": r"(?<=['\"])[/~][^'\"]+|(?<![\w.])[/~][^\s'\",;]+",
    "<address>": r"\b\d{1,3}(\.\d{1,3}){3}\b|\[[\da-f]*:[\da-f:]+[^\]]*\]|\b[a-z][\w.-]*(?<!\.py):\d{4,5}\b",
}


def impersonal(text: str) -> str:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "<secret>")
    if len(home := os.environ.get("HOME", "").rstrip("/")) > 1:
        text = text.replace(home, "/home")  # It may have spaces.
    for label, pattern in _PLACES.items():
        text = re.sub(pattern, label, text)
    for name in _own_names():
        text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", "<name>", text, flags=re.IGNORECASE)
    return text


def _own_names() -> list[str]:
    host = socket.gethostname()
    names = [host, host.partition(".")[0], os.environ.get("USER", ""), os.environ.get("LOGNAME", "")]
    with contextlib.suppress(KeyError):  # A container's user may have no name.
        names.append(pwd.getpwuid(os.getuid()).pw_name)
    return [name for name in names if name]
