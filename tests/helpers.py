import numpy as np

from egoaco_jax.config import load_config
from egoaco_jax.description import Description
from egoaco_jax.vocabulary import Vocabulary

VOCABULARY = Vocabulary(("put", "take", "wash"), ("cup", "pan"), ((0, 0), (0, 1), (1, 0), (1, 1)))


def tiny(*overrides, vocabulary=VOCABULARY, clips=0):
    return Description(load_config("tiny", overrides), vocabulary, training_clips=clips)


def random_like(shapes, seed=0):
    """Weights of a size at which every path through a model matters."""
    rng = np.random.default_rng(seed)

    def draw(name, shape):
        if name.endswith(("/var", "/scale")):
            return rng.uniform(0.5, 1.5, shape)
        fan_in = np.prod(shape[:-1]) if name.endswith("/kernel") else 10
        return rng.standard_normal(shape) / np.sqrt(fan_in)

    return {name: draw(name, like.shape).astype(np.float32) for name, like in sorted(shapes.items())}


def random_inputs(description, *leading):
    rng = np.random.default_rng(1)
    shapes = description.views.shapes(*leading)
    return {stream: rng.integers(0, 256, shape, np.uint8) for stream, shape in shapes.items()}
