"""The figures that `check` takes from a scenario's runs."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from nncontrol.errors import InputError
from nncontrol.scenario import Scenario
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.recovery import ErrorProfile
from nncontrol.studies.check.steps import StepResponses

Figures = dict[tuple[str, str], float]  # by name, and by statistic over the seeds
STATISTICS: dict[str, Callable[[list[float]], float]] = {"median": statistics.median, "worst": max}
GAP = "fixed_point_gap"


class SeedFigures(NamedTuple):
    seed: int
    figures: dict[str, float]
    divergence: str | None
    usual_error: float | None = None  # before the first event


def measure(scenario: Scenario, *, gap: bool, usual_errors: Mapping[int, float] | None = None) -> SeedFigures:
    """With `gap` it runs again in the other arithmetic. `usual_errors` are the baseline's, by seed."""
    settings = scenario.settings
    simulation = Simulation(scenario, trace=False)
    steps, profile = StepResponses(simulation, settings.expect.settling_band), ErrorProfile(simulation)
    windows = {
        name: simulation.window(window.start, window.end or settings.duration + settings.period)
        for name, window in settings.expect.windows.items()
    }
    for name, window in windows.items():
        if window.first >= window.end:
            raise InputError(f"expect.windows.{name}: holds no tick of a run of {settings.duration:g} s")
    result = simulation.run()
    if result.divergence:
        return SeedFigures(settings.seed, {}, str(result.divergence))
    figures = _held(result.metrics) | steps.figures(0, settings.ticks)
    # Tracking better before the event must not raise the bar for recovering from it.
    yardstick = max(profile.usual_error, (usual_errors or {}).get(settings.seed, 0.0))
    if (recovery := profile.recovery_time(yardstick)) is not None:
        figures["recovery_time"] = recovery
    if result.timing:
        figures["deadline_misses"] = result.timing["deadline_misses"]
    if gap:
        figures[GAP] = _gap(scenario, figures["iae"])
    for name, window in windows.items():
        within = _held(window.metrics()) | steps.figures(window.first, window.end)
        figures |= {f"{name}.{figure}": value for figure, value in within.items()}
    figures = {name: math.inf if math.isnan(value) else value for name, value in figures.items()}
    return SeedFigures(settings.seed, figures, None, None if recovery is None else profile.usual_error)


def _held(metrics: Mapping[str, float]) -> dict[str, float]:
    return {name: value for name, value in metrics.items() if name != "saturated"}


def _gap(scenario: Scenario, iae: float) -> float:
    """How far fixed point's IAE lies from float's, as a fraction of float's."""
    is_fixed = scenario.settings.cpu.arithmetic == "fixed"
    other = scenario.with_settings({"cpu.arithmetic": "float64" if is_fixed else "fixed"}).run(trace=False)
    fixed, floating = (iae, other.metrics["iae"]) if is_fixed else (other.metrics["iae"], iae)
    return math.inf if other.divergence else abs(fixed - floating) / max(floating, math.ulp(0))


def summarised(runs: Sequence[SeedFigures]) -> Figures:
    names = dict.fromkeys(name for run in runs for name in run.figures)
    return {
        (name, statistic): float(function([run.figures[name] for run in runs if name in run.figures]))
        for name in names
        for statistic, function in STATISTICS.items()
    }
