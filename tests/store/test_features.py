"""Stored features equal live ones, are computed once, and are never stale."""

import dataclasses
import itertools
import re
import shutil

import jax
import numpy as np
import pytest

from egoaco_jax import open_dataset
from egoaco_jax.backbones import BACKBONES
from egoaco_jax.data.dataset import Clip
from egoaco_jax.data.pipeline import AugmentedFrames
from egoaco_jax.data.views import ViewSettings, write_views
from egoaco_jax.evaluation.scoring import Scorer
from egoaco_jax.store.feature_keys import Keys, Piece
from egoaco_jax.store.features import StoredFeatures
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.training.stored_views import covering_views
from tests.data_prep.folders import FAULTS, small
from tests.helpers import random_like, tiny

pytestmark = pytest.mark.slow


class Stored:
    """A whole frozen backbone, and the test views of some clips."""

    def __init__(self, *overrides):
        self.description = tiny("model.family=tsn", *overrides)
        self.model, self.weights = (
            self.description.build_model(),
            random_like(self.description.abstract_weights()),
        )
        depth = len(self.description.backbone.stages)
        self.frozen = FrozenStages(self.description, self.model, self.weights, depth)

    def views(self, clips):
        return [
            (clip, view) for clip in clips for view in self.description.views.test_views_of(clip.num_frames)
        ]

    def filled(self, folder, clips, on_batch=None, **options):
        features = StoredFeatures(folder, self.frozen, self.weights, **options)
        features.fill(lambda: [(clip, [view]) for clip, view in self.views(clips)], on_batch)
        return features

    def read(self, features, clips):
        return jax.tree.leaves(features.read(self.views(clips), (len(clips), 2)))[0]


@pytest.fixture(scope="module")
def stored():
    return Stored()


@pytest.fixture(scope="module")
def clips(kitchen_dataset):
    return list(open_dataset(kitchen_dataset)["train"][:8])


def computed(capsys):
    return sum(map(int, re.findall(r"(\d+) to compute", capsys.readouterr().err)))


@pytest.mark.parametrize(
    ("overrides", "tolerance"),
    [(["model.family=hf_tsn"], 1e-5), (["model.family=flow", "run.dtype=bfloat16"], 1e-2), ([], 1e-5)],
)
def test_stored_and_live_features_give_the_same_logits(stored, clips, tmp_path, overrides, tolerance):
    stored = Stored(*overrides) if overrides else stored
    features = stored.filled(tmp_path, clips[:3])
    live = Scorer(stored.description, stored.model)(stored.weights, clips[:3])
    scorer = Scorer(stored.description, stored.model, features.depth)
    for task, logits in scorer.from_store(stored.weights, clips[:3], features, lambda: None).items():
        np.testing.assert_allclose(logits, live[task], atol=tolerance * np.abs(live[task]).max())
        assert np.ptp(logits, axis=0).max() > 0


def test_only_new_pictures_are_computed(stored, tmp_path, capsys):
    videos = tmp_path / "videos"
    videos.mkdir()

    def features_of(rows, **files):
        for name, source in files.items():
            shutil.copy(FAULTS / "videos" / f"{source}.mp4", videos / f"{name}.mp4")
        rows = [f"{row},train" for row in rows]
        small(
            tmp_path / "data", rows, "video,start,stop,verb,noun,split", videos=videos, fps=6, overwrite=True
        )
        clips = list(open_dataset(tmp_path / "data")["train"])
        return stored.read(stored.filled(tmp_path / "store", clips), clips), computed(capsys)

    first, count = features_of(["a.mp4,0,1,take,cup"], a="v0")
    assert count == 6
    relabelled, count = features_of(["renamed.mp4,0,1,wash,pan"], renamed="v0")
    assert count == 0 and np.array_equal(relabelled, first)
    both, count = features_of(["b.mp4,0,1,put,cup", "a.mp4,0,1,take,cup"], b="v1")
    assert count == 6 and np.array_equal(both[1], first[0])
    changed, count = features_of(["a.mp4,0,1,take,cup"], a="v2")
    assert count == 6 and not np.allclose(changed, first)


def test_a_folder_is_shared_by_heads_and_by_nothing_that_changes_the_features(stored, monkeypatch):
    def name(*overrides, depth=stored.frozen.depth):
        description = tiny("model.family=tsn", *overrides)
        model, shapes = description.build_model().sharing_branches(), description.abstract_weights()
        ours = {re.sub("_action/", "/", key): value for key, value in stored.weights.items()}
        weights = {
            key: ours.get(re.sub("_(action|object|context)/", "/", key), x) for key, x in shapes.items()
        }
        return FrozenStages(description, model, shapes, depth).folder_name(weights)

    own = stored.frozen.folder_name(stored.weights)
    assert name("model.family=egoaco", "seed=1", "data.frames=5", "batch_size=2", "run.remat=true") == own
    changes = "data.size=48", "model.mean=1,2,3", "run.dtype=bfloat16", "model.grid_pooling=2"
    others = [*map(name, changes), name(depth=2)]
    for key in ("params/rgb/stem/block0/conv1/kernel", "batch_stats/rgb/stem/block0/conv1/mean"):
        others.append(stored.frozen.folder_name(stored.weights | {key: np.nextafter(stored.weights[key], 9)}))

    # The same name, weights and shapes, after an edit to its code.
    backbone = BACKBONES["resnet_tiny"]
    last, (*blocks, block) = list(backbone.stages.items())[-1]
    edited = block._replace(module=lambda **options: lambda x: 2 * block.module(**options)(x))
    backbone = dataclasses.replace(backbone, stages={**backbone.stages, last: (*blocks, edited)})
    monkeypatch.setattr(type(stored.description), "backbone", backbone)
    others.append(name())
    assert len({each.rpartition("-")[2] for each in (own, *others)}) == 1 + len(others)


@pytest.mark.parametrize(("streams", "snippet"), [(("rgb",), 1), (("rgb",), 3), (("flow",), 1)])
def test_pieces_have_one_key_exactly_when_they_have_the_same_pixels(kitchen_dataset, streams, snippet):
    settings, dataset = ViewSettings(1, 32, streams=streams, snippet=snippet), open_dataset(kitchen_dataset)
    whole = dataset["train"][0]
    # Its last frames are the other's too, but their snippets and stacks of flow end sooner.
    cut = Clip(dataset, whole.entry._replace(id="cut", num_frames=5, num_fields=4))
    keys, pixels = [], []
    for clip, index, crop in itertools.product((whole, cut), range(5), map(settings.crop, (1, 0.5))):
        write_views(clip, np.array([[index]]), [crop], settings, out := settings.empty(1))
        keys.append(Keys(settings)(Piece(clip, (index,), crop)))
        pixels.append(out[streams[0]].tobytes())
    assert len(set(keys)) == len(set(pixels)) == len(set(zip(keys, pixels, strict=True))) < len(keys)


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[5000] ^= 1
    file.write_bytes(content)


DAMAGES = {
    "changed": flip_a_byte,
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:5000]),
    "deleted": lambda file: file.unlink(),
    "cleared": lambda file: shutil.rmtree(file.parents[1]),
}


@pytest.mark.parametrize("during_the_run", [False, True])
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_bad_shard_is_computed_again(stored, clips, tmp_path, capsys, damage, during_the_run):
    expected = stored.read(stored.filled(tmp_path / "other", clips), clips)
    stored.filled(tmp_path / "store", clips[:2])
    (file,) = tmp_path.glob("store/*/*.array_record")
    features = stored.filled(tmp_path / "store", clips)
    capsys.readouterr()
    DAMAGES[damage](file)
    features = features if during_the_run else stored.filled(tmp_path / "store", clips)
    np.testing.assert_allclose(stored.read(features, clips), expected, atol=1e-5)
    assert computed(capsys) == 6 * (8 if damage == "cleared" else 2)


def test_filling_stops_between_batches_and_goes_on_from_there(stored, clips, tmp_path, capsys):
    calls = iter(range(1))
    with pytest.raises(StopIteration):
        stored.filled(tmp_path, clips, on_batch=calls.__next__)
    assert computed(capsys) == 48
    stored.filled(tmp_path, clips)
    assert 0 < computed(capsys) <= 48 - stored.frozen.batch_size


def test_a_repair_that_is_asked_to_stop_mends_little_more_than_its_batch(stored, clips, tmp_path, capsys):
    features = stored.filled(tmp_path / "store", clips, is_stopping=lambda: True)
    shutil.rmtree(tmp_path / "store")
    assert stored.read(features, clips[:1]).any()
    capsys.readouterr()
    stored.filled(tmp_path / "store", clips)
    assert computed(capsys) == 48 - 6


def test_the_test_frames_serve_every_training_view_and_few_views_list_them(clips):
    crop = "data.whole_frame=true", "data.train_scales=1", "data.test_scale=1", "data.flip=false"
    settings = tiny(*crop, "data.jitter_among_test_frames=true").views

    def steps(views):
        return {(index, view.crop) for view in views for index in view.indices}

    frames = AugmentedFrames(clips, settings, seed=0)
    listed = list(covering_views(frames, 0, range(1000), alone=True))
    assert len(listed) < 20
    assert steps(listed) == steps(frames.view(0, draw) for draw in range(100))
    assert steps(listed) == steps(settings.test_views_of(clips[0].num_frames))
