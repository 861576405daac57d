"""A scenario's recorded figures: the file beside it, and how far each may rise."""

import json
import math
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from nncontrol.errors import InputError
from nncontrol.scenario import Scenario
from nncontrol.settings.expect import MAX_SEEDS
from nncontrol.settings.reading import read_toml, validate
from nncontrol.settings.section import Section
from nncontrol.studies.check.figures import GAP, STATISTICS, Figures, SeedFigures, summarised

SUFFIX = ".baseline.toml"
MARK = "# Recorded by `nncontrol check --update`."
LEGEND = "# Median and worst are over the seeds; spread is how far they moved when the runs were nudged."
ROUNDING = 1e-5  # of a recorded figure, at most
SPREADS = 2.0  # that a figure may rise by, where that is more than its tolerance
MOST_WIDENING = 1.6  # of the tolerance of a median error, so that 10% is caught however touchy the loop
# A figure that one moment of the run decides gets several times the tolerance of one that sums the run.
TOLERANCES = {"max_error": 3, "overshoot": 3, "settling_time": 5, "recovery_time": 10, GAP: 10, "effort": 2}

Figure = Annotated[float, Field(allow_inf_nan=True, ge=0), AfterValidator(lambda value: float(f"{value:.6g}"))]


class Recorded(Section):
    median: Figure
    worst: Figure
    spread: Figure = 0.0


class Baseline(Section):
    version: Literal[1]
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)]
    usual_errors: list[Figure] = Field(default_factory=list)  # for each seed, what `recovery_time` was judged by
    figures: Annotated[dict[str, Recorded], Field(min_length=1)]

    def was(self) -> Figures:
        return {(name, kind): getattr(figure, kind) for name, figure in self.figures.items() for kind in STATISTICS}

    def limit(self, name: str, statistic: str, scenario: Scenario) -> float:
        was, spread = getattr(self.figures[name], statistic), self.figures[name].spread
        kind = _kind(name)
        if kind == "deadline_misses" or math.isinf(was):
            return was
        tolerance = was * (scenario.settings.expect.tolerance * TOLERANCES.get(kind, 1) + ROUNDING)
        widened = SPREADS * spread
        if kind in ("rmse", "iae") and statistic == "median":
            widened = min(widened, MOST_WIDENING * tolerance)
        return was + max(tolerance, widened, _negligible(kind, scenario))

    def touchiness(self) -> float:
        """The fraction of the median IAE that last-digit differences can move it by."""
        iae = self.figures["iae"]
        return iae.spread / iae.median if iae.median else 0.0

    def text(self) -> str:
        lines = [MARK, LEGEND, f"version = {self.version}", f"seeds = {self.seeds}"]
        lines += [f"usual_errors = {self.usual_errors}"] if self.usual_errors else []
        lines += ["", "[figures]"]
        for name, figure in self.figures.items():
            key = name if name.isascii() and name.isidentifier() else json.dumps(name, ensure_ascii=False)
            lines.append(f"{key} = {{ median = {figure.median}, worst = {figure.worst}, spread = {figure.spread} }}")
        return "\n".join(lines) + "\n"


def _kind(name: str) -> str:
    """`loaded.rmse_2` is an `rmse`."""
    return name.rpartition(".")[2].rstrip("_0123456789")


def _negligible(kind: str, scenario: Scenario) -> float:
    """A rise that means nothing even from zero."""
    settings, plant = scenario.settings, scenario.plant
    error = 1e-9 * float(plant.output.half_span.max())
    return {
        "iae": error * settings.duration,
        "effort": 1e-9 * float(plant.input.half_span.max()) * settings.ticks,
        "overshoot": 0.005,
        "settling_time": 2.5 * settings.period,
        "recovery_time": 0.01 * settings.duration,
        GAP: 0.03,
    }.get(kind, error)


def recorded(runs: list[SeedFigures], nudged: list[Figures]) -> Baseline:
    figures = summarised(runs)

    def spread(name: str) -> float:
        pairs = [(figures[name, kind], other.get((name, kind))) for kind in STATISTICS for other in nudged]
        moves = [abs(now - then) for now, then in pairs if then is not None and now != then]
        return float(f"{max(moves, default=0):.2g}")

    table = {
        name: Recorded(median=figures[name, "median"], worst=figures[name, "worst"], spread=spread(name))
        for name, _ in figures
    }
    usual = [run.usual_error * (1 + ROUNDING) for run in runs if run.usual_error is not None]
    return Baseline(version=1, seeds=len(runs), usual_errors=usual, figures=table)


def baseline_path(scenario: Scenario) -> Path | None:
    return scenario.path and scenario.path.with_name(scenario.path.stem + SUFFIX)


def read_baseline(scenario: Scenario, *, replacing: bool) -> Baseline | None:
    """A damaged one, as after a bad merge, counts as none if it is about to be replaced."""
    path = baseline_path(scenario)
    if not path or not path.exists():
        return None
    try:
        return validate(Baseline, read_toml(path))
    except InputError as error:
        with path.open("rb") as file:
            is_ours = MARK.encode() in file.read(4096)
        if replacing and is_ours:
            return None
        advice = "record it again with --update" if is_ours else "it was not written by nncontrol, so move it away"
        raise InputError(f"{path} is not a baseline that this version can read ({error}); {advice}") from error
