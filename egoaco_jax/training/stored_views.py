"""Which views a stage reads from stored features, and how much room those take."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from egoaco_jax.data.pipeline import AugmentedFrames
from egoaco_jax.data.views import View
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


def source_of(description: Description, plans: Sequence[StagePlan], plan: StagePlan) -> StagePlan | None:
    """A later stage that will store every view less deep. Storing those first runs its layers just once."""
    if description.arithmetic.int8:  # whose programs begin with the frames
        return None
    lowest, trunk = plan.frozen_stages, len(description.backbone.trunk)
    for later in plans:
        if later.steps.start > plan.steps.start and later.frozen_stages < lowest:
            lowest = later.frozen_stages  # The layers above it are about to change.
            has_all = _epochs(description, later) >= _distinct_views(description)
            if stores_features(description, later) and has_all and lowest <= trunk:
                return later
    return None


def stored_bytes(
    description: Description, plan: StagePlan, frozen: FrozenStages, validation_clips: int
) -> int:
    """At most: short clips repeat frames, and clips may overlap."""
    settings, views = description.views, min(_epochs(description, plan), _distinct_views(description))
    total = description.training_clips * views + validation_clips * settings.test_views
    return total * (settings.frames // frozen.span) * frozen.piece_bytes


def _epochs(description: Description, plan: StagePlan) -> int:
    return math.ceil(len(plan.steps) * description.config.batch_size / description.training_clips)


def _distinct_views(description: Description) -> int:
    """How many views' worth of pieces a clip can have."""
    settings, views = description.views, description.config.cached_views
    offsets = len(settings.train_offsets)
    if offsets == 1 or (offsets and description.build_model().encodes_steps_alone):
        return min(views, offsets * len(settings.train_crops))
    return views
