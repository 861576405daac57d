"""The best PID for a scenario's plant, under a limit on peak sensitivity and one on noise in the command."""

import contextlib
import copy
import json
import math
import zlib
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.compiler.cache import cache_folder
from nncontrol.controllers.base import Gains
from nncontrol.errors import InputError
from nncontrol.files import write_atomically
from nncontrol.scenario import Scenario, load
from nncontrol.simulation import assembly
from nncontrol.simulation.equivalence import traced_operations
from nncontrol.simulation.reuse import reused, reusing_programs
from nncontrol.studies.runs.contents import digest_of_contents
from nncontrol.studies.tune.trial import Trial

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from nncontrol.simulation.result import Result

FORMAT_VERSION = 1
SENSITIVITY, NOISE = 1.8, 0.02
TOLERANCE = 1.005  # on the limits, for the rounding of the gains

_remembered: dict[Any, dict[str, Any]] = {}
_only_asking = ContextVar("only_asking", default=False)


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
    found = copy.deepcopy(_remembered_or_found(Trial(loaded, scheduler), float(sensitivity), float(noise)))
    return Tuning(loaded, **found, limits={"sensitivity": sensitivity, "noise": noise})


def _remembered_or_found(trial: Trial, *limits: float) -> dict[str, Any]:
    """Only a trace shows all that a plant computes, so the gains of one that runs in Python never go to disk."""
    path = None
    with contextlib.suppress(InputError):
        operations = reused((trial.plant,), lambda: digest_of_contents(traced_operations(trial.plant)))
        path = cache_folder() / "tuned" / f"{trial.fingerprint([operations, limits])}.json"
        if found := _remembered.get(path) or _read(path):
            return found
    in_python = type(trial.plant.plant), trial.fingerprint([trial.plant.plant, limits])
    if found := _remembered.get(in_python):
        return found
    from nncontrol.studies.tune.strategy import find_pid  # here, because SciPy is slow to import

    with reusing_programs():
        found, path = find_pid(trial, *limits), None if trial.runs_in_python else path
    _remembered[path or in_python] = found
    if path:
        with contextlib.suppress(OSError):
            write_atomically(path, json.dumps({"version": FORMAT_VERSION, "found": found, "seal": _seal(found)}))
    return found


def _read(path: Path) -> dict[str, Any] | None:
    try:
        stored = json.loads(path.read_bytes())
        return stored["found"] if stored["seal"] == _seal(stored["found"]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _seal(found: dict[str, Any]) -> int:
    """One wrong digit would still be a PID."""
    return zlib.crc32(json.dumps(found).encode())


class _GainsWanted(BaseException):
    """Not an Exception, which would be taken for a mistake in the user's law."""


def tuned_gains(scenario: Scenario) -> Gains:
    """For a scenario that gives none: a vector of each gain, with an element for each loop."""
    if _only_asking.get():
        raise _GainsWanted
    return Gains(**{name: np.atleast_1d(np.array(gain, float)) for name, gain in tune(scenario).pid.items()})


def needs_tuning(scenario: Scenario) -> bool:
    """Whether it gives no gains, and its controller wants some. Only setting that up can tell."""
    if scenario.settings.controller.pid:
        return False
    token = _only_asking.set(True)
    try:
        assembly.control_unit(scenario, assembly.converters(scenario, counts=False), pretrained=False)
    except _GainsWanted:
        return True
    finally:
        _only_asking.reset(token)
    return False
