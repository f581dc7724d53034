"""Small files as annotation tools write them, and a way to read them without converting any video."""

import json
from xml.sax.saxutils import escape, quoteattr

from egoaco_jax.data_prep.kinds import KINDS
from egoaco_jax.data_prep.marks import Choices
from egoaco_jax.video.frames import FrameSettings


def touch(folder, *names):
    """Empty files do for a reader that needs no video's length."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def read(kind, paths, videos, **choices):
    """Each segment as (video, start, stop, *label)."""
    paths = paths if isinstance(paths, list) else [paths]
    table = KINDS[kind].read(paths, videos, FrameSettings(), Choices(**choices))
    return [(row.video, row.start, row.stop, *(row.label or ())) for row in table.segments]


def link(url, relative=None, origin=None, kind="video/mp4"):
    fields = {"MEDIA_URL": url, "RELATIVE_MEDIA_URL": relative, "TIME_ORIGIN": origin, "MIME_TYPE": kind}
    return f"<MEDIA_DESCRIPTOR {' '.join(f'{k}={quoteattr(str(v))}' for k, v in fields.items() if v)}/>"


def write_eaf(path, tiers, links=None):
    """An annotation is (start, stop, text) or (parent's id, text). An id is its tier's name and its place.

    A time is in milliseconds, or the name of a slot that has no value.
    """
    slots, body = {}, ""
    for name, annotations in tiers.items():
        body += f"<TIER TIER_ID={quoteattr(name)}>"
        for number, (*times, text) in enumerate(annotations):
            if len(times) == 2:
                slots |= {f"t{time}": f'TIME_VALUE="{time}"' * isinstance(time, int) for time in times}
                tag, fields = "ALIGNABLE", 'TIME_SLOT_REF1="t{}" TIME_SLOT_REF2="t{}"'.format(*times)
            else:
                tag, fields = "REF", f'ANNOTATION_REF="{times[0]}"'
            body += (
                f'<ANNOTATION><{tag}_ANNOTATION ANNOTATION_ID="{name}{number}" {fields}>'
                f"<ANNOTATION_VALUE>{escape(text)}</ANNOTATION_VALUE></{tag}_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="{slot}" {value}/>' for slot, value in slots.items())
    header = "".join([link("file:///C:/Study/a.mp4")] if links is None else links)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        f"<ANNOTATION_DOCUMENT><HEADER>{header}</HEADER><TIME_ORDER>{order}</TIME_ORDER>{body}"
        "</ANNOTATION_DOCUMENT>",
        "utf-8",
    )
    return path


def write_boris(path, events, source="player #1:D:/Study/a.mp4", lengths="60.000", offset="0", name="one"):
    """In the columns of BORIS 8 and 9. An event is (subject, behavior, start, stop, *modifiers)."""
    width = max(len(event) for event in events) - 4
    header = [
        *("Observation id", "Observation type", "Source", "Time offset (s)", "Media duration (s)"),
        *("Subject", "Behavior", *(f"Modifier #{n + 1}" for n in range(width))),
        *("Behavior type", "Start (s)", "Stop (s)", "Media file name"),
    ]
    rows = [
        [
            *(name, "Media file", source, offset, lengths, subject, behavior),
            *(*modifiers, *[""] * (width - len(modifiers))),
            *("POINT" if start == stop else "STATE", f"{start:.3f}", f"{stop:.3f}", "Not found"),
        ]
        for subject, behavior, start, stop, *modifiers in events
    ]
    path.write_text("".join("\t".join(row) + "\r\n" for row in [header, *rows]), "utf-8")
    return path


def region(start, end, name, tag="videoLabels", kind="timelinelabels", key=None):
    value = {"ranges": [{"start": start, "end": end}], kind: [name]}
    return {"id": key or f"{tag}{start}", "type": kind, "from_name": tag, "to_name": "video", "value": value}


def annotation(*results, by=1, **fields):
    return {"result": list(results), "completed_by": by, "was_cancelled": False, **fields}


def task(*annotations, video="/data/upload/1/1a2b3c4d-a.mp4", **fields):
    return {"data": {"video": video}, "annotations": list(annotations), **fields}


def write_json(path, content):
    path.write_text(json.dumps(content))
    return path
