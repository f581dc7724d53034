"""The sizes and switches of the heads. The defaults are the paper's EgoACO."""

import dataclasses
from typing import NamedTuple


class Classes(NamedTuple):
    """How many each task has. Single labels are actions, with no verbs or nouns."""

    verb: int = 0
    noun: int = 0
    action: int = 0


@dataclasses.dataclass(frozen=True)
class Formulation:
    """Where the printed equations, the authors' code and our variant for small datasets differ."""

    # Eq. 11 and 18 sum and the action logits are averaged; the authors' code does the opposite.
    sums_descriptors: bool = False
    # The authors' code averages softmax ⊙ x over the positions, where Eq. 6 sums.
    averages_attended: bool = False
    # Eq. 29 attends to the memory over space; the authors' code scales it by channel.
    spatial_memory_attention: bool = False
    kaiming_init: bool = False
    # Divides activation maps by √K, and scales attended features back to the features' own size.
    normalised_attention: bool = False
    # Subtracts the mean feature from what attention passes on: SGD crawls on all that ReLU features share.
    centred_features: bool = False
    clip_norm: float | None = None


FORMULATIONS = {
    "printed": Formulation(sums_descriptors=True, spatial_memory_attention=True, kaiming_init=True),
    "released": Formulation(averages_attended=True),
    "stable": Formulation(normalised_attention=True, centred_features=True, clip_norm=10.0),
}


@dataclasses.dataclass(frozen=True)
class HeadSettings:
    formulation: str = "released"
    memory_planes: int = 512  # M
    memory_entries: int = 300  # D
    dropout: float = 0.5
    # "cap" picks from a dictionary, "attentional" has one entry, "cam" borrows the classifiers' weights.
    pooling: str = "cap"
    recurrent_attention: bool = True  # Eq. 24–26
    output_gating: bool = True  # Eq. 22 in place of Eq. 21
    coupling: bool = True  # Eq. 23
    # The branch that gives each descriptor: "object", "context", or "none" to go without.
    object_descriptor: str = "object"
    context_descriptor: str = "context"
    bias_control: bool = True  # action logits feed the verb and noun logits
    flow_attention: bool = True  # off while the flow stream learns verbs alone

    @property
    def form(self) -> Formulation:
        return FORMULATIONS[self.formulation]

    def entries(self, dictionary_size: int) -> int:
        return 1 if self.pooling == "attentional" else dictionary_size
