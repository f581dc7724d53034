"""Temperatures that make a model's confidence its chance of being right, and how far they succeed.

Both go by the best guess alone: its probability, and whether it was right. So a clip of a class that the
model lacks counts as the mistake that it is, and lowers the confidence. The true class's likelihood would
have to leave it out.
"""

import numpy as np

from egoaco_jax.evaluation.metrics import rightly_named
from egoaco_jax.evaluation.ranking import is_absent
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.probabilities import softmax

_LOG_TEMPERATURES = np.linspace(-3, 3, 49)
_PRIOR_SPREAD = 0.5  # of the log temperature, around 0. A few clips cannot move it far, and many can.
_BINS = 10


class Evidence:
    """What held-out clips say for each temperature. It is worked out once, for fits to any of them."""

    def __init__(self, scores: Scores) -> None:
        self._rows = np.array(scores.judged_rows, int)
        right = rightly_named(scores) if scores.has_held_out_labels else {}
        self._losses = {
            task: _losses(logits[self._rows], right[task])
            for task, logits in scores.logits.items()
            if task in right
        }

    def temperatures(self, without: list[int] | None = None) -> dict[str, float]:
        """The likeliest for each task, if the rows `without` are left out. 1 if no others remain."""
        kept = ~np.isin(self._rows, without or [])
        prior = (_LOG_TEMPERATURES / _PRIOR_SPREAD) ** 2 / 2
        return {task: _lowest(prior + losses[kept].sum(axis=0)) for task, losses in self._losses.items()}


def _losses(logits: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[clips, temperatures]: the log loss of the best guess's probability, as a forecast of `right`."""
    losses = np.zeros((len(logits), len(_LOG_TEMPERATURES)))
    # No temperature changes a model that diverged, or that has one class to choose from.
    telling = np.flatnonzero(np.isfinite(logits).all(axis=1) & ((~is_absent(logits)).sum(axis=1) > 1))
    for first in range(0, len(telling), 256):
        rows = telling[first : first + 256]
        ranked = np.sort(logits[rows])
        margin, behind = ranked[:, -1] - ranked[:, -2], ranked[:, :-1] - ranked[:, -2:-1]
        for column, temperature in enumerate(np.exp(_LOG_TEMPERATURES).tolist()):
            log_odds = margin / temperature - np.log(np.exp(behind / temperature).sum(axis=1))
            losses[rows, column] = np.logaddexp(0, np.where(right[rows], -log_odds, log_odds))
    return losses


def _lowest(losses: np.ndarray) -> float:
    """The temperature at the bottom of the parabola through the lowest three."""
    best = int(losses.argmin())
    log_temperature = _LOG_TEMPERATURES[best]
    if 0 < best < len(losses) - 1:
        bend, slope, _ = np.polyfit(_LOG_TEMPERATURES[best - 1 : best + 2], losses[best - 1 : best + 2], 2)
        log_temperature = -slope / (2 * bend)
    return round(float(np.exp(log_temperature)), 4)


def calibration_errors(scores: Scores) -> dict[str, float | None]:
    """As in `verb_ece` and `verb_ece_calibrated`, in percent. None where no temperature can be judged."""
    rows, right = scores.judged_rows, rightly_named(scores)
    errors: dict[str, float | None] = {}
    for task in (task for task in scores.vocabulary.tasks if task in right):
        logits = scores.logits[task][rows]
        if not np.isfinite(logits).all():
            continue
        errors[f"{task}_ece"] = _expected_error(softmax(logits), right[task])
        errors[f"{task}_ece_calibrated"] = None
        if task in scores.temperatures and not scores.set_the_temperatures:
            calibrated = softmax(logits, np.array(scores.temperatures[task])[rows, None])
            errors[f"{task}_ece_calibrated"] = _expected_error(calibrated, right[task])
    return errors


def _expected_error(probabilities: np.ndarray, right: np.ndarray) -> float:
    """The gap between confidence and accuracy in equal bins of confidence, weighted by their clips."""
    confidence = probabilities.max(axis=1)
    bins = np.ceil(confidence * _BINS).astype(int)
    return 100 * float(np.abs(np.bincount(bins, confidence - right)).sum()) / len(right)
