"""A model's timeline and attention for one video, in the form that the page reads."""

import base64
import json
import math
from typing import Any, NamedTuple

import numpy as np

from egoaco_jax.inference.model import Model
from egoaco_jax.timelines.segments import Alternative, Segment
from egoaco_jax.video.probe import VideoInfo
from egoaco_jax.vocabulary import Label

_SECONDS_BETWEEN_MAPS = 0.12


class Draft(NamedTuple):
    segments: list[dict[str, Any]]
    attention: str | None  # a script that hands the maps to the page


def draft_of(model: Model, info: VideoInfo) -> Draft:
    maps: dict[float, np.ndarray] = {}

    def keep(seconds: float, attention: np.ndarray) -> None:
        if seconds >= next(reversed(maps), -math.inf) + _SECONDS_BETWEEN_MAPS:
            maps[seconds] = np.rint(255 * attention / (attention.max() or 1)).astype(np.uint8)

    is_single = bool(model.vocabulary.labels)
    segments = [_record(each, is_single) for each in model.timeline(info.path, on_attention=keep)]
    return Draft(segments, _script(maps, model, info) if maps else None)


def _record(segment: Segment, is_single: bool) -> dict[str, Any]:
    """The first guess is the draft's label."""

    def label(guess: Alternative) -> Label:
        return (guess.action,) if is_single else (guess.verb or "", guess.noun or "")

    own = Alternative(segment.verb, segment.noun, segment.action, segment.confidence)
    guesses = [(label(each), round(each.probability, 3)) for each in (own, *segment.alternatives)]
    # An imported model may not know the verb and noun of its other actions.
    named = [guess for guess in guesses if all(guess[0])]
    return {"start": round(segment.start, 3), "stop": round(segment.stop, 3), "guesses": named}


def _script(maps: dict[float, np.ndarray], model: Model, info: VideoInfo) -> str:
    settings = model.description.frames
    size = info.clip_size(info.timing(settings.fps).ticks, settings)
    levels = np.stack(list(maps.values()))
    fields = {
        "times": [round(1000 * seconds) for seconds in maps],
        "box": np.divide(model.description.views.test_crops[0].box(*size), size * 2).tolist(),
        "shape": levels.shape[1:],
        "levels": base64.b64encode(levels.tobytes()).decode(),
    }
    return f"document.currentScript.maps = {json.dumps(fields)};\n"
