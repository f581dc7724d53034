"""The state dict of the authors' PyTorch EgoACO, in our layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def head_params(state: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The parameters of `models.EgoACO`, from the keys under `consensus.`."""

    def kernel(*names: str) -> np.ndarray:
        """PyTorch's separate gate convolutions as one."""
        return np.concatenate([state[f"lsta.conv_{name}.weight"] for name in names]).transpose(2, 3, 1, 0)

    def bias(*names: str) -> np.ndarray:
        return np.concatenate([state[f"lsta.conv_{name}.bias"] for name in names])

    def linear(name: str) -> dict[str, np.ndarray]:
        return {"kernel": state[f"{name}.weight"].T, "bias": state[f"{name}.bias"]}

    def dictionary(name: str) -> dict[str, np.ndarray]:
        prefix = f"attention_weights_{name}"
        return {"entries": state[f"{prefix}.weight"], "bias": state[f"{prefix}_bias"]}

    from_map, from_residual = ([f"{gate}_{source}" for gate in "ifao"] for source in ("cam", "s"))
    return {
        "object": dictionary("noun"),
        "context": dictionary("context"),
        "lsta": {
            "cap": {"entries": state["lsta.attention_weights.weight"], "bias": state["lsta.attention_bias"]},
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
                "memory_entries": state["lsta.output_pooling_clasifier.weight"].T,
                "choice_coupling": state["lsta.coupling_fc.weight"].T,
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
