"""Which views a stage reads from stored features, and how much room those take."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from egoaco_jax.data.pipeline import AugmentedFrames
from egoaco_jax.data.views import View, ViewSettings
from egoaco_jax.description import Description
from egoaco_jax.store.features import StoredFeatures
from egoaco_jax.store.frozen import FrozenStages
from egoaco_jax.training.stages import StagePlan


def stores_features(description: Description, plan: StagePlan) -> bool:
    """A stage of less than an epoch would read no view twice."""
    return bool(description.config.cached_views and plan.frozen_stages and plan.settings.epochs >= 1)


@dataclasses.dataclass(frozen=True)
class AugmentedFeatures:
    """An `Augmenter` that gives the views of `frames`, after the frozen stages."""

    frames: AugmentedFrames
    features: StoredFeatures

    def __call__(self, clips: Sequence[int], draws: Sequence[int]) -> Any:
        pairs = zip(clips, draws, strict=True)
        views = [(self.frames.source[clip], self.frames.view(clip, draw)) for clip, draw in pairs]
        return self.features.read(views, (len(views),))


def covering_views(frames: AugmentedFrames, clip: int, draws: Iterable[int], alone: bool) -> Iterator[View]:
    """The views of `draws`. If steps are encoded `alone`, it stops once no view can have a new step."""
    settings, unseen = frames.settings, None
    if alone and settings.train_offsets:
        possible = settings.views_at(
            frames.source[clip].num_frames, settings.train_offsets, settings.train_crops
        )
        unseen = {(index, view.crop) for view in possible for index in view.indices}
    for draw in draws:
        yield (view := frames.view(clip, draw))
        if unseen is not None:
            unseen -= {(index, view.crop) for index in view.indices}
            if not unseen:
                return


def stored_bytes(
    description: Description, plan: StagePlan, frozen: FrozenStages, validation_clips: int
) -> int:
    """At most: short clips repeat frames, and clips may overlap."""
    settings: ViewSettings = description.views
    clips, batch_size = description.training_clips, description.config.batch_size
    views = min(description.config.cached_views, math.ceil(len(plan.steps) * batch_size / clips))
    if settings.train_offsets and (frozen.span == 1 or len(settings.train_offsets) == 1):
        views = min(views, len(settings.train_offsets) * len(settings.train_crops))
    total = clips * views + validation_clips * settings.test_views
    return total * (settings.frames // frozen.span) * frozen.piece_bytes
