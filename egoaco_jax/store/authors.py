"""The state dict of the authors' PyTorch EgoACO, in our layout."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from egoaco_jax.backbones.resnet import read_resnet
from egoaco_jax.config import default_config
from egoaco_jax.description import Description
from egoaco_jax.errors import UserError
from egoaco_jax.models import Recognizer
from egoaco_jax.store.descriptions import check_shapes
from egoaco_jax.store.state_dicts import TrackedState
from egoaco_jax.vocabulary import PAIR_TASKS
from egoaco_jax.weights import Weights, flatten

# By the first convolution's planes, whether blocks are bottlenecks, and the blocks in layer3.
_RESNETS = {
    (64, False, 2): "resnet18",
    (64, False, 6): "resnet34",
    (64, True, 6): "resnet50",
    (64, True, 23): "resnet101",
    (4, False, 1): "resnet_tiny",
}
_RESNET_STRIDE = 32
_BRANCH_LAYERS = {"action": "layer4", "object": "layer4_noun", "context": "layer4_context"}
_UNUSED = re.compile(r"consensus\.attention_weights\..*|base_model\..*\.num_batches_tracked")


class Checkpoint:
    """Reads the authors' keys, and refuses any that nothing has asked for."""

    def __init__(self, state: Mapping[str, np.ndarray], source: str) -> None:
        self._source = source
        self._complaint = f"{source} is not a state dict of the authors' EgoACO"
        state = {key.removeprefix("module."): value for key, value in state.items()}  # DataParallel's
        self._state = TrackedState(state, lambda cause: UserError(f"{self._complaint}: {cause}"))

    def _size(self, key: str, axis: int) -> int:
        if self._state[key].ndim <= axis:
            raise UserError(f"{self._complaint}: {key} has shape {self._state[key].shape}")
        return self._state[key].shape[axis]

    @property
    def class_counts(self) -> dict[str, int]:
        return {task: self._size(f"consensus.{task}_classifier.weight", 0) for task in PAIR_TASKS}

    def config(self) -> ConfigDict:
        """The paper's recipe, with this checkpoint's sizes."""
        blocks = {key.split(".")[2] for key in self._state if key.startswith("base_model.layer3.")}
        has_bottlenecks = "base_model.layer1.0.bn3.weight" in self._state
        kind = self._size("base_model.conv1.weight", 0), has_bottlenecks, len(blocks)
        if kind not in _RESNETS:
            raise UserError(
                f"{self._complaint}: with {len(blocks)} blocks in layer3, it is no ResNet that we have"
            )
        config, memory = default_config(), "consensus.lsta.output_pooling_clasifier.weight"
        config.model.backbone = _RESNETS[kind]
        config.model.memory_entries, config.model.memory_planes = self._size(memory, 0), self._size(memory, 1)
        config.model.dictionary_size = self._size("consensus.lsta.attention_bias", 0)
        config.data.size = _RESNET_STRIDE * self._size("consensus.lsta.attention_bias", 1)
        return config

    def weights(self, description: Description) -> Weights:
        model = description.build_model()
        names = filter(model.locate, description.abstract_weights())
        try:
            weights = {name: self._backbone_weight(model, name) for name in names}
            weights |= flatten({"params": {"head": head_params(self._state, "consensus.")}})
        except ValueError as error:
            raise UserError(f"{self._complaint}: its convolutions do not fit together ({error})") from None
        if unknown := [key for key in self._state.unread if not _UNUSED.fullmatch(key)]:
            raise UserError(
                f"{self._complaint}: it also has {', '.join(unknown[:5])} ({len(unknown)} in all)"
            )
        check_shapes(weights, description, self._complaint)
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise UserError(f"{self._source} has weights that are not finite: its training diverged")
        return weights

    def _backbone_weight(self, model: Recognizer, name: str) -> np.ndarray:
        place = model.locate(name)
        assert place and place.block
        label = place.block.label.replace("layer4", _BRANCH_LAYERS[place.branch or "action"])
        return read_resnet(self._state, f"base_model.{label}".rstrip("."), place.path)


def head_params(state: Mapping[str, np.ndarray], prefix: str = "") -> dict[str, Any]:
    """The parameters of `models.EgoACO`, from the authors' keys for the head."""

    def get(key: str) -> np.ndarray:
        return state[prefix + key]

    def kernel(*names: str) -> np.ndarray:
        """PyTorch's separate gate convolutions as one."""
        return np.concatenate([get(f"lsta.conv_{name}.weight") for name in names]).transpose(2, 3, 1, 0)

    def bias(*names: str) -> np.ndarray:
        return np.concatenate([get(f"lsta.conv_{name}.bias") for name in names])

    def linear(name: str) -> dict[str, np.ndarray]:
        return {"kernel": get(f"{name}.weight").T, "bias": get(f"{name}.bias")}

    def dictionary(name: str) -> dict[str, np.ndarray]:
        key = f"attention_weights_{name}"
        return {"entries": get(f"{key}.weight"), "bias": get(f"{key}_bias")}

    from_map, from_residual = ([f"{gate}_{source}" for gate in "ifao"] for source in ("cam", "s"))
    return {
        "object": dictionary("noun"),
        "context": dictionary("context"),
        "lsta": {
            "cap": {"entries": get("lsta.attention_weights.weight"), "bias": get("lsta.attention_bias")},
            "residual": {
                "gates": {
                    "kernel": np.concatenate([kernel(*from_map), kernel(*from_residual)], axis=2),
                    "bias": bias(*from_residual),
                }
            },
            "from_y": {"kernel": kernel("i_x", "f_x", "c_x"), "bias": bias("i_x", "f_x", "c_x")},
            "cell": {
                # Unlike the other gates', the output gate's "x" reads h and its "c" the attended memory.
                "from_h": {"kernel": kernel("i_c", "f_c", "c_c", "o_x")},
                "from_memory": {"kernel": kernel("o_c"), "bias": bias("o_x")},
                "memory_entries": get("lsta.output_pooling_clasifier.weight").T,
                "choice_coupling": get("lsta.coupling_fc.weight").T,
            },
        },
        "classifier": {
            "verb": linear("verb_classifier"),
            "noun": linear("noun_classifier"),
            "action": linear("action_classifier"),
            "action_to_verb": linear("action_verb_bias"),
            "action_to_noun": linear("action_noun_bias"),
        },
    }
