"""The zips that the EPIC-KITCHENS action recognition challenges take."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.ranking import best_classes, best_pairs
from egoaco_jax.evaluation.scores import Scores, zip_members
from egoaco_jax.files import absolute, check_writable, write_keeping_earlier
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


def _declarations(members: Mapping[str, Scores], asked: Mapping[str, int | None]) -> dict[str, int]:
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


class Submission(NamedTuple):
    file: epath.Path
    clips: Mapping[str, int]  # by split
    actions: str  # "head" or "product"
    levels: Mapping[str, int]

    def __str__(self) -> str:
        lines = [
            f"{s}: {n:,} clips, with actions ranked by the {self.actions}." for s, n in self.clips.items()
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

    `actions` is "head" or "product". `levels` are EPIC-KITCHENS-100's `sls_pt`, `sls_tl` and `sls_td`.
    """
    destination, ours = absolute(out), [set(each.files.values()) for each in CHALLENGES.values()]
    if destination.exists() and zip_members(destination) not in ours:
        raise UserError(f"{out} exists and is not a submission. Choose another name with --out.")
    check_writable(destination.parent)
    members = {str(file): Scores.load(file) for file in files}
    challenge = _challenge(members)
    declared, source = _declarations(members, levels), _action_source(members, actions)
    for path, scores in members.items():
        _check(path, scores, challenge, partial)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for scores in members.values():
            header = {"version": challenge.version, "challenge": "action_recognition", **declared}
            text = json.dumps({**header, "results": _results(scores, source)}, separators=(",", ":"))
            undated = zipfile.ZipInfo(challenge.files[scores.split])  # the same scores give the same bytes
            undated.external_attr = 0o644 << 16
            archive.writestr(undated, text, zipfile.ZIP_DEFLATED, compresslevel=1)
    write_keeping_earlier(destination, content.getvalue())
    return Submission(destination, {each.split: len(each.ids) for each in members.values()}, source, declared)
