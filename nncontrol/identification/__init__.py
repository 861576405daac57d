"""Logs in, plant model out."""

from nncontrol.identification.excitation import Stimulus, excite
from nncontrol.identification.identifier import identify
from nncontrol.identification.model import Model
from nncontrol.identification.model_file import load_model, save_model
from nncontrol.identification.result import Identification
from nncontrol.identification.score import Score
from nncontrol.logs import Record

__all__ = [
    "Identification",
    "Model",
    "Record",
    "Score",
    "Stimulus",
    "excite",
    "identify",
    "load_model",
    "save_model",
]
