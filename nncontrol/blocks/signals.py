"""What a control law sees at each tick. Every signal is scaled so that its range is -1 to 1."""

from dataclasses import dataclass, replace
from typing import Self

from nncontrol.compiler import Array

SATURATED = 0.99999  # a command beyond this is at a limit


@dataclass
class Signals:
    """Given only the first two, the reference is at rest."""

    reference: Array  # what the output should be now
    measured: Array
    ahead: Array = None  # the reference at the first tick that this command can affect
    rate: Array = 0.0  # of `ahead`, for each time scale
    curvature: Array = 0.0  # of `ahead`, for each time scale squared
    setpoint: Array = None  # as commanded
    disturbances: Array = None  # a vector, if any are measured
    applied: Array = None  # the last command; on the first tick, the one to start from
    scored: Array = None  # the scenario's own reference, if the law has been given a slower one
    regained: Array = False  # whether a measured disturbance is back after a time-out

    def __post_init__(self) -> None:
        self.ahead = self.reference if self.ahead is None else self.ahead
        self.setpoint = self.ahead if self.setpoint is None else self.setpoint

    @property
    def error(self) -> Array:
        return self.reference - self.measured

    def as_scored(self) -> Self:
        return self if self.scored is None else replace(self, reference=self.scored)

    def of(self, loops: int | slice) -> Self:
        """Those of some loops. Disturbances belong to all."""
        own = {name: signal for name, signal in vars(self).items() if name not in ("disturbances", "regained")}
        return replace(self, **{name: signal[loops] for name, signal in own.items() if signal is not None})
