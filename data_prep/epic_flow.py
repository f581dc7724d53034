"""Gives the flow of EPIC-KITCHENS-55's videos the span that the official flow has."""

import dataclasses
from pathlib import Path

from egoaco_jax import console
from egoaco_jax.data.index import latest_manifest
from egoaco_jax.video.frames import OFFICIAL_FLOW, FrameSettings

from .segments import Annotations

# The publishers' "3-frame gap" counts the frames that their stride of 2 leaves: field j compares ticks
# 2j − 4 and 2j + 2. tests/data_prep/test_epic_flow.py measures that.
_STRIDE, _GAP, _LEAD = 2, 6, 4


def with_official_span(annotations: Annotations, out: Path, overwrite: bool) -> Annotations:
    """For a dataset with flow. In any other the span decides nothing, and would change the fingerprint."""
    own = annotations.settings
    if own.flow_method == OFFICIAL_FLOW:  # None is computed, unless by a model for new videos.
        is_concerned = own.flow_stride == _STRIDE
    else:
        is_concerned = any(media.settings.flow_stride == _STRIDE for media in annotations.media.values())
    if not is_concerned:
        return annotations
    if not overwrite and _has_shorter_flow(out, own.flow_method):
        console.say(
            f"warning: {out} keeps its gap of 3 frames for computed flow, so that its runs can go on. For "
            f"the official gap of {_GAP}, choose another --out or add --overwrite, and train a new run."
        )
        return annotations
    return dataclasses.replace(
        annotations,
        settings=_widened(own),
        media={name: m._replace(settings=_widened(m.settings)) for name, m in annotations.media.items()},
        # The settings of a dataset with both kinds of video are those of the newer kind, and do not tell.
        official=annotations.official | {"flow_gap": _GAP},
    )


def _widened(settings: FrameSettings) -> FrameSettings:
    is_older_kind = settings.flow_stride == _STRIDE
    return dataclasses.replace(settings, flow_gap=_GAP, flow_lead=_LEAD) if is_older_kind else settings


def _has_shorter_flow(folder: Path, method: str) -> bool:
    if not (manifest := latest_manifest(folder)) or not manifest["has_flow"]:
        return False
    return manifest["settings"]["flow_method"] == method and "flow_gap" not in manifest["official"]
