"""What scores record of the model that gave them, be they of clips or of timelines."""

from typing import Any

from egoaco_jax.data.dataset import Dataset
from egoaco_jax.description import Description
from egoaco_jax.evaluation.scores import Source

# EPIC-KITCHENS-100's, for a dataset that was prepared without them.
_SPLIT_SIZES = {"train": 67_217, "train_and_validation": 76_885}


def provenance(description: Description, dataset: Dataset, split: str) -> dict[str, Any]:
    """The fields `official`, `supervision` and `source`."""
    views, data = description.views, description.config.data
    is_validation = (dataset.fingerprint, split) == (description.dataset_fingerprint, data.validation_split)
    return {
        "official": dataset.official if has_official_classes(description, dataset) else {},
        "supervision": _supervision(description, dataset),
        "source": Source(
            description.weights_in_words,
            description.step,
            description.steps,
            views.test_views,
            f"{views.frames} frames and {views.test_crop_in_words}" + ", in ten crops" * views.ten_crop,
            chosen_on_these_clips=description.is_best and is_validation,
            knows_what_it_saw=description.knows_what_it_saw_of(dataset),
        ),
    }


def of_all_folds(sources: list[Source]) -> Source:
    return sources[0]._replace(
        weights=f"the last of each of {len(sources)} folds",
        step=None,
        steps=None,
        knows_what_it_saw=all(source.knows_what_it_saw for source in sources),
    )


def has_official_classes(description: Description, dataset: Dataset) -> bool:
    ours = {"verbs": description.vocabulary.verbs, "nouns": description.vocabulary.nouns}
    return all(tuple(dataset.classes.get(kind, ())) == names for kind, names in ours.items())


def _supervision(description: Description, dataset: Dataset) -> dict[str, int]:
    """EPIC-KITCHENS-100's levels. What a model that started from another has seen is not known."""
    config = description.config
    if not description.dataset_fingerprint:  # Imported.
        return {}
    if config.init_from:
        return {"sls_tl": 3}
    saw_video = description.backbone.published and description.backbone.published.saw_video
    return {
        "sls_pt": 0 if config.model.weights == "random" else 2 if saw_video else 1,
        "sls_tl": 3,
        **_training_data(description, dataset),
    }


def _training_data(description: Description, dataset: Dataset) -> dict[str, int]:
    """The scale has levels for whole splits, and for at most a quarter of train. It has none between."""
    split, clips = description.config.data.train_split, description.training_clips
    if split not in _SPLIT_SIZES or not clips:
        return {}
    whole = (_SPLIT_SIZES | dataset.official.get("split_sizes", {}))[split]
    if clips == whole:
        return {"sls_td": 3 if split == "train" else 4}
    return {"sls_td": 2} if split == "train" and clips <= whole / 4 else {}
