"""Tiny untrained models, stored as training would store them, and footage to show them."""

import contextlib

import cv2
import numpy as np

from egoaco_jax.config import load_config
from egoaco_jax.description import Description
from egoaco_jax.files import absolute
from egoaco_jax.store.checkpoints import Checkpoint
from egoaco_jax.store.run_folder import RunFolder
from egoaco_jax.video.frames import FrameSettings
from tests.evaluation.helpers import KITCHEN

SHORT_SIDE = 48


def describe(*overrides, dataset=None, vocabulary=KITCHEN):
    config = load_config("tiny", ["data.frames=4", "data.size=64", "data.flow_stack=2", *overrides])
    if dataset is None:
        return Description(config, vocabulary, FrameSettings(short_side=SHORT_SIDE))
    config.data.dir = str(dataset.path)
    return Description(config, vocabulary, dataset.settings, dataset.fingerprint)


def random_weights(description):
    """Large enough that the logits depend on the frames, which Flax's small initial heads hide."""
    random = np.random.default_rng(0)

    def draw(name, shape):
        if name.endswith(("var", "scale")):
            return random.uniform(0.7, 1.3, shape)
        return random.standard_normal(shape) * (0.1 if len(shape) == 1 else np.prod(shape[:-1]) ** -0.5)

    return {
        name: draw(name, like.shape).astype(np.float32)
        for name, like in description.abstract_weights().items()
    }


def write_run(folder, description):
    with contextlib.ExitStack() as exits:
        run = RunFolder(absolute(folder), exits)
        run.describe(description)
        run.save(Checkpoint(1, random_weights(description), {}))
    return folder


def drifting_colours(seconds):
    """A smooth picture that moves, and changes colour from second to second."""
    blobs = np.random.default_rng(0).integers(0, 128, (4, 6, 3), np.uint8)
    picture = np.roll(
        cv2.resize(blobs, (72, SHORT_SIDE), interpolation=cv2.INTER_CUBIC), round(seconds * 40), axis=1
    )
    return picture + (50 + 50 * np.sin(seconds * np.array([1.0, 1.7, 2.9]))).astype(np.uint8)
