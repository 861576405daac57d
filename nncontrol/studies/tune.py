"""The best PID for a scenario's plant, under a limit on peak sensitivity and one on noise in the command."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.errors import InputError
from nncontrol.scenario import Scenario, load
from nncontrol.synthesis.tuning.memory import NOISE, SENSITIVITY, tuned

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from nncontrol.simulation.result import Result

FORMAT_VERSION = 1
TOLERANCE = 1.005  # on the limits, for the rounding of the gains


@dataclass(repr=False)
class Tuning:
    scenario: Scenario
    pid: dict[str, Any]  # as a scenario's `controller.pid`
    sensitivity: float  # the peak, at the worst operating point
    noise: float  # rms in the command, as a share of the actuator's range
    operating_points: int
    limits: dict[str, float]

    @property
    def within_limits(self) -> bool:
        return all(getattr(self, name) <= TOLERANCE * limit for name, limit in self.limits.items())

    def run(self, *, trace: bool = True) -> "Result":
        """The whole scenario under this PID."""
        return self.scenario.with_settings({"controller.kind": "pid", "controller.pid": self.pid}).run(trace=trace)

    def summary(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name != "scenario"}
        figures["within_limits"] = self.within_limits
        return {"version": FORMAT_VERSION, "name": self.scenario.name, **figures, **self.scenario.provenance()}

    def to_pandas(self) -> "DataFrame":
        """The gains, with a row for each loop."""
        import pandas

        return pandas.DataFrame({name: np.atleast_1d(gain) for name, gain in self.pid.items()})

    def plot(self) -> "Figure":
        return self.run().plot()

    def __repr__(self) -> str:
        from nncontrol.reports.tune import text

        return text(self)

    def _repr_html_(self) -> str:
        from nncontrol.reports import html, tune

        return html.fragment(f"{self.scenario.name}: a tuned PID", tune.parts(self, self.plot()))


def tune(
    scenario: "str | Path | Scenario",
    overrides: Mapping[str, Any] | None = None,
    *,
    sensitivity: float = SENSITIVITY,
    noise: float = NOISE,
    scheduler: str | None = None,
) -> Tuning:
    """The PID of least IAE on the unchanged plant, whatever gains the scenario gives. The answer is remembered.

    `sensitivity` limits the peak of 1 / (1 + L), and `noise` the command's rms noise as a share of its range.
    """
    if not 1 < sensitivity < math.inf:
        raise InputError(f"sensitivity: must be above 1, not {sensitivity}; 1.4 is cautious and 2 is bold")
    if not 0 < noise <= 1:
        raise InputError(f"noise: must be a share of the actuator's range, above 0 and at most 1, not {noise}")
    loaded = load(scenario, overrides)
    return Tuning(
        loaded, *tuned(loaded.draft, sensitivity, noise, scheduler), limits={"sensitivity": sensitivity, "noise": noise}
    )
