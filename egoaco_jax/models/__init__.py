"""The models, as plain Flax modules. The heads work on any backbone's features [B, T, H, W, K]."""

from egoaco_jax.models.cap import CAP
from egoaco_jax.models.egoaco import EgoACO
from egoaco_jax.models.encoder import Encoder
from egoaco_jax.models.guided import GuidedEgoACO, GuidedSettings
from egoaco_jax.models.head import FAMILIES, Head, register_family
from egoaco_jax.models.lsta import LSTA, LSTACell
from egoaco_jax.models.lsta_gru import LSTAGRU
from egoaco_jax.models.prediction import MultiHead, Prediction
from egoaco_jax.models.probe import Probe
from egoaco_jax.models.recognizer import Recognizer
from egoaco_jax.models.settings import Classes, HeadSettings
from egoaco_jax.models.tsn import TSN, HFBlock
from egoaco_jax.models.two_stream import FlowStream, TwoStream

FAMILIES.load_shipped()

__all__ = [
    "CAP",
    "FAMILIES",
    "LSTA",
    "LSTAGRU",
    "TSN",
    "Classes",
    "EgoACO",
    "Encoder",
    "FlowStream",
    "GuidedEgoACO",
    "GuidedSettings",
    "HFBlock",
    "Head",
    "HeadSettings",
    "LSTACell",
    "MultiHead",
    "Prediction",
    "Probe",
    "Recognizer",
    "TwoStream",
    "register_family",
]
