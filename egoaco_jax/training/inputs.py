"""A run's dataset: its labelled training clips, their batches, and the validation split."""

from collections.abc import Callable, Sequence

import numpy as np
from ml_collections import ConfigDict

from egoaco_jax.config import config_from_json, config_to_json
from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.pipeline import AugmentedFrames, Augmenter, TrainingBatches
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.models import Recognizer
from egoaco_jax.models.layers import MEAN_SUFFIX
from egoaco_jax.training.feature_cache import cache_bytes, cache_features, too_large
from egoaco_jax.training.stages import StagePlan
from egoaco_jax.weights import Weights

_CLIPS_FOR_MEANS = 32


class TrainingData:
    def __init__(self, config: ConfigDict, dataset: Dataset) -> None:
        self.dataset = dataset
        self.config = config = config_from_json(config_to_json(config))  # a copy, for the absolute path
        config.data.dir = str(dataset.path)
        vocabulary = dataset.vocabulary(config.data.train_split)
        self.clips = [clip for clip in dataset[config.data.train_split] if clip.label]
        seconds = float(np.median([clip.stop - clip.start for clip in self.clips]))
        description = Description(config, vocabulary, dataset.settings, dataset.fingerprint, seconds)
        self.description = description.informed_by(dataset)
        if "flow" in description.views.streams and not dataset.has_flow:
            raise UserError(
                f"this model reads optical flow, and {dataset.path} has none: prepare it with --flow"
            )

        self.steps_per_epoch = len(self.clips) / config.batch_size
        self._labels = np.array([vocabulary.encode(*clip.label or ()) for clip in self.clips], np.int32)
        self._frames = AugmentedFrames(self.clips, description.views, config.seed)
        self._shallowest: Augmenter | None = None
        self.validation = self._validation_split()

    def _validation_split(self) -> str | None:
        name = self.config.data.validation_split
        if not name or (name == "validation" and name not in self.dataset):
            return None
        return name if any(clip.label for clip in self.dataset[name]) else None

    def _batches_of(self, augment: Augmenter) -> TrainingBatches:
        return TrainingBatches(augment, self._labels, self.config.seed, self.config.batch_size)

    def clip_ids(self, step: int) -> list[str]:
        return [self.clips[clip].id for clip in self._batches_of(self._frames).clips(step)]

    def batches(
        self,
        plans: Sequence[StagePlan],
        plan: StagePlan,
        model: Recognizer,
        weights: Weights,
        on_batch: Callable[[], None],
    ) -> tuple[TrainingBatches, int]:
        """A stage's batches, and how many of the backbone's stages their inputs have been through."""
        if not self.config.cached_views or not plan.frozen_stages:
            return self._batches_of(self._frames), 0
        if complaint := too_large(cache_bytes(self.description, plans, plan, model, weights)):
            raise UserError(complaint)

        def cache(source: Augmenter, stages: int) -> Augmenter:
            return cache_features(
                source, len(self.clips), self.config.cached_views, model, weights, stages, on_batch
            )

        # What the whole run leaves frozen runs once, and each plan goes on from there.
        never_trained = min(other.frozen_stages for other in plans)
        if self._shallowest is None:
            self._shallowest = cache(self._frames, never_trained) if never_trained else self._frames
        deeper = plan.frozen_stages > never_trained
        cached = cache(self._shallowest, plan.frozen_stages) if deeper else self._shallowest
        return self._batches_of(cached), plan.frozen_stages

    def with_feature_means(self, weights: Weights) -> Weights:
        """Measures the means that a centred model subtracts, where no earlier model gave them."""
        unset = [name for name, value in weights.items() if name.endswith(MEAN_SUFFIX) and not value.any()]
        if not unset:
            return weights
        some = self.clips[:: max(1, len(self.clips) // _CLIPS_FOR_MEANS)]
        model, depth = (
            self.description.build_model().sharing_branches(weights),
            len(self.description.backbone.stages),
        )
        views = AugmentedFrames(some, self.description.views, self.config.seed)
        features = cache_features(views, len(some), 1, model, weights, depth, lambda: None).features
        means = {
            f"{branch}{MEAN_SUFFIX}": x.mean((0, 1, 2, 3), dtype=np.float32)
            for stream, encoder in model.encoders.items()
            for branch, x in encoder.by_branch(features[stream]).items()
        }
        return weights | {name: means[name.rpartition("/")[2]] for name in unset}
