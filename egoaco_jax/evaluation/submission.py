"""The zips that the EPIC-KITCHENS action recognition challenges take."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.ranking import best_classes, best_pairs
from egoaco_jax.evaluation.scores import Scores, zip_members
from egoaco_jax.files import write_atomically
from egoaco_jax.vocabulary import UNKNOWN

ACTIONS_PER_CLIP = 100


@dataclasses.dataclass(frozen=True)
class Challenge:
    version: str
    files: Mapping[str, str]  # split -> its file in the zip
    verbs: int
    nouns: int
    declarations: tuple[str, ...] = ()


CHALLENGES = {
    "epic55": Challenge("0.1", {"test_s1": "seen.json", "test_s2": "unseen.json"}, 125, 352),
    "epic100": Challenge("0.2", {"test": "test.json"}, 97, 300, ("sls_pt", "sls_tl", "sls_td")),
}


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
    sizes = len(scores.vocabulary.verbs), len(scores.vocabulary.nouns)
    if not scores.official or sizes != (challenge.verbs, challenge.nouns):
        raise UserError(f"{path} is from a model without the official classes. Train on {scores.dataset}.")
    if not all(np.isfinite(logits).all() for logits in scores.logits.values()):
        raise UserError(f"{path} has scores that are not finite: the model's training diverged.")
    expected, found = scores.official["split_sizes"][scores.split], len(set(scores.ids))
    if found != len(scores.ids):
        raise UserError(f"{path} scores some clips twice. Evaluate again.")
    if found != expected and not partial:
        skipped = f" (prepared without {', '.join(scores.skipped_videos)})" if scores.skipped_videos else ""
        raise UserError(
            f"{path} has {found:,} of the {expected:,} clips of {scores.split}{skipped}, and the server "
            "rejects that. Prepare the whole dataset, or pass --partial to try out the format."
        )


def _actions(scores: Scores, source: str) -> tuple[np.ndarray, np.ndarray]:
    """Each clip's best pairs [clips, 100, 2] and their scores."""
    if source == "product":
        return best_pairs(scores.logits["verb"], scores.logits["noun"], ACTIONS_PER_CLIP)
    best = best_classes(scores.logits["action"], ACTIONS_PER_CLIP)
    return np.array(scores.vocabulary.pairs)[best], np.take_along_axis(scores.logits["action"], best, axis=1)


def action_source(members: Mapping[str, Scores], asked: str | None) -> str:
    """The action head where it can name a hundred pairs, else the verb × noun product."""
    named = min(sum(verb != UNKNOWN for verb, _ in scores.vocabulary.pairs) for scores in members.values())
    if asked == "head" and named < ACTIONS_PER_CLIP:
        raise UserError(
            f"The action head names {named} pairs, not {ACTIONS_PER_CLIP}. Use --actions product."
        )
    return asked or ("head" if named >= ACTIONS_PER_CLIP else "product")


def declarations(members: Mapping[str, Scores], asked: Mapping[str, int | None]) -> dict[str, int]:
    """EPIC-KITCHENS-100's supervision levels: those asked for, else those recorded by `evaluate`."""
    recorded = next(iter(members.values())).supervision
    levels = {**recorded, **{key: level for key, level in asked.items() if level is not None}}
    wanted = _challenge(members).declarations
    if missing := [f"--{key.replace('_', '-')}" for key in wanted if key not in levels]:
        raise UserError(f"The scores do not say how the model was trained. Pass {' and '.join(missing)}.")
    return {key: levels[key] for key in wanted}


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


def write_submission(
    members: Mapping[str, Scores], out: epath.Path, source: str, levels: Mapping[str, int], partial: bool
) -> None:
    """Checks `members` (file name -> scores) against the challenge's rules, then writes the zip."""
    challenge = _challenge(members)
    for path, scores in members.items():
        _check(path, scores, challenge, partial)
    if out.exists() and zip_members(out) not in [set(each.files.values()) for each in CHALLENGES.values()]:
        raise UserError(f"{out} exists and is not a submission. Choose another name with --out.")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for scores in members.values():
            header = {"version": challenge.version, "challenge": "action_recognition", **levels}
            text = json.dumps({**header, "results": _results(scores, source)}, separators=(",", ":"))
            archive.writestr(challenge.files[scores.split], text)
    write_atomically(out, content.getvalue())
