"""Timelines as the entries of EPIC-KITCHENS-100's action detection challenge."""

import math
from typing import Any

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.challenges import DETECTION, check_complete
from egoaco_jax.evaluation.timeline_scores import TimelineScores


def detections(path: str, scores: TimelineScores, partial: bool) -> dict[str, list[dict[str, Any]]]:
    """By video, once the timelines at `path` are known to keep the challenge's rules."""
    if scores.dataset != "epic100" or scores.split not in DETECTION.files:
        raise UserError(
            f"The detection challenge takes timelines of epic100's {' or '.join(DETECTION.files)} split, "
            f"but {path} is of split {scores.split} of {scores.dataset}."
        )
    check_complete(path, scores, scores.clips, DETECTION, partial)
    scored = [segment.confidence for stretch in scores.stretches for segment in stretch.found]
    if not scored or not all(map(math.isfinite, scored)):
        raise UserError(
            f"{path} has no segments, or scores that are not finite: the model's training failed."
        )
    results: dict[str, list[dict[str, Any]]] = {stretch.video: [] for stretch in scores.stretches}
    for stretch in scores.stretches:
        for segment in stretch.found:
            verb, noun, _ = scores.vocabulary.encode(segment.verb or "", segment.noun or "")
            classes = {"verb": verb, "noun": noun, "action": f"{verb},{noun}"}
            entry = {**classes, "score": segment.confidence, "segment": [segment.start, segment.stop]}
            results[stretch.video].append(entry)
    return results
