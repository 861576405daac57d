"""Is the network worth having? The scenario's controller beside everything simpler, on the same seeds."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nncontrol.controllers.base import Controller
from nncontrol.controllers.pid import Pid
from nncontrol.errors import InputError
from nncontrol.reports.compare import RIVALS, WORTHWHILE
from nncontrol.scenario import Scenario, load
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.metrics import relative_iae
from nncontrol.studies.compare.rivals import FeedForwardPid, RetunedPid, SlowedFeedForwardPid, fit_feed_forward
from nncontrol.studies.runs import run_each
from nncontrol.studies.tune import tune

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT_VERSION = 1
MAX_SEEDS, MAX_RETUNINGS = 1000, 4
STRETCHES = 20  # of a run, for the plot
Overrides = dict[str, Any]


class Run(NamedTuple):
    """The figures of a run that diverged are infinite."""

    iae: float
    iae_after: float
    effort: float
    saturated: float
    score: float  # the IAE after the change, with each output as a share of its range
    score_before: float  # likewise, up to the change
    history: np.ndarray  # the mean error in each stretch, likewise

    @property
    def score_overall(self) -> float:
        return self.score_before + self.score


@dataclass(repr=False)
class Comparison:
    scenario: Scenario
    name: str  # of the scenario's own controller
    change: float | None  # the first event that does not repeat; with none, runs are judged on their second half
    runs: dict[str, list[Run]]  # for each controller, a run for each seed
    notes: list[str]

    def ratios(self, name: str, baseline: str = "pid", figure: str = "score") -> np.ndarray:
        """Seed by seed. Two equal figures give 1, even if both are zero or both infinite."""
        own, other = (np.array([getattr(run, figure) for run in self.runs[each]]) for each in (name, baseline))
        with np.errstate(all="ignore"):
            return np.where(np.isclose(own, other, rtol=0, atol=1e-12), 1.0, own / other)

    @property
    def controllers(self) -> dict[str, dict[str, Any]]:
        def figures(name: str) -> dict[str, Any]:
            runs = self.runs[name]
            each = {figure: [getattr(run, figure) for run in runs] for figure in ("iae", "iae_after", "effort")}
            each |= {"ratio": list(self.ratios(name)), "effort_ratio": list(self.ratios(name, figure="effort"))}
            each["ratio_before"] = list(self.ratios(name, figure="score_before"))
            return {
                **{f"{figure}_median": float(np.median(values)) for figure, values in each.items()},
                **{f"{figure}_worst": float(max(values)) for figure, values in each.items()},
                "saturated": float(np.median([run.saturated for run in runs])),
                "diverged": sum(math.isinf(run.iae) for run in runs),
            }

        return {name: figures(name) for name in self.runs}

    def against(self, baseline: str, figure: str = "score") -> float:
        """The median ratio of the scenario's own controller."""
        return float(np.median(self.ratios(self.name, baseline, figure)))

    @property
    def best_rival(self) -> str:
        return max((name for name in RIVALS if name in self.runs and name != self.name), key=self.against)

    @property
    def worth_having(self) -> bool:
        """Whether it is clearly better than all that does not learn, and no worse than the PID over the whole run."""
        if self.name == "pid" or self.controllers[self.name]["diverged"]:
            return False
        return self.against(self.best_rival) <= WORTHWHILE and self.against("pid", "score_overall") <= 1

    @property
    def verdict(self) -> str:
        from nncontrol.reports.compare import verdict

        return verdict(self)

    def summary(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "name": self.scenario.name,
            "controller": self.name,
            "seeds": len(self.runs[self.name]),
            "change": self.change,
            "controllers": self.controllers,
            "notes": self.notes,
            "worth_having": self.worth_having,
            "verdict": self.verdict,
            **self.scenario.provenance(),
        }

    def to_pandas(self) -> "DataFrame":
        """A row for each controller."""
        import pandas

        return pandas.DataFrame.from_dict(self.controllers, orient="index")

    def plot(self) -> "Figure":
        from nncontrol.reports.compare_plot import draw

        return draw(self)

    def save(self, folder: str | Path) -> None:
        """Write compare.json, compare.png and report.html."""
        from nncontrol.reports.compare import save

        save(self, Path(folder))

    def __repr__(self) -> str:
        from nncontrol.reports.compare import text

        return text(self)

    def _repr_html_(self) -> str:
        from nncontrol.reports import compare, html

        return html.fragment(compare.title(self), compare.parts(self, self.plot()))


def compare(
    scenario: "str | Path | Scenario",
    overrides: Mapping[str, Any] | None = None,
    *,
    seeds: int = 20,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> Comparison:
    """Run the scenario's controller and its baselines on `seeds` seeds, counting from the scenario's own."""
    if not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"seeds: give from 1 to {MAX_SEEDS:,}, not {seeds}")
    loaded = load(scenario, overrides)
    # Found once here, or every process would tune them again.
    loaded = loaded.with_settings({"controller.pid": loaded.gains().table()})
    settings, law = loaded.settings, loaded.draft.law
    once = [event.at for event in settings.events if not event.every]
    change = min((at for at in once if 0 < at < settings.duration), default=None)
    start, notes = change or settings.ticks // 2 * settings.period, list[str]()
    kind = settings.controller.kind
    name = kind.lower() if isinstance(kind, str) and ".py" not in kind else type(law).__name__
    name = "pid" if type(law) is Pid else name
    own: dict[str, Overrides] = {name: {}}  # first in order, and last so that it outranks the rival of the same name
    entrants = own | _rivals(loaded, notes) | _twins(loaded, law, start, notes) | own
    variants = [keys | {"seed": settings.seed + i} for keys in entrants.values() for i in range(seeds)]
    runs = iter(list(run_each(partial(_measure, start), loaded, variants, scheduler=scheduler, progress=progress)))
    return Comparison(loaded, name, change, {each: list(itertools.islice(runs, seeds)) for each in entrants}, notes)


def _rivals(scenario: Scenario, notes: list[str]) -> dict[str, Overrides]:
    """Each has what the scenario's controller has, but for its learning."""
    relax, timing = bool(getattr(scenario.draft.law, "relax", False)), scenario.resolve().timing
    plain: Overrides = {"controller.kind": "pid", "supervisor": None, "identifier": None, "learning": None}
    on_time = plain | {"controller.dead_time": timing.dead_time * scenario.settings.period}
    rivals = {"pid": on_time | {"controller.relax": relax}}
    if relax:  # in case that does it harm
        rivals["pid-unrelaxed"] = on_time | {"controller.relax": False}
    try:
        if retuned := _retuned(scenario, relax):
            rivals["pid-retuned"] = on_time | {"controller.kind": retuned}
    except InputError as error:
        notes.append(f"There is no retuned PID: {str(error).removeprefix('controller.pid: ')}.")
    kinds = [FeedForwardPid, *[SlowedFeedForwardPid] * (timing.delay < timing.dead_time)]
    fits = {kind: fit_feed_forward(scenario.with_settings(plain), kind) for kind in kinds}
    best = min(fits, key=lambda kind: fits[kind][1])
    return rivals | {"pid-feed-forward": plain | {"controller.kind": best(fits[best][0], relax)}}


def _retuned(scenario: Scenario, relax: bool) -> RetunedPid | None:
    """Tuned anew for the plant as each lasting change leaves it."""
    settings, changes, plants = scenario.settings, Overrides(), {}
    for event in sorted(settings.events, key=lambda event: event.at):
        if event.plant and not event.duration and not event.every and event.at < settings.duration:
            changes |= {f"plant.{key}": value for key, value in event.plant.items()}
            plants[math.ceil(event.at / settings.period - 1e-9)] = dict(changes)
    if len(plants) > MAX_RETUNINGS:
        raise InputError(f"the plant changes more than {MAX_RETUNINGS} times")
    later = tuple(tune(scenario, keys).pid for keys in plants.values())
    return RetunedPid(tuple(plants), later, relax) if plants else None


def _twins(scenario: Scenario, law: Controller, start: float, notes: list[str]) -> dict[str, Overrides]:
    twins: dict[str, Overrides] = {}
    if type(law).learn is not Controller.learn:
        twins["no-learning"] = {"learning": {"freeze_at": 0.0}}
        if scenario.settings.cpu.target or scenario.settings.cpu.learn_time:
            twins["no-learning"]["cpu.learn_time"] = 0.0
        if getattr(law, "hidden", None):
            try:
                Simulation(scenario.with_settings(linear := {"controller.hidden": list[int]()}), trace=False)
                twins["no-hidden"] = linear
            except InputError as error:
                notes.append(f"This law does not run without hidden units: {error}")
        if scenario.settings.learning.mode != "frozen":
            twins["frozen"] = {"learning.freeze_at": start}
    return twins


def _measure(start: float, scenario: Scenario) -> Run:
    settings, half_span = scenario.settings, scenario.plant.output.half_span
    simulation = Simulation(scenario, trace=False)
    before, after = simulation.window(0, start), simulation.window(start, settings.duration + settings.period)
    edges = np.linspace(0, settings.ticks, min(STRETCHES, settings.ticks) + 1).round() * settings.period
    stretches = [simulation.window(*span) for span in itertools.pairwise(edges)]
    result = simulation.run()
    if result.divergence:
        return Run(math.inf, math.inf, math.inf, 0.0, math.inf, math.inf, np.full(len(stretches), np.inf))
    history = [relative_iae(stretch.metrics(), half_span) for stretch in stretches] / np.diff(edges) / len(half_span)
    late, whole = after.metrics(), result.metrics
    scores = relative_iae(late, half_span), relative_iae(before.metrics(), half_span)
    return Run(whole["iae"], late["iae"], late["effort"], late["saturated"], *scores, history)
