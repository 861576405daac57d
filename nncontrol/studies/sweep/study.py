"""Runs a scenario over a grid or random draws of its keys, across seeds."""

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.errors import InputError, suggestion
from nncontrol.files import check_writable, to_json, write_files
from nncontrol.reports.csv_text import numbers_csv
from nncontrol.scenario import Scenario, load
from nncontrol.studies.derived import derived_settings
from nncontrol.studies.runs import run_each, seed_range
from nncontrol.studies.sweep.inputs import digest_of_code, digest_of_data, variants
from nncontrol.studies.sweep.journal import Journal
from nncontrol.studies.sweep.plan import MAX_RUNS, Between, Plan, PlannedRuns, listed
from nncontrol.studies.sweep.result import Sweep

FILES = ("runs.csv", "sweep.json", "plot.png", "report.html")
RETUNE = "--retune tunes for each setting"
REPEATS_WITHIN = 1e-6  # another processor rounds the last digits otherwise


def sweep(
    scenario: str | Path | Scenario,
    vary: Mapping[str, Iterable[Any] | Between] | None = None,
    *,
    seeds: int = 1,
    draws: int | None = None,
    metric: str = "iae",
    out: str | Path | None = None,
    traces: bool = False,
    retune: bool = False,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> Sweep:
    """Run every combination of the values in `vary`, with `draws` draws of its `Between`s, for each of `seeds` seeds.

    With `out` it writes its files there, each run's trace too with `traces`, and carries on if it was interrupted.
    A scenario without gains gets one PID, tuned for it as written, or with `retune` one for each setting.
    """
    scenario, vary = load(scenario), dict(vary or {})
    chosen = _seeds(scenario, vary.pop("seed", None), seeds)
    plan = Plan(vary, chosen, draws)
    if out is None and traces:
        raise InputError("traces are written to files, so they need a folder in `out`")
    if out is not None:
        check_writable(Path(out), FILES)
    derived = {} if retune else _derived(scenario, plan, scheduler)
    result = Sweep(load(scenario, derived), plan, metric, {}, derived, retune)
    current = result.scenario.with_settings({})  # with its data files as they are now, as other processes read them
    data = digest_of_data(current, plan)
    journal = None if out is None else Journal(Path(out), _identity(result, traces, data))
    with journal.opened() if journal else contextlib.nullcontext():
        if journal:
            _resume(result, journal, current, scheduler)
        _run(result, journal, current, traces, scheduler, progress)
        # Twice, because a plant that draws random numbers as it is made never holds the same.
        if data != (latest := digest_of_data(current, plan)) and latest == digest_of_data(current, plan):
            if journal:
                journal.discard()
            raise InputError("a file that the scenario reads changed during the sweep, so run it again")
        if journal:
            write_files(journal.folder, {FILES[0]: journal.content(), **result.files(FILES[1:])})
    return result


def _derived(scenario: Scenario, plan: Plan, scheduler: str | None) -> dict[str, Any]:
    """A gain that is varied takes the place of its own among those of the tuned PID."""
    gains = [key for key in plan.keys if key.startswith("controller.pid.")]
    others = ({key: value for key, value in setting.items() if key not in gains} for setting in plan.trials())
    loops = set()

    def counted(variant: Scenario) -> Scenario:
        loops.add(len(variant.plant.output.low))
        return variant

    try:
        derived = derived_settings(scenario, map(counted, variants(scenario, others)), scheduler)
    except InputError as error:
        if not str(error).startswith("controller.pid: "):
            raise
        if not gains:
            raise InputError(f"{error}. A sweep tunes once, for the scenario as written; {RETUNE}") from error
        return {}
    if "controller.pid" in derived and loops != {len(scenario.plant.output.low)}:
        raise InputError(f"controller.pid: one PID cannot serve plants with different numbers of outputs; {RETUNE}")
    return derived


def _seeds(scenario: Scenario, varied: Any, count: int) -> Sequence[int]:
    if varied is None:
        return seed_range(scenario, count, MAX_RUNS)
    if count != 1:
        raise InputError("give either a number of seeds or a list of them, not both")
    return [scenario.with_settings({"seed": seed}).settings.seed for seed in listed("seed", varied)]


def _identity(result: Sweep, traces: bool, data: str) -> str:
    """Changes with anything that could change a row."""
    code = digest_of_code(result.scenario, result.plan)
    return hashlib.sha256(to_json([result.definition(), result.plan.keys, traces, code, data]).encode()).hexdigest()


def _resume(result: Sweep, journal: Journal, scenario: Scenario, scheduler: str | None) -> None:
    rows, first = journal.rows(), len(result.plan.keys) + 1
    if header := next(rows, None):
        _make_columns(result, header[first:])
    for run, row in enumerate(rows):
        for column, text in zip(result.figures.values(), row[first:], strict=True):
            column[run] = float(text)
        result.resumed += 1
    if result.resumed and not _repeats(result, scenario, scheduler):
        journal.discard()
        result.figures, result.resumed = {}, 0


def _repeats(result: Sweep, scenario: Scenario, scheduler: str | None) -> bool:
    """Whether the first and last finished runs still give their rows: a file opened during a run is in no digest."""
    runs = range(0, result.resumed, max(result.resumed - 1, 1))
    again = run_each(_measure, scenario, PlannedRuns(result.plan, runs, result.derived), scheduler=scheduler)
    now = [[figures.get(name, math.nan) for name in result.figures] for figures, _ in again]
    then = [[column[run] for column in result.figures.values()] for run in runs]
    return np.allclose(now, then, rtol=REPEATS_WITHIN, atol=0, equal_nan=True)


def _make_columns(result: Sweep, names: Sequence[str]) -> None:
    if result.metric not in names:
        raise InputError(f"there is no metric '{result.metric}'; {suggestion(result.metric, names)}")
    result.figures = {name: np.full(len(result.plan), np.nan) for name in names}


def _run(
    result: Sweep,
    journal: Journal | None,
    scenario: Scenario,
    traces: bool,
    scheduler: str | None,
    progress: Callable[[float], None] | None,
) -> None:
    plan = result.plan
    remainder = PlannedRuns(plan, range(result.resumed, len(plan)), result.derived)
    answers: Any = run_each(functools.partial(_measure, trace=traces), scenario, remainder, scheduler=scheduler)
    with contextlib.closing(answers):
        for run, (figures, trace) in enumerate(answers, result.resumed):
            if not result.figures:
                _make_columns(result, list(figures))
                if journal:
                    journal.clear_earlier(FILES)
                    journal.append([*plan.keys, "seed", *figures])
            values = [figures.get(name, math.nan) for name in result.figures]
            for column, value in zip(result.figures.values(), values, strict=True):
                column[run] = value
            if journal:
                if trace:
                    write_files(journal.folder / "traces" / str(run + 1), {"trace.csv": trace})
                journal.append([*plan[run].values(), *values])
            if progress:
                progress((run + 1) / len(plan))


def _measure(scenario: Scenario, *, trace: bool = False) -> tuple[dict[str, float], bytes | None]:
    result = scenario.run(trace=trace)
    timing = {name: value for name, value in (result.timing or {}).items() if isinstance(value, int | float)}
    figures = result.metrics | timing
    if result.divergence:  # the little error of a run that ended early must not pass for good tracking
        figures = dict.fromkeys(figures, math.nan)
    ending = {"diverged": int(bool(result.divergence)), "ticks": result.ticks}
    return figures | ending, b"".join(numbers_csv(result.columns())) if trace else None
