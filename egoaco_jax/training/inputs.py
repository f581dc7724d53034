"""A run's dataset: its labelled training clips, their batches, and the validation split."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from egoaco_jax import devices
from egoaco_jax.config import config_from_json, config_to_json
from egoaco_jax.data.dataset import Clip, Dataset
from egoaco_jax.data.pipeline import AugmentedFrames, Augmenter, TrainingBatches, prefetched
from egoaco_jax.data.views import View
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.models import Recognizer
from egoaco_jax.models.layers import MEAN_SUFFIX
from egoaco_jax.store.feature_shards import store_folder
from egoaco_jax.store.features import StoredFeatures
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.store.integer_stages import IntegerStages
from egoaco_jax.training.stages import StagePlan, plan_stages
from egoaco_jax.training.stored_views import AugmentedFeatures, covering_views, source_of, stores_features
from egoaco_jax.weights import Weights, nest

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
        self._repeating = dataclasses.replace(self._frames, period=config.cached_views)
        self._frozen: dict[tuple[int, bool], FrozenStages] = {}
        self.validation = self._validation_split()
        self.validation_clips = list(dataset[self.validation]) if self.validation else []

    def _validation_split(self) -> str | None:
        name = self.config.data.validation_split
        if not name or (name == "validation" and name not in self.dataset):
            return None
        return name if any(clip.label for clip in self.dataset[name]) else None

    def _batches_of(self, augment: Augmenter) -> TrainingBatches:
        return TrainingBatches(augment, self._labels, self.config.seed, self.config.batch_size)

    def clip_ids(self, step: int) -> list[str]:
        return [self.clips[clip].id for clip in self._batches_of(self._frames).clips(step)]

    def stage_model(self, plan: StagePlan, weights: Weights) -> Recognizer:
        model = self.description.build_model(plan.settings)
        return model.sharing_branches(weights) if plan.freezes_backbone else model

    def batches(self, plan: StagePlan, features: StoredFeatures | None) -> TrainingBatches:
        frames = self._repeating if plan.frozen_stages else self._frames
        return self._batches_of(AugmentedFeatures(frames, features) if features else frames)

    def stored_features(
        self,
        plan: StagePlan,
        weights: Weights,
        steps: range,
        on_batch: Callable[[], None],
        is_stopping: Callable[[], bool],
    ) -> StoredFeatures | None:
        """All that `steps` and the stage's validation will read, if the stage stores features."""
        if not stores_features(self.description, plan):
            return None
        model, settings = self.stage_model(plan, weights), self._frames.settings

        def wanted() -> Iterator[tuple[Clip, Iterable[View]]]:
            for i, draws in enumerate(self._batches_of(self._frames).draws(steps)):
                distinct = draws[: self.config.cached_views]
                yield self.clips[i], covering_views(self._repeating, i, distinct, model.encodes_steps_alone)
            for clip in self.validation_clips:
                yield clip, settings.test_views_of(clip.num_frames)

        features = self._open_store(plan, weights, is_stopping)
        features.fill(wanted, on_batch)
        return features

    def integer_stages(self, plan: StagePlan, weights: Weights) -> IntegerStages:
        """What a batch of frames goes through before the step."""
        depth = 0 if stores_features(self.description, plan) else plan.frozen_stages
        return IntegerStages.of(self.description, self.stage_model(plan, weights), weights, depth)

    def _open_store(
        self, plan: StagePlan, weights: Weights, is_stopping: Callable[[], bool] = lambda: False
    ) -> StoredFeatures:
        model = self.stage_model(plan, weights)
        kind = plan.frozen_stages, any(encoder.shares_branches for encoder in model.encoders.values())
        if kind not in self._frozen:
            self._frozen[kind] = FrozenStages(self.description, model, weights, plan.frozen_stages)
        later = source_of(self.description, plan_stages(self.description, weights), plan)
        source = self._open_store(later, weights, is_stopping) if later else None
        folder = store_folder(self.config.run.feature_store)
        return StoredFeatures(folder, self._frozen[kind], weights, source, is_stopping)

    def with_feature_means(self, weights: Weights) -> Weights:
        """Measures the means that a centred model subtracts, where no earlier model gave them."""
        unset = [name for name, value in weights.items() if name.endswith(MEAN_SUFFIX) and not value.any()]
        if not unset:
            return weights
        model = self.description.build_model().sharing_branches(weights)
        some = range(0, len(self.clips), max(1, len(self.clips) // _CLIPS_FOR_MEANS))
        by_clip: dict[str, list[np.ndarray]] = {}
        for features in self._first_views_encoded(some, model, weights):
            for stream, encoder in model.encoders.items():
                for branch, x in encoder.by_branch(features[stream]).items():
                    mean = np.asarray(x).reshape(-1, x.shape[-1]).mean(0, dtype=np.float32)
                    by_clip.setdefault(f"{branch}{MEAN_SUFFIX}", []).append(mean)
        return weights | {name: np.mean(by_clip[name.rpartition("/")[2]], 0) for name in unset}

    def _first_views_encoded(self, clips: range, model: Recognizer, weights: Weights) -> Iterator[Any]:
        """One clip at a time. From the store, if the first stage is going to read the same there."""
        first, frames = plan_stages(self.description, weights)[0], self._frames
        if first.freezes_backbone and stores_features(self.description, first):
            features = self._open_store(first, weights)
            features.fill(lambda: ((self.clips[i], [frames.view(i, 0)]) for i in clips), quietly=True)
            yield from (AugmentedFeatures(frames, features)([i], [0]) for i in clips)
        else:
            encode = devices.jit(lambda weights, views: model.apply(nest(weights), views, method="encode"))
            weights = jax.device_put(weights)
            with prefetched(lambda i: frames([i], [0]), clips) as loaded:
                yield from (encode(weights, views) for views in loaded)
