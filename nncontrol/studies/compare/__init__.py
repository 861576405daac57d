"""A controller beside fair baselines."""

from nncontrol.studies.compare.result import Comparison
from nncontrol.studies.compare.study import compare

__all__ = ["Comparison", "compare"]
