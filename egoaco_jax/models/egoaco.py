"""EgoACO's head: object, context and action descriptors, and the prediction from all three."""

from collections.abc import Mapping

import flax.linen as nn
from jax import Array

from egoaco_jax.errors import UserError
from egoaco_jax.models.cap import CAP, Dictionary, Pooled
from egoaco_jax.models.head import Head, register_family
from egoaco_jax.models.layers import centred
from egoaco_jax.models.lsta import LSTA
from egoaco_jax.models.prediction import MultiHead, Prediction, as_dictionary
from egoaco_jax.models.settings import Classes, HeadSettings


def _pooled_branches(settings: HeadSettings) -> tuple[str, ...]:
    """The branches behind the descriptors that follow the action's, in the action layer's order."""
    return tuple(name for name in (settings.context_descriptor, settings.object_descriptor) if name != "none")


@register_family("egoaco")
class EgoACO(Head):
    """Reads features [B, T, H, W, K]: one array for all branches, or one for each by name.

    Without the object and context descriptors it is CNN-LSTA. `dropout_keys` [B] turns dropout on.
    """

    poolings = ("cap", "attentional", "cam")

    @classmethod
    def branches(cls, settings: HeadSettings) -> dict[str, tuple[str, ...]]:
        return {"rgb": ("action", *dict.fromkeys(_pooled_branches(settings)))}

    @nn.compact
    def __call__(
        self, features: Array | Mapping[str, Array], dropout_keys: Array | None = None
    ) -> Prediction:
        settings, others = self.settings, _pooled_branches(self.settings)
        if not isinstance(features, Mapping):
            features = dict.fromkeys(("action", *others), features)
        planes, channels = settings.memory_planes, features["action"].shape[-1]
        classifier = MultiHead(
            Classes(*self.classes),
            settings,
            sizes=(planes,) + (channels,) * len(others),
            noun_descriptor=0 if settings.object_descriptor == "none" else -1,
            name="classifier",
        )
        borrowed = _class_weights(classifier, planes, channels) if settings.pooling == "cam" else {}

        pooled = {
            name: self._pool(name, features[name], borrowed.get(name)) for name in dict.fromkeys(others)
        }
        lsta = LSTA(settings, self.dictionary_size, name="lsta")
        pooled["action"], _ = lsta(features["action"], borrowed.get("action"))
        descriptors = [pooled[name].descriptor for name in ("action", *others)]
        return classifier(descriptors, dropout_keys).explained_by(**pooled)

    def _pool(self, branch: str, x: Array, dictionary: Dictionary | None) -> Pooled:
        """The active object descriptor of Eq. 9, or the scene context descriptor of Eq. 11."""
        form, (_, frames, height, width, _) = self.settings.form, x.shape
        entries, is_object = self.settings.entries(self.dictionary_size), branch == "object"
        pooled = CAP(entries, is_object, form.normalised_attention, name=branch)(x, dictionary)
        if form.averages_attended:
            divisor = frames * height * width
        else:
            divisor = 1 if is_object or form.sums_descriptors else frames
        return pooled._replace(descriptor=centred(self, pooled.descriptor / divisor, branch, form))


def _class_weights(classifier: MultiHead, planes: int, channels: int) -> dict[str, Dictionary]:
    """For class activation mapping: as each branch's dictionary, the layer that reads its descriptor."""
    if planes != channels:
        raise UserError(
            "--config.model.pooling=cam attends with the classifiers' weights, so the memory must be as "
            f"wide as the features: add --config.model.memory_planes={channels}"
        )
    context = as_dictionary(classifier.action, slice(planes, planes + channels))
    if not classifier.classes.verb:
        first, last = (as_dictionary(classifier.action, at) for at in (slice(planes), slice(-channels, None)))
        return {"action": first, "context": context, "object": last}
    verbs, nouns = as_dictionary(classifier.verb), as_dictionary(classifier.noun)
    return {"action": verbs, "context": context, "object": nouns}
