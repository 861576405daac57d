"""The learning modes side by side."""

from nncontrol.studies.latency.result import Latency
from nncontrol.studies.latency.study import latency

__all__ = ["Latency", "latency"]
