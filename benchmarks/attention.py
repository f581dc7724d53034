"""How often the demo model's object attention peaks on the thing in the hand.

python -m benchmarks.attention runs/demo
"""

import argparse
import importlib

import numpy as np

import egoaco_jax
from egoaco_jax.data.views import sample_indices
from egoaco_jax.inference.model import Model
from egoaco_jax.training.initialise import initial_weights
from egoaco_jax.training.inputs import TrainingData

kitchen = importlib.import_module("egoaco_jax.data_prep.kitchen")


def hit_rates(model: Model) -> tuple[float, float]:
    """The share of test clips whose peak cell covers part of the active thing's core, and chance's."""
    views, hits, chance = model.description.views, [], []
    clips = egoaco_jax.open_dataset(model.description.config.data.dir)["test"]
    for clip, scene in zip(clips, kitchen.scenes("test", len(clips)), strict=True):
        attention = model.explain(clip).attention["object"]
        top, left, side, _ = views.test_crops[0].box(*clip.size)
        # By progress and not by frame, so that a kitchen rendered at another pace is judged as well.
        seen = sample_indices(clip.num_frames, views.frames, views.test_offsets[0]) / (clip.num_frames - 1)
        x, y, radius = (np.interp(seen, np.linspace(0, 1, len(each)), each) for each in scene.active.T)
        centres = (np.arange(attention.shape[-1]) + 0.5) * side / attention.shape[-1]
        reach = centres[0] + radius[:, None, None] / 2
        on_thing = (abs(top + centres[:, None] - y[:, None, None]) <= reach) & (
            abs(left + centres - x[:, None, None]) <= reach
        )
        hits.append(on_thing.flat[attention.argmax()])
        chance.append(on_thing.mean())
    return float(np.mean(hits)), float(np.mean(chance))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    trained = egoaco_jax.load(parser.parse_args().run)
    data = TrainingData(config := trained.description.config, egoaco_jax.open_dataset(config.data.dir))
    untrained = Model(data.description, data.with_feature_means(initial_weights(data.description)[0]))
    (after, chance), (before, _) = hit_rates(trained), hit_rates(untrained)
    print(f"chance {chance:.0%}, before training {before:.0%}, after training {after:.0%}")


if __name__ == "__main__":
    main()
