"""From logits to best guesses."""

import numpy as np

from egoaco_jax.probabilities import log_softmax

# The logit of a class that a fold's model lacks. It is finite, so that scores can still be averaged.
ABSENT = np.float32(-1e30)


def is_absent(logits: np.ndarray) -> np.ndarray:
    """Also after an ensemble has given it a small share."""
    return logits < ABSENT * 1e-15


def best_classes(logits: np.ndarray, count: int) -> np.ndarray:
    """[clips, classes] -> the indices [clips, <= count] of each row's highest, best first.

    A tie goes to the lower index, as with argmax. Rows are sorted in blocks to bound the memory.
    """
    blocks = np.array_split(logits, len(logits) // 1024 + 1)
    return np.concatenate([np.argsort(-block, kind="stable")[:, :count].copy() for block in blocks])


def best_pairs(verb_logits: np.ndarray, noun_logits: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The highest of softmax(verb) × softmax(noun) over all pairs, which is the challenges' action score.

    Returns the verb and noun indices [clips, <= count, 2] and their log probabilities, best first.
    """
    verbs, nouns = best_classes(verb_logits, count), best_classes(noun_logits, count)
    # The i-th verb with the j-th noun has i·j − 1 pairs ahead of it, which leaves few candidates.
    places = np.outer(np.arange(verbs.shape[1]) + 1, np.arange(nouns.shape[1]) + 1)
    verb_places, noun_places = np.nonzero(places <= count)
    verbs, nouns = verbs[:, verb_places], nouns[:, noun_places]
    rows = np.arange(len(verbs))[:, None]
    scores = log_softmax(verb_logits)[rows, verbs] + log_softmax(noun_logits)[rows, nouns]
    best = best_classes(scores, count)
    return np.stack([verbs[rows, best], nouns[rows, best]], axis=-1), scores[rows, best]
