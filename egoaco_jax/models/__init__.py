"""The models, as plain Flax modules. The heads work on any backbone's features [B, T, H, W, K]."""

from egoaco_jax.models.cap import CAP
from egoaco_jax.models.egoaco import EgoACO
from egoaco_jax.models.encoder import Encoder
from egoaco_jax.models.lsta import LSTA, LSTACell
from egoaco_jax.models.lsta_gru import LSTAGRU
from egoaco_jax.models.prediction import Prediction
from egoaco_jax.models.recognizer import Recognizer
from egoaco_jax.models.settings import Classes, HeadSettings
from egoaco_jax.models.tsn import TSN, HFBlock
from egoaco_jax.models.two_stream import FlowStream, TwoStream

__all__ = [
    "CAP",
    "LSTA",
    "LSTAGRU",
    "TSN",
    "Classes",
    "EgoACO",
    "Encoder",
    "FlowStream",
    "HFBlock",
    "HeadSettings",
    "LSTACell",
    "Prediction",
    "Recognizer",
    "TwoStream",
]
