"""Everything about a model but its weights. Runs and exports store it, so later commands need no config."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from egoaco_jax import models
from egoaco_jax.backbones import BACKBONES, Preprocessing
from egoaco_jax.config import config_from_json, config_to_json, settings_from
from egoaco_jax.data.views import ViewSettings
from egoaco_jax.errors import UserError
from egoaco_jax.models.egoaco import pooled_branches
from egoaco_jax.video.frames import FrameSettings
from egoaco_jax.vocabulary import TASKS, Vocabulary
from egoaco_jax.weights import Weights, flatten

FORMAT_VERSION = 1
RUN_FILE = "run.json"  # where a run keeps its description
STREAMS = {
    "egoaco": ("rgb",),
    "lsta_gru": ("rgb",),
    "tsn": ("rgb",),
    "hf_tsn": ("rgb",),
    "flow": ("flow",),
    "two_stream": ("rgb", "flow"),
}


@dataclasses.dataclass(frozen=True)
class Description:
    config: ConfigDict
    vocabulary: Vocabulary
    frames: FrameSettings = dataclasses.field(default_factory=FrameSettings)  # how videos became frames
    dataset_fingerprint: str = ""
    clip_seconds: float = 2.0  # the median training clip, which suits a timeline's window

    @property
    def views(self) -> ViewSettings:
        model = self.config.model
        snippet = BACKBONES[model.backbone].snippet
        return settings_from(self.config.data, ViewSettings, streams=STREAMS[model.family], snippet=snippet)

    @property
    def preprocessing(self) -> Preprocessing:
        model = self.config.model
        own = BACKBONES[model.backbone].preprocessing
        return Preprocessing(model.mean or own.mean, model.std or own.std, own.bgr)

    def build_model(
        self,
        head_changes: Mapping[str, Any] | None = None,
        shares_conv5: bool = False,
        dtype: str | None = None,
    ) -> models.Recognizer:
        config, model = self.config, self.config.model
        settings = settings_from(model, models.HeadSettings, **(head_changes or {}))
        dtype = dtype or config.run.dtype
        if dtype == "auto":
            dtype = "float32" if jax.default_backend() == "cpu" else "bfloat16"
        shared = {"hf": model.family == "hf_tsn", "remat": config.run.remat, "dtype": jnp.dtype(dtype)}

        rgb = flow = None
        if "rgb" in STREAMS[model.family]:
            others = pooled_branches(settings) if model.family == "egoaco" else ()
            branches = ("action", *dict.fromkeys(others))
            rgb = models.Encoder(
                model.backbone, self.preprocessing, branches, shares_conv5=shares_conv5, **shared
            )
        if "flow" in STREAMS[model.family]:
            # Centred so that a flip, 255 − u, negates it; scaled like the colours that the stem learned from.
            grey = Preprocessing(mean=(127.5,), std=(sum(self.preprocessing.std) / 3,))
            flow = models.Encoder(model.backbone, grey, ("flow",), **shared)
        supervised = tuple(task for task in TASKS if any(task in stage.losses for stage in config.stages))
        return models.Recognizer(self._head(settings), rgb, flow, self.vocabulary.pairs, supervised)

    def _head(self, settings: models.HeadSettings) -> nn.Module:
        family = self.config.model.family
        dictionary_size = self.config.model.dictionary_size or BACKBONES[self.config.model.backbone].classes
        classes = models.Classes(*(len(self.vocabulary.names(task)) for task in TASKS))
        with_dictionary = {
            "egoaco": models.EgoACO,
            "lsta_gru": models.LSTAGRU,
            "two_stream": models.TwoStream,
        }
        if family in with_dictionary:
            return with_dictionary[family](classes, settings, dictionary_size)
        return (models.FlowStream if family == "flow" else models.TSN)(classes, settings)

    def abstract_inputs(self, *leading: int) -> dict[str, jax.ShapeDtypeStruct]:
        return {
            name: jax.ShapeDtypeStruct(shape, jnp.uint8)
            for name, shape in self.views.shapes(*leading).items()
        }

    def abstract_weights(self) -> Weights:
        """Every weight's shape and dtype, without computing any."""
        return flatten(jax.eval_shape(self.build_model().init, jax.random.key(0), self.abstract_inputs(1)))

    def to_json(self) -> dict[str, Any]:
        config = config_to_json(self.config)
        # Written out, so that a stored model never depends on a backbone's defaults.
        config["model"] |= {"mean": self.preprocessing.mean, "std": self.preprocessing.std}
        return {
            "format_version": FORMAT_VERSION,
            "config": config,
            "frames": self.frames.to_json(),
            "dataset_fingerprint": self.dataset_fingerprint,
            "clip_seconds": self.clip_seconds,
            "vocabulary": self.vocabulary.to_json(),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Description:
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(f"this model has format version {stored['format_version']}: upgrade egoaco-jax")
        return cls(
            config_from_json(stored["config"]),
            Vocabulary.from_json(stored["vocabulary"]),
            FrameSettings.from_json(stored["frames"]),
            stored["dataset_fingerprint"],
            stored["clip_seconds"],
        )
