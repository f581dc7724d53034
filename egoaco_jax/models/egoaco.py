"""EgoACO's head: object, context and action descriptors, and the prediction from all three."""

from collections.abc import Mapping

import flax.linen as nn
from jax import Array

from egoaco_jax.models.cap import CAP, Dictionary, Pooled
from egoaco_jax.models.layers import centred
from egoaco_jax.models.lsta import LSTA
from egoaco_jax.models.prediction import MultiHead, Prediction, as_dictionary
from egoaco_jax.models.settings import Classes, HeadSettings


def pooled_branches(settings: HeadSettings) -> tuple[str, ...]:
    """The branches behind the descriptors that follow the action's, in the action layer's order."""
    return tuple(name for name in (settings.context_descriptor, settings.object_descriptor) if name != "none")


class EgoACO(nn.Module):
    """Reads features [B, T, H, W, K]: one array for all branches, or one for each by name.

    Without the object and context descriptors it is CNN-LSTA. `dropout_keys` [B] turns dropout on.
    """

    classes: Classes
    settings: HeadSettings = HeadSettings()
    dictionary_size: int = 1000

    @nn.compact
    def __call__(
        self, features: Array | Mapping[str, Array], dropout_keys: Array | None = None
    ) -> Prediction:
        settings, others = self.settings, pooled_branches(self.settings)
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
        borrowed = {}
        if settings.pooling == "cam":
            borrowed = {
                "action": as_dictionary(classifier.verb),
                "context": as_dictionary(classifier.action, slice(planes, planes + channels)),
                "object": as_dictionary(classifier.noun),
            }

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
