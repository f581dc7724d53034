"""The names under which an annotation tool shows a draft's classes. `prepare` finds them without a flag."""

from egoaco_jax.text import tidy
from egoaco_jax.timelines.segments import Segment
from egoaco_jax.vocabulary import Vocabulary


def classes_by_tier(vocabulary: Vocabulary) -> dict[str, list[str]]:
    return {tier: list(map(tidy, vocabulary.names(task))) for tier, task in _tasks(vocabulary).items()}


def names_by_tier(vocabulary: Vocabulary, segment: Segment) -> dict[str, str]:
    return {tier: tidy(getattr(segment, task)) for tier, task in _tasks(vocabulary).items()}


def _tasks(vocabulary: Vocabulary) -> dict[str, str]:
    return {"label": "action"} if vocabulary.labels else {"verb": "verb", "noun": "noun"}
