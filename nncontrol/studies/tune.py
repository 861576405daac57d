"""The best PID for a scenario's plant, under a limit on peak sensitivity and one on noise in the command."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.errors import InputError
from nncontrol.reports import html
from nncontrol.reports.report import Report
from nncontrol.reports.tables import table
from nncontrol.scenario import Scenario, load
from nncontrol.simulation.result import Result
from nncontrol.synthesis.tuning.memory import NOISE, SENSITIVITY, tuned

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT_VERSION = 1
TOLERANCE = 1.005  # on the limits, for the rounding of the gains
EASED = "No PID was found within the limits, as is usual for an unstable plant, so they were eased."


@dataclass(repr=False)
class Tuning(Report):
    scenario: Scenario
    pid: dict[str, float | list[float]]  # as a scenario's `controller.pid`
    sensitivity: float  # the peak, at the worst operating point
    noise: float  # rms in the command, as a share of the actuator's range
    operating_points: int
    limits: dict[str, float]

    @property
    def title(self) -> str:
        return f"{self.scenario.name}: a tuned PID"

    @property
    def within_limits(self) -> bool:
        return all(getattr(self, name) <= TOLERANCE * limit for name, limit in self.limits.items())

    def run(self, *, trace: bool = True) -> Result:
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
        lines = [f"[controller]\n{assignment('pid', self.pid)}", table(*self._margins())]
        return "\n\n".join(lines if self.within_limits else [*lines, EASED])

    def _parts(self, picture: "html.Part") -> list["html.Part"]:
        repeat = html.Details("To repeat it", self.scenario.provenance())
        return [assignment("pid", self.pid), self._margins(), *[EASED] * (not self.within_limits), picture, repeat]

    def _margins(self) -> html.Table:
        points = self.operating_points
        where = f"worst of {points} operating points" if points > 1 else "at one operating point"
        rows = [
            ("peak sensitivity", f"{self.sensitivity:.2f}", f"{self.limits['sensitivity']:.2f}"),
            ("noise in the command, % of range", f"{100 * self.noise:.2f}", f"{100 * self.limits['noise']:.2f}"),
        ]
        return html.Table((where, "found", "limit"), rows)


def tune(
    scenario: str | Path | Scenario,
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


def assignment(key: str, value: Any) -> str:
    """As a line of a scenario file."""
    if isinstance(value, dict):
        value = f"{{ {', '.join(assignment(*item) for item in value.items())} }}"
    elif isinstance(value, str | bool | list):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return f"{key} = {value}"
