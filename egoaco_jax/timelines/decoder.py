"""From each step's scores to labels that do not flicker."""

import numpy as np


def best_path(scores: np.ndarray, switch_cost: float, before: int | None = None) -> np.ndarray:
    """Viterbi: the labels [T] with the highest sum of `scores` [T, labels], less the cost of each change.

    `before` is the label of the step before the first, if there was one.
    """
    total = np.zeros(scores.shape[1])
    if before is not None:
        total[np.arange(len(total)) != before] = -np.inf
    stayed, leaders = np.empty(scores.shape, bool), np.empty(len(scores), int)
    for step, own in enumerate(scores):
        leaders[step] = total.argmax()
        switching = total[leaders[step]] - switch_cost
        stayed[step] = total >= switching
        total = np.maximum(total, switching) + own
    path, label = np.empty(len(scores), int), total.argmax()
    for step in reversed(range(len(scores))):
        path[step] = label
        label = label if stayed[step, label] else leaders[step]
    return path
