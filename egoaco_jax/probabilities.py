"""From logits to probabilities, in float64 and without JAX."""

import numpy as np


def log_softmax(logits: np.ndarray, temperature: float | np.ndarray = 1.0) -> np.ndarray:
    shifted = (logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)) / temperature
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def softmax(logits: np.ndarray, temperature: float | np.ndarray = 1.0) -> np.ndarray:
    return np.exp(log_softmax(logits, temperature))
