"""The zips that the EPIC-KITCHENS action recognition and action detection challenges take."""

import io
import json
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.challenges import CHALLENGES, DETECTION, Challenge, check_complete, declarations
from egoaco_jax.evaluation.detections import detections
from egoaco_jax.evaluation.ranking import best_classes, best_pairs
from egoaco_jax.evaluation.scores import Scores, zip_members
from egoaco_jax.evaluation.timeline_scores import TimelineScores, holds_timelines
from egoaco_jax.files import absolute, check_writable, located, write_keeping_earlier
from egoaco_jax.vocabulary import UNKNOWN

ACTIONS_PER_CLIP = 100


def _challenge(members: Mapping[str, Scores]) -> Challenge:
    datasets = sorted({scores.dataset for scores in members.values()})
    if len(datasets) != 1 or datasets[0] not in CHALLENGES:
        raise UserError(
            f"A submission takes scores of epic55 or of epic100, not of {' and '.join(datasets)}."
        )
    challenge = CHALLENGES[datasets[0]]
    if sorted(scores.split for scores in members.values()) != sorted(challenge.files):
        given = ", ".join(f"{path} is of {scores.split}" for path, scores in members.items())
        raise UserError(
            f"An {datasets[0]} submission takes one score file for {' and one for '.join(challenge.files)}, "
            f"but {given}. Run `egoaco evaluate --split` for each; average models with `egoaco ensemble`."
        )
    return challenge


def _check(path: str, scores: Scores, challenge: Challenge, partial: bool) -> None:
    if len(set(scores.ids)) != len(scores.ids):
        raise UserError(f"{path} scores some clips twice. Evaluate again.")
    check_complete(path, scores, len(scores.ids), challenge, partial)
    if not all(np.isfinite(logits).all() for logits in scores.logits.values()):
        raise UserError(f"{path} has scores that are not finite: the model's training diverged.")


def _actions(scores: Scores, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Each clip's best pairs [clips, 100, 2] and their scores."""
    if source == "product":
        return best_pairs(scores.logits["verb"], scores.logits["noun"], ACTIONS_PER_CLIP)
    best = best_classes(scores.logits["action"], ACTIONS_PER_CLIP)
    return np.array(scores.vocabulary.pairs)[best], np.take_along_axis(scores.logits["action"], best, axis=1)


def _action_source(members: Mapping[str, Scores], asked: str | None) -> str:
    """The action head where it can name a hundred pairs, else the verb × noun product."""
    if asked not in (None, "head", "product"):
        raise UserError(f"--actions is {asked!r}: choose head or product.")
    named = min(sum(verb != UNKNOWN for verb, _ in scores.vocabulary.pairs) for scores in members.values())
    if asked == "head" and named < ACTIONS_PER_CLIP:
        raise UserError(
            f"The action head names {named} pairs, not {ACTIONS_PER_CLIP}. Use --actions product."
        )
    return asked or ("head" if named >= ACTIONS_PER_CLIP else "product")


def _results(scores: Scores, source: str) -> dict[str, Any]:
    pairs, pair_scores = _actions(scores, source)
    return {
        clip_id: {
            "verb": dict(enumerate(scores.logits["verb"][i].tolist())),
            "noun": dict(enumerate(scores.logits["noun"][i].tolist())),
            "action": {
                f"{verb},{noun}": score
                for (verb, noun), score in zip(pairs[i].tolist(), pair_scores[i].tolist(), strict=True)
            },
        }
        for i, clip_id in enumerate(scores.ids)
    }


class Submission(NamedTuple):
    file: epath.Path
    clips: Mapping[str, int]  # by split
    actions: str  # "head" or "product", or "timeline" for detections
    levels: Mapping[str, int]
    detections: int = 0

    def __str__(self) -> str:
        lines = [
            f"{split}: {self.detections:,} detections." + " The server takes only test." * (split != "test")
            if self.detections
            else f"{split}: {clips:,} clips, with actions ranked by the {self.actions}."
            for split, clips in self.clips.items()
        ]
        declared = ", ".join(f"{key}={level}" for key, level in self.levels.items())
        return "\n".join(lines + [f"Declared {declared}."] * bool(declared))


def submit(
    files: Sequence[epath.PathLike],
    out: epath.PathLike,
    actions: str | None = None,
    partial: bool = False,
    **levels: int | None,
) -> Submission:
    """Checks score files, one for each test split, against their challenge's rules, and writes its zip.

    One file of timelines, from `evaluate(..., timeline=True)`, gives a detection submission.
    `actions` is "head" or "product". `levels` are EPIC-KITCHENS-100's `sls_pt`, `sls_tl` and `sls_td`.
    """
    destination, ours = absolute(out), [set(each.files.values()) for each in CHALLENGES.values()]
    ours += [{name} for name in DETECTION.files.values()]
    if destination.exists() and zip_members(destination) not in ours:
        raise UserError(f"{out} exists and is not a submission. Choose another name with --out.")
    check_writable(destination.parent)
    if any(holds_timelines(located(file)) for file in files):
        if len(files) > 1 or actions:
            raise UserError("A detection submission takes one file of timelines, and no other nor --actions.")
        return _submit_timelines(str(files[0]), destination, partial, levels)
    members = {str(file): Scores.load(file) for file in files}
    challenge = _challenge(members)
    declared = declarations(challenge, next(iter(members.values())).supervision, levels)
    source = _action_source(members, actions)
    for path, scores in members.items():
        _check(path, scores, challenge, partial)
    _write(
        destination, challenge, declared, ((each.split, _results(each, source)) for each in members.values())
    )
    return Submission(destination, {each.split: len(each.ids) for each in members.values()}, source, declared)


def _submit_timelines(
    path: str, destination: epath.Path, partial: bool, levels: Mapping[str, int | None]
) -> Submission:
    scores = TimelineScores.load(path)
    results = detections(path, scores, partial)
    declared = declarations(DETECTION, scores.supervision, levels)
    _write(destination, DETECTION, declared, [(scores.split, results)])
    count = sum(map(len, results.values()))
    return Submission(destination, {scores.split: scores.clips}, "timeline", declared, count)


def _write(
    destination: epath.Path,
    challenge: Challenge,
    declared: Mapping[str, int],
    results_by_split: Iterable[tuple[str, Mapping[str, Any]]],
) -> None:
    header, content = {"version": challenge.version, "challenge": challenge.name, **declared}, io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for split, results in results_by_split:
            text = json.dumps({**header, "results": results}, separators=(",", ":"))
            undated = zipfile.ZipInfo(challenge.files[split])  # the same scores give the same bytes
            undated.external_attr = 0o644 << 16
            archive.writestr(undated, text, zipfile.ZIP_DEFLATED, compresslevel=1)
    write_keeping_earlier(destination, content.getvalue())
