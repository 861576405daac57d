"""Is the network worth having? The scenario's controller beside everything simpler, on the same seeds."""

import itertools
import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.controllers.base import Controller
from nncontrol.controllers.pid import Pid
from nncontrol.errors import InputError
from nncontrol.scenario import Scenario, load
from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.metrics import relative_iae
from nncontrol.studies.compare.baselines import FeedForwardPid, RetunedPid, SlowedFeedForwardPid, fit_feed_forward
from nncontrol.studies.compare.outcome import Scores
from nncontrol.studies.compare.result import Comparison
from nncontrol.studies.runs import run_each, seed_range
from nncontrol.studies.tune import tune

MAX_RETUNINGS = 4
STRETCHES = 20  # of a run, for the plot
Overrides = dict[str, Any]


def compare(
    scenario: str | Path | Scenario,
    overrides: Mapping[str, Any] | None = None,
    *,
    seeds: int = 20,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> Comparison:
    """Run the scenario's controller and its baselines on `seeds` seeds, counting from the scenario's own."""
    loaded = load(scenario, overrides)
    chosen = seed_range(loaded, seeds)
    # Found once here, or every process would tune them again.
    loaded = loaded.with_settings({"controller.pid": loaded.gains().table()})
    settings, law = loaded.settings, loaded.draft.law
    once = [event.at for event in settings.events if not event.every]
    change = min((at for at in once if 0 < at < settings.duration), default=None)
    start, notes = change or settings.ticks // 2 * settings.period, list[str]()
    kind = settings.controller.kind
    name = kind.lower() if isinstance(kind, str) and ".py" not in kind else type(law).__name__
    name = "pid" if type(law) is Pid else name
    own: dict[str, Overrides] = {name: {}}  # first in order, and last so that it outranks the baseline of the same name
    entrants = own | _baselines(loaded, notes) | _twins(loaded, law, start, notes) | own
    variants = [keys | {"seed": seed} for keys in entrants.values() for seed in chosen]
    runs = iter(list(run_each(partial(_measure, start), loaded, variants, scheduler=scheduler, progress=progress)))
    return Comparison(loaded, name, change, {each: list(itertools.islice(runs, seeds)) for each in entrants}, notes)


def _baselines(scenario: Scenario, notes: list[str]) -> dict[str, Overrides]:
    """Each has what the scenario's controller has, but for its learning."""
    relax, timing = bool(getattr(scenario.draft.law, "relax", False)), scenario.resolve().timing
    plain: Overrides = {"controller.kind": "pid", "supervisor": None, "identifier": None, "learning": None}
    on_time = plain | {"controller.dead_time": timing.dead_time * scenario.settings.period}
    baselines = {"pid": on_time | {"controller.relax": relax}}
    if relax:  # in case that does it harm
        baselines["pid-unrelaxed"] = on_time | {"controller.relax": False}
    try:
        if retuned := _retuned(scenario, relax):
            baselines["pid-retuned"] = on_time | {"controller.kind": retuned}
    except InputError as error:
        notes.append(f"There is no retuned PID: {str(error).removeprefix('controller.pid: ')}.")
    kinds = [FeedForwardPid, *[SlowedFeedForwardPid] * (timing.delay < timing.dead_time)]
    fits = {kind: fit_feed_forward(scenario.with_settings(plain), kind) for kind in kinds}
    best = min(fits, key=lambda kind: fits[kind][1])
    return baselines | {"pid-feed-forward": plain | {"controller.kind": best(fits[best][0], relax)}}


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


def _measure(start: float, scenario: Scenario) -> Scores:
    settings, half_span = scenario.settings, scenario.plant.output.half_span
    simulation = Simulation(scenario, trace=False)
    before, after = simulation.window(0, start), simulation.window(start, settings.duration + settings.period)
    edges = np.linspace(0, settings.ticks, min(STRETCHES, settings.ticks) + 1).round() * settings.period
    stretches = [simulation.window(*span) for span in itertools.pairwise(edges)]
    result = simulation.run()
    if result.divergence:
        return Scores(math.inf, math.inf, math.inf, 0.0, math.inf, math.inf, np.full(len(stretches), np.inf))
    history = [relative_iae(stretch.metrics(), half_span) for stretch in stretches] / np.diff(edges) / len(half_span)
    late, whole = after.metrics(), result.metrics
    scores = relative_iae(late, half_span), relative_iae(before.metrics(), half_span)
    return Scores(whole["iae"], late["iae"], late["effort"], late["saturated"], *scores, history)
