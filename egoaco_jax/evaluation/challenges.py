"""The EPIC-KITCHENS challenges, and the rules that all of their submissions must keep."""

import dataclasses
from collections.abc import Mapping

from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.evaluation.timeline_scores import TimelineScores


@dataclasses.dataclass(frozen=True)
class Challenge:
    version: str
    files: Mapping[str, str]  # split -> its file in the zip
    verbs: int
    nouns: int
    declarations: tuple[str, ...] = ()
    name: str = "action_recognition"


CHALLENGES = {
    "epic55": Challenge("0.1", {"test_s1": "seen.json", "test_s2": "unseen.json"}, 125, 352),
    "epic100": Challenge("0.2", {"test": "test.json"}, 97, 300, ("sls_pt", "sls_tl", "sls_td")),
}
# The server takes the test split, and the challenge's own scoring script the validation split.
DETECTION = dataclasses.replace(
    CHALLENGES["epic100"],
    name="action_detection",
    files={"test": "test.json", "validation": "validation.json"},
)


def check_complete(
    path: str, scores: Scores | TimelineScores, clips: int, challenge: Challenge, partial: bool
) -> None:
    sizes = len(scores.vocabulary.verbs), len(scores.vocabulary.nouns)
    if not scores.official or sizes != (challenge.verbs, challenge.nouns):
        raise UserError(f"{path} is from a model without the official classes. Train on {scores.dataset}.")
    expected = scores.official["split_sizes"][scores.split]
    if clips != expected and not partial:
        skipped = f" (prepared without {', '.join(scores.skipped_videos)})" if scores.skipped_videos else ""
        raise UserError(
            f"{path} has {clips:,} of the {expected:,} clips of {scores.split}{skipped}, and the server "
            "wants them all. Prepare the whole dataset, or pass --partial to try out the format."
        )


def declarations(
    challenge: Challenge, recorded: Mapping[str, int], asked: Mapping[str, int | None]
) -> dict[str, int]:
    """EPIC-KITCHENS-100's supervision levels: those asked for, else those recorded by `evaluate`."""
    levels = {**recorded, **{key: level for key, level in asked.items() if level is not None}}
    wanted = challenge.declarations
    if missing := [f"--{key.replace('_', '-')}" for key in wanted if key not in levels]:
        raise UserError(
            "The scores do not say how the model was trained, or no level fits the part of a split that it "
            f"learnt from. Pass {' and '.join(missing)}."
        )
    return {key: levels[key] for key in wanted}
