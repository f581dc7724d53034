import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest

from egoaco_jax.backbones import BACKBONES
from egoaco_jax.errors import UserError
from egoaco_jax.models.encoder import Encoder, Stage

SHIPPED = list(BACKBONES)  # before any test adds its own


def encoder_for(backbone):
    return Encoder(BACKBONES[backbone], BACKBONES[backbone].preprocessing, ("action",))


def feature_shape(backbone, size):
    frames = jax.ShapeDtypeStruct((1, 2 * BACKBONES[backbone].snippet, size, size, 3), np.uint8)
    (features,), _ = jax.eval_shape(encoder_for(backbone).init_with_output, jax.random.key(0), frames)
    return features.shape


@pytest.mark.parametrize("backbone", SHIPPED)
def test_a_red_clip_stays_red(backbone):
    def skip_layers(call, args, kwargs, context):
        return args[0] if isinstance(context.module, Stage) else call(*args, **kwargs)

    red = np.broadcast_to(np.uint8([255, 0, 0]), (1, 6, 4, 4, 3))
    with nn.intercept_methods(skip_layers):
        network_input = encoder_for(backbone).apply({}, red, 0, 1)

    mean, std, _ = dataclasses.astuple(BACKBONES[backbone].preprocessing)
    expected = [0, 0, 255] if backbone == "bn_inception" else [255, 0, 0]  # Caffe's weights read BGR
    assert np.abs(np.asarray(network_input) * std + mean - expected).max() < 1e-3


@pytest.mark.parametrize(
    ("backbone", "size", "grid", "planes"),
    [
        ("r2plus1d_34", 112, 7, 512),
        ("inception_v3", 299, 8, 2048),
        ("bn_inception", 224, 7, 1024),
        ("bn_inception", 112, 4, 1024),  # reaches a 7×7 map, which Caffe's network cannot halve
    ],
)
def test_feature_grid(backbone, size, grid, planes):
    assert feature_shape(backbone, size) == (1, 2, grid, grid, planes)


def test_inception_refuses_crops_that_would_leave_no_features():
    with pytest.raises(UserError, match="at least 75 pixels, not 64"):
        feature_shape("inception_v3", 64)


@pytest.mark.parametrize(("backbone", "count"), [("resnet50", 16), ("bn_inception", 10)])
def test_hf_positions_are_the_reports(backbone, count):
    assert sum(block.takes_gate for stage in BACKBONES[backbone].stages.values() for block in stage) == count


def test_every_backbone_knows_its_key_names():
    assert all(BACKBONES[name].published for name in SHIPPED)
