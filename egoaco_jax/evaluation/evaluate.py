"""Scores a stored model on one split of a dataset."""

import dataclasses

from ml_collections import ConfigDict

from egoaco_jax.backbones import BACKBONES
from egoaco_jax.console import say
from egoaco_jax.data.dataset import Dataset, Split, open_dataset
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.evaluation.scores import Scores
from egoaco_jax.evaluation.scoring import Scorer
from egoaco_jax.vocabulary import UNKNOWN
from egoaco_jax.weights import Weights, conv5_copies_are_equal

_KINETICS_CLASSES = 400


def held_out_split(config: ConfigDict, dataset: Dataset) -> str | None:
    return next(
        (name for name in (config.data.validation_split, config.data.test_split) if name in dataset), None
    )


def choose_split(description: Description, data: str | None, split: str | None) -> tuple[Dataset, Split]:
    """By default the model's own dataset, and its validation split or else its test split."""
    config = description.config
    if not data and not config.data.dir:
        raise UserError("an exported model names no dataset: give one with --data")
    try:
        dataset = open_dataset(data or config.data.dir)
    except UserError as error:
        raise (
            error if data else UserError(f"{error}\nIf the model's dataset has moved, give --data")
        ) from None
    if not data and dataset.fingerprint != description.dataset_fingerprint:
        say(f"warning: {dataset.path} has changed since the model was trained on it.")
    split = split or held_out_split(config, dataset)
    if split is None:
        raise UserError(
            f"{dataset.path} has no validation or test split. Hold some videos out with the CSV's split "
            f"column, or choose a --split: {', '.join(dataset)}"
        )
    _check_fit(description, dataset, dataset[split])
    return dataset, dataset[split]


def _check_fit(description: Description, dataset: Dataset, clips: Split) -> None:
    vocabulary = description.vocabulary
    if not clips:
        raise UserError(f"split {clips.name} of {dataset.path} has no clips")
    labels = {clip.label for clip in clips if clip.label}
    if labels and all(set(vocabulary.encode(*label)) == {UNKNOWN} for label in labels):
        raise UserError(
            f"the model knows none of the verbs and nouns of split {clips.name}: its classes are like "
            f"{vocabulary.verbs[0]!r} and {vocabulary.nouns[0]!r}. Check --data, or import it with names"
        )
    if "flow" not in description.views.streams:
        return
    if not dataset.has_flow:
        raise UserError(f"this model reads optical flow, and {dataset.path} has none: prepare it with --flow")
    ours, theirs = description.frames.to_json(), dataset.settings.to_json()
    for key in ours:
        if key.startswith("flow") and ours[key] != theirs[key]:
            say(f"warning: the model learnt from {key} {ours[key]}, and {dataset.path} has {theirs[key]}.")


def _supervision(description: Description) -> dict[str, int]:
    """EPIC-KITCHENS-100's levels. What a model that started from another has seen is not known."""
    config = description.config
    if not description.dataset_fingerprint:  # Imported.
        return {}
    if config.init_from:
        return {"sls_tl": 3}
    saw_video = BACKBONES[config.model.backbone].classes == _KINETICS_CLASSES
    return {
        "sls_pt": 0 if config.model.weights == "random" else 2 if saw_video else 1,
        "sls_tl": 3,
        "sls_td": 4 if config.data.train_split == "train_and_validation" else 3,
    }


def evaluate(description: Description, weights: Weights, dataset: Dataset, clips: Split) -> Scores:
    vocabulary = description.vocabulary
    logits = Scorer(description, shares_conv5=conv5_copies_are_equal(weights))(weights, clips)
    scores = Scores.of_split(dataset, clips.name, vocabulary, logits)
    official = scores.official
    ours = {"verbs": vocabulary.verbs, "nouns": vocabulary.nouns}
    if official and any(tuple(dataset.classes[kind]) != names for kind, names in ours.items()):
        say(f"The model's classes are not {dataset.name}'s, so the challenge's figures are left out.")
        official = {}
    return dataclasses.replace(scores, official=official, supervision=_supervision(description))
