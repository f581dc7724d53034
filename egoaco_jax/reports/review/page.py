"""Puts the page's source and the drafts into one file, which browsers open from the disk."""

import base64
import collections
import json
import os
import urllib.parse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from egoaco_jax.reports.review.folder import Entry, ReviewFolder
from egoaco_jax.reports.review.known import Known
from egoaco_jax.vocabulary import Label

_SOURCE = Path(__file__).with_name("web")
_PLACE = "<!-- page.py puts the style, the scripts and the drafts here. -->"


def render_page(
    folder: ReviewFolder, entries: Sequence[Entry], classes: Iterable[Label], known: Known
) -> str:
    common = os.path.commonpath([Path(entry.path).parent for entry in entries])
    uses = collections.Counter(Path(entry.path).name for entry in entries)

    def title(path: Path) -> str:
        return path.name if uses[path.name] == 1 else os.path.relpath(path, common)

    review = {
        "id": folder.id,
        "columns": folder.columns,
        "classes": list(dict.fromkeys(classes)),
        "videos": [_video(folder, entry, title(Path(entry.path)), known) for entry in entries],
    }
    # A page on the disk may not import modules from files, but it may from `data:` addresses.
    modules = {f"#{file.stem}": _address(file) for file in sorted(_SOURCE.glob("*.js"))}
    parts = [
        f"<style>\n{(_SOURCE / 'page.css').read_text('utf-8')}</style>",
        f'<script type="application/json" id="review">{_json(review)}</script>',
        f'<script type="importmap">{_json({"imports": modules})}</script>',
        '<script type="module">import "#main";</script>',
    ]
    return (_SOURCE / "page.html").read_text("utf-8").replace(_PLACE, "\n".join(parts))


def _video(folder: ReviewFolder, entry: Entry, title: str, known: Known) -> dict[str, Any]:
    def link(file: Path) -> str:
        return "./" + urllib.parse.quote(os.fsencode(os.path.relpath(file, folder.path)))

    path, attention = Path(entry.path), folder.attention_of(entry.key)
    return {
        **{name: getattr(entry, name) for name in ("key", "name", "former_names", "model", "segments")},
        **entry.reading,
        "title": title,
        # The first holds if the folder moves with the video, and the second if it moves alone.
        "sources": [link(folder.copy_of(entry.key))] if entry.has_copy else [link(path), path.as_uri()],
        # The model's name keeps a browser from showing maps that it has cached.
        "attention": f"{link(attention)}?{entry.model}" if attention.exists() else None,
        "truth": known.truth(path, entry.footage),
    }


def _address(module: Path) -> str:
    source = module.read_bytes() + f"//# sourceURL={module.name}".encode()
    return f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(source).decode()}"


def _json(value: Any) -> str:
    """No name can end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
