"""What is simulated and exported, as immutable data."""

from nncontrol.system.draft import Draft
from nncontrol.system.system import Resolvable, System, Timing

__all__ = ["Draft", "Resolvable", "System", "Timing"]
