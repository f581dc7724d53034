"""A backbone's published PyTorch weights, by download or from a file, in our layout."""

import re

import jax
import jax.numpy as jnp
import numpy as np

from egoaco_jax.backbones import BACKBONES, Published, StateDict
from egoaco_jax.errors import UserError
from egoaco_jax.files import on_disk
from egoaco_jax.models.encoder import Encoder, Place
from egoaco_jax.store.downloads import check_hash, download
from egoaco_jax.store.state_dicts import TrackedState, read_state_dict
from egoaco_jax.weights import flatten

# Checkpoints of whole models wrap the backbone and rename its classifier.
_RENAMINGS = (
    (r"^((module|_orig_mod|model|net|backbone|base_model)\.)+", ""),
    (r"^(new_fc|last_linear|classifier|head|head\.fc|cls_head\.fc_cls)\.(?=weight$|bias$)", "fc."),
)


def plain_key(key: str, published: Published) -> str:
    for pattern, replacement in (*_RENAMINGS, *published.renamings):
        key = re.sub(pattern, replacement, key)
    return key


class Pretrained:
    def __init__(self, backbone: str, published: Published, state: StateDict, source: str) -> None:
        self.backbone, self._published, self.source = backbone, published, source
        self.state = TrackedState({plain_key(key, published): x for key, x in state.items()}, self._mismatch)

    def weight(self, place: Place) -> np.ndarray:
        assert place.block, "a gate has no published weights"
        return self._published.read(self.state, place.block.label, place.path)

    def classifier(self) -> tuple[np.ndarray, np.ndarray]:
        """The classifier's weights [C, K] and biases [C]."""
        weights, classes = self.state["fc.weight"], self._published.classes
        if len(weights) != classes:
            raise self._mismatch(f"its classifier has {len(weights)} classes, not {classes}")
        return weights, self.state["fc.bias"].ravel()

    def check(self, size: int) -> None:
        """Refuses another network's weights, even a deeper one's, which has every key that ours needs."""
        backbone = BACKBONES[self.backbone]
        encoder = Encoder(backbone, backbone.preprocessing, ("any",))
        frames = jax.ShapeDtypeStruct((1, backbone.snippet, size, size, 3), jnp.uint8)
        for name, like in flatten(jax.eval_shape(encoder.init, jax.random.key(0), frames)).items():
            place = encoder.locate(*name.split("/")[1:])
            if (found := self.weight(place).shape) != like.shape:
                *units, kind = place.path
                module = ".".join([place.block.label, *units]).strip(".") if place.block else ""
                raise self._mismatch(
                    f"the {kind} of {module or place.stage} has shape {found}, not {like.shape}"
                )
        layers = {key.partition(".")[0] for key in self.state.read}
        modules = {key.rpartition(".")[0] for key in self.state.read}
        for key in self.state.unread:
            is_another_module = key.partition(".")[0] in layers and key.rpartition(".")[0] not in modules
            if is_another_module or key in self._published.foreign:
                raise self._mismatch(f"it also has {key}")

    def _mismatch(self, cause: str) -> UserError:
        return UserError(
            f"{self.source} does not hold {self.backbone} weights: {cause}. "
            "Check that --config.model.weights and --config.model.backbone belong together"
        )


def load_pretrained(backbone: str, file: str = "", size: int = 224) -> Pretrained:
    """The weights in `file`, or else the backbone's published ones, for frames of `size` pixels."""
    published = BACKBONES[backbone].published
    if published is None:
        raise UserError(f"{backbone} cannot read pretrained weights: pass --config.model.weights=random")
    if not file and not published.source:
        raise UserError(f"{backbone} has no weights to download: pass --config.model.weights=FILE")
    path = on_disk(file, "--config.model.weights").expanduser() if file else download(published.source)
    check_hash(path, published.source)  # also in the cache, where people put a file by hand
    pretrained = Pretrained(backbone, published, read_state_dict(path, published.unused), str(path))
    pretrained.check(size)
    return pretrained
