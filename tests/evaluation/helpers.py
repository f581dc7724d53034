import numpy as np

from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.vocabulary import PAIR_TASKS, Vocabulary

KITCHEN = Vocabulary(("take", "<b>", "=1+1"), ("crème", "pan"), ((0, 0), (0, 1), (1, 1), (2, 0)))


def random_scores(clips=12, vocabulary=KITCHEN, seed=0, **fields):
    """Random logits. The labels go round the vocabulary's pairs, whatever the seed."""
    random = np.random.default_rng(seed)
    pairs = [vocabulary.pairs[i % len(vocabulary.pairs)] for i in range(clips)]
    defaults = {
        "ids": tuple(f"clip{i}" for i in range(clips)),
        "logits": {
            t: random.standard_normal((clips, len(vocabulary.names(t))), np.float32) for t in PAIR_TASKS
        },
        "labels": tuple((vocabulary.verbs[verb], vocabulary.nouns[noun]) for verb, noun in pairs),
        "participants": (None,) * clips,
        "split": "test",
    }
    return Scores(vocabulary=vocabulary, **defaults | fields)


def numbered_vocabulary(verbs, nouns, pairs):
    return Vocabulary(
        tuple(f"v{i}" for i in range(verbs)), tuple(f"n{i}" for i in range(nouns)), tuple(pairs)
    )
