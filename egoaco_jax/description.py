"""Everything about a model but its weights. Runs and exports store it, so later commands need no config."""

from __future__ import annotations

import copy
import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from egoaco_jax import models
from egoaco_jax.backbones import BACKBONES, Backbone, Preprocessing
from egoaco_jax.config import (
    Stage,
    config_from_json,
    config_to_json,
    head_settings,
    settings_from,
    stage_steps,
)
from egoaco_jax.data.dataset import Dataset
from egoaco_jax.data.seen import SeenFootage
from egoaco_jax.data.views import ViewSettings
from egoaco_jax.errors import NewerFormat
from egoaco_jax.models.temporal import TEMPORAL, TemporalHead, TemporalSettings
from egoaco_jax.precision import Arithmetic, arithmetic, check_precision
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.vocabulary import Vocabulary
from egoaco_jax.weights import Weights, as_part, flatten

FORMAT_VERSION = 2
_ADDED_IN_VERSION_2 = {"training_clips": 0, "seen": SeenFootage().to_json(), "step": None, "is_best": False}


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What each task's logits are divided by, so that a probability is the chance of being right."""

    temperatures: Mapping[str, float]
    step: int  # of the only weights that they suit
    footage: tuple[str, ...] | None  # the videos that set them, by `Clip.footage`, if that is known

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Calibration:
        temperatures = {task: float(each) for task, each in stored["temperatures"].items()}
        if not all(0 < each < math.inf for each in temperatures.values()):
            raise ValueError("a temperature is not a positive number")
        footage = stored.get("footage")
        return cls(temperatures, int(stored["step"]), None if footage is None else tuple(map(str, footage)))


@dataclasses.dataclass(frozen=True)
class Description:
    config: ConfigDict
    vocabulary: Vocabulary
    frames: FrameSettings = dataclasses.field(default_factory=FrameSettings)  # how videos became frames
    dataset_fingerprint: str = ""  # empty for an imported model
    clip_seconds: float = 2.0  # the median training clip, which suits a timeline's window
    training_clips: int = 0  # 0 if it is not known
    seen: SeenFootage = dataclasses.field(default_factory=SeenFootage)
    step: int | None = None  # how many the weights have taken, if there are weights and it is known
    is_best: bool = False  # whether they were chosen for their score in validation
    calibration: Calibration | None = None
    temporal: TemporalSettings | None = None  # if the weights include a temporal head

    def __str__(self) -> str:
        return f"{self.config.model.family} on {self.config.model.backbone}: {self.vocabulary}"

    @property
    def backbone(self) -> Backbone:
        return BACKBONES[self.config.model.backbone]

    @property
    def views(self) -> ViewSettings:
        streams = tuple(self._family.branches(head_settings(self.config, {})))
        return settings_from(self.config.data, ViewSettings, streams=streams, snippet=self.backbone.snippet)

    @property
    def preprocessing(self) -> Preprocessing:
        model, own = self.config.model, self.backbone.preprocessing
        return Preprocessing(model.mean or own.mean, model.std or own.std, own.bgr)

    @property
    def temperatures(self) -> Mapping[str, float]:
        return self.calibration.temperatures if self.calibration else {}

    @property
    def steps(self) -> int | None:
        """Those of the whole recipe."""
        return stage_steps(self.config, self.training_clips)[-1][1].stop or None

    @property
    def stage(self) -> Stage | None:
        """The stage that took the weights' last step."""
        stages = stage_steps(self.config, self.training_clips)
        return next((stage for stage, steps in stages if (self.step or 0) - 1 in steps), None)

    @property
    def weights_in_words(self) -> str:
        if not self.dataset_fingerprint:
            return "imported"
        if self.step is None:
            return "exported by version 0.1, which did not record how far they were trained"
        which = "the best in validation" if self.is_best else "the last"
        if not self.stage:
            return f"{which}, from step {self.step:,}"
        unfinished = "" if self.is_best or self.step == self.steps else ": TRAINING IS UNFINISHED"
        return f"{which}, from step {self.step:,} of {self.steps:,}, in stage {self.stage.name}{unfinished}"

    @property
    def identity(self) -> str:
        """The same for all weights of a run, wherever it lies, and another if they would mean otherwise."""
        stored = self.to_json()
        meaning = stored["config"]["model"] | {"weights": ""}, vars(self.views), stored["vocabulary"]
        text = json.dumps([*meaning, self.config.seed, self.dataset_fingerprint], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def calibration_at(self, step: int) -> Calibration | None:
        return self.calibration if self.calibration and self.calibration.step == step else None

    def footage_trained_on(self, dataset: Dataset) -> SeenFootage:
        return SeenFootage.of(dataset, self.config.data.train_split, self.config.timeline.train)

    def informed_by(self, dataset: Dataset) -> Description:
        """With what `dataset` tells of the training, if it is the model's own. Format 1 recorded nothing."""
        if dataset.fingerprint != self.dataset_fingerprint or self.config.data.train_split not in dataset:
            return dataclasses.replace(self, seen=self.seen.renamed(dataset.former_footage))
        own = self.footage_trained_on(dataset)
        clips = sum(bool(clip.label) for clip in dataset[self.config.data.train_split])
        is_complete = self.seen.is_complete or (own.is_complete and not self.config.init_from)
        seen = dataclasses.replace(self.seen | own, is_complete=is_complete)
        return dataclasses.replace(self, training_clips=clips, seen=seen)

    def knows_what_it_saw_of(self, dataset: Dataset) -> bool:
        is_only_source = dataset.fingerprint == self.dataset_fingerprint and not self.config.init_from
        return is_only_source or (self.seen.is_complete and dataset.knows_footage)

    def with_precision(self, precision: str | None) -> Description:
        """With None, it keeps the one that it was trained in."""
        if precision is None:
            return self
        check_precision(precision)
        config = copy.deepcopy(self.config)
        config.run.dtype = precision
        return dataclasses.replace(self, config=config)

    @property
    def arithmetic(self) -> Arithmetic:
        return arithmetic(self.config.run.dtype)

    def build_model(self, stage: Stage | None = None) -> models.Recognizer:
        """With the head settings of `stage`, which by default is the one that the weights come from."""
        config, backbone, vocabulary, family = self.config, self.backbone, self.vocabulary, self._family
        stage = stage or self.stage
        settings = head_settings(config, stage.model if stage else {})
        dtype, products, _ = self.arithmetic
        # Flow is centred so that a flip, 255 − u, negates it, and scaled like the colours that it replaces.
        grey = Preprocessing(mean=(127.5,), std=(sum(self.preprocessing.std) / 3,))
        preprocessing = {"rgb": self.preprocessing, "flow": grey}
        shared = {"gate": family.gate, "remat": config.run.remat, "dtype": jnp.dtype(dtype)}
        encoders = {
            stream: models.Encoder(
                backbone, preprocessing[stream], branches, **shared, pool=config.model.grid_pooling
            )
            for stream, branches in family.branches(head_settings(config, {})).items()
        }
        classes = models.Classes(**{task: len(vocabulary.names(task)) for task in vocabulary.tasks})
        head = family(
            classes,
            settings,
            config.model.dictionary_size or backbone.classes or family.dictionary_size,
            vocabulary.pairs,
        )
        trained = {t for each in config.stages for t in settings_from(each, Stage).tasks(vocabulary.tasks)}
        supervised = tuple(task for task in vocabulary.tasks if task in trained)
        return models.Recognizer(
            head, encoders.get("rgb"), encoders.get("flow"), vocabulary.pairs, supervised, products
        )

    @property
    def _family(self) -> type[models.Head]:
        return models.FAMILIES[self.config.model.family]

    def abstract_inputs(self, *leading: int) -> dict[str, jax.ShapeDtypeStruct]:
        return {
            name: jax.ShapeDtypeStruct(shape, jnp.uint8)
            for name, shape in self.views.shapes(*leading).items()
        }

    def abstract_weights(self) -> Weights:
        """Every weight's shape and dtype, without computing any. A stage's settings may leave some unused."""
        model = dataclasses.replace(self, step=None).build_model()
        weights = flatten(jax.eval_shape(model.init, _any_key(), self.abstract_inputs(1)))
        return weights | self.abstract_temporal_weights()

    def abstract_temporal_weights(self) -> Weights:
        if not self.temporal:
            return {}
        inputs = jax.ShapeDtypeStruct((1, 1, self.temporal.inputs), jnp.float32), np.ones((1, 1), bool)
        head = TemporalHead(self.temporal, self.vocabulary)
        return as_part(flatten(jax.eval_shape(head.init, _any_key(), *inputs)), TEMPORAL)

    def to_json(self) -> dict[str, Any]:
        config = config_to_json(self.config)
        # Written out, so that a stored model never depends on a backbone's defaults.
        config["model"] |= {"mean": self.preprocessing.mean, "std": self.preprocessing.std}
        parts = {name: getattr(self, name).to_json() for name in ("frames", "vocabulary", "seen")}
        parts["calibration"] = self.calibration and dataclasses.asdict(self.calibration)
        parts["temporal"] = self.temporal and dataclasses.asdict(self.temporal)
        return {"format_version": FORMAT_VERSION, **vars(self), "config": config, **parts}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Description:
        NewerFormat.check("this model", stored["format_version"], FORMAT_VERSION)
        if stored["format_version"] == 1:
            stored = {**stored, **_ADDED_IN_VERSION_2}
        return cls(
            config_from_json(stored["config"]),
            Vocabulary.from_json(stored["vocabulary"]),
            FrameSettings.from_json(stored["frames"]),
            str(stored["dataset_fingerprint"]),
            float(stored["clip_seconds"]),
            int(stored["training_clips"]),
            SeenFootage.from_json(stored["seen"]),
            None if stored["step"] is None else int(stored["step"]),
            bool(stored["is_best"]),
            Calibration.from_json(stored["calibration"]) if stored.get("calibration") else None,
            TemporalSettings(**stored["temporal"]) if stored.get("temporal") else None,
        )


def _any_key() -> jax.ShapeDtypeStruct:
    """A real one would be compiled for, in every command that opens a model."""
    return jax.eval_shape(jax.random.key, 0)
