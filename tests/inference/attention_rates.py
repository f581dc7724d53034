"""How often a demo run's object attention peaks on the active object of a held-out synthetic clip.

python -m tests.inference.attention_rates runs/demo
"""

import sys

import numpy as np

import egoaco_jax
from egoaco_jax.data.views import sample_indices
from egoaco_jax.data_prep import kitchen
from egoaco_jax.inference.model import Model
from egoaco_jax.training.initialise import initial_weights


def _cells_on_object(scene, views, grid):
    """bool [T, grid, grid]: the cells of the central view that the active object's disc reaches into."""
    top, left, side = views.test_crops[0].box(kitchen.HEIGHT, kitchen.WIDTH)
    x, y, radius = scene.active[sample_indices(kitchen.FRAMES, views.frames, views.test_offsets[0])].T
    centres = (np.arange(grid) + 0.5) * side / grid
    across, down = (np.maximum(abs(centres - at[:, None]) - side / grid / 2, 0) for at in (x - left, y - top))
    return np.hypot(down[:, :, None], across[:, None]) < radius[:, None, None]


def _rates(model):
    """The percentage of clips whose peak is on the object, and what a random cell would get."""
    clips = egoaco_jax.open_dataset(model.description.config.data.dir)["test"]
    hits, chances = [], []
    for clip, scene in zip(clips, kitchen.scenes("test", len(clips)), strict=True):
        attention = model.explain(clip).attention["object"]
        on_object = _cells_on_object(scene, model.description.views, attention.shape[-1])
        hits.append(on_object.flat[attention.argmax()])
        chances.append(on_object.mean())
    return 100 * float(np.mean(hits)), 100 * float(np.mean(chances))


def attention_rates(run):
    trained = egoaco_jax.load(run)
    after, chance = _rates(trained)
    before, _ = _rates(Model(trained.description, initial_weights(trained.description)))
    return {"chance": chance, "before training": before, "after training": after}


if __name__ == "__main__":
    for name, rate in attention_rates(sys.argv[1]).items():
        print(f"{name}: {rate:.0f}%")
