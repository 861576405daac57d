"""Holds scenarios to their limits and their baselines."""

import functools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from nncontrol.errors import InputError
from nncontrol.files import write_atomically
from nncontrol.scenario import Scenario, built_in_scenarios, load
from nncontrol.settings.reading import read_toml
from nncontrol.studies.check.baseline import SUFFIX, Baseline, baseline_path, read_baseline, recorded
from nncontrol.studies.check.figures import GAP, Figures, SeedFigures, measure, summarised
from nncontrol.studies.check.result import Check, refuse_foreign_files, save
from nncontrol.studies.check.verdict import Row, Verdict
from nncontrol.studies.derived import derived_settings
from nncontrol.studies.runs import run_each

Source = str | Path | Scenario
FAILURES = Path("nncontrol-failures")
NUDGES = (1e-8, 2e-8, 3e-8)  # of the output's range, added to the sensor's noise
NEEDS = {
    "overshoot": "a set point that steps and then holds",
    "settling_time": "a set point that steps and then holds",
    "recovery_time": "an event during the run",
    "deadline_misses": "a [cpu] table",
    "prediction_rmse": "an [identifier] table",
}


def check(
    *sources: Source,
    overrides: Mapping[str, Any] | None = None,
    update: bool = False,
    seeds: int | None = None,
    out: str | Path | None = None,
    junit: str | Path | None = None,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> Check:
    """Check scenarios, files or folders of them; by default, the built-in ones.

    `update` records their baselines. `out` gets a report, and the plots of failures that otherwise go to
    ./nncontrol-failures.
    """
    settings = dict(overrides or {}) | ({} if seeds is None else {"expect.seeds": seeds})
    scenarios = {name: load(source, settings) for name, source in _named(sources).items()}
    baselines = {name: read_baseline(scenario, replacing=update) for name, scenario in scenarios.items()}
    if update and not all(scenario.path for scenario in scenarios.values()):
        raise InputError("a baseline is kept beside its scenario's file, and this scenario has none")
    unheld = [name for name in scenarios if not (update or baselines[name] or scenarios[name].settings.expect.limits())]
    if unheld:
        raise InputError(
            f"{', '.join(unheld)}: nothing to check; give limits in [expect], or record a baseline with --update"
        )
    refuse_foreign_files(Path(out) if out else None, Path(junit) if junit else None)

    result, new = Check([]), {}
    told = progress and (lambda part: progress((len(result.verdicts) + part) / len(scenarios)))
    run = functools.partial(run_each, scheduler=scheduler, progress=told)
    for name, scenario in scenarios.items():
        try:
            derived = derived_settings(scenario, [scenario], scheduler)
            verdict, baseline = _judge(name, load(scenario, derived), baselines[name], update, run)
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        result.verdicts.append(verdict)
        if baseline and verdict.recorded:
            new[verdict.recorded] = baseline
    for path, baseline in new.items():
        write_atomically(path, baseline.text())
    save(result, Path(out or FAILURES), report=bool(out), junit=Path(junit) if junit else None)
    return result


def assert_tracks(
    scenario: Source,
    overrides: Mapping[str, Any] | None = None,
    *,
    seeds: int | None = None,
    out: str | Path | None = None,
    **limits: Any,
) -> Check:
    """`check`, for a test: raises AssertionError with what failed. `limits` are further keys of [expect]."""
    __tracebackhide__ = True  # so that pytest points at the caller
    settings = dict(overrides or {}) | {f"expect.{key}": limit for key, limit in limits.items()}
    result = check(scenario, overrides=settings, seeds=seeds, out=out)
    if not result:
        raise AssertionError(repr(result))
    return result


def _named(sources: tuple[Source, ...]) -> dict[str, Source]:
    known = built_in_scenarios()
    named: dict[str, Source] = {} if sources else dict(known)
    for source in sources:
        if isinstance(source, Scenario):
            named[source.name if source.name not in named else f"{source.name} {len(named) + 1}"] = source
        elif not Path(source).is_dir():
            named[Path(source).as_posix()] = source
        elif found := list(_scenarios_in(Path(source))):
            named |= {path.as_posix(): path for path in found}
        elif source in known:  # the folder only shares its name, as `run arm --out arm` leaves it
            named[str(source)] = known[str(source)]
        else:
            raise InputError(f"{source} holds no scenario")
    return named


def _scenarios_in(folder: Path) -> Iterator[Path]:
    for root, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and not Path(root, name, "pyvenv.cfg").exists())
        for path in (Path(root, name) for name in sorted(files) if name.endswith(".toml") and name[0] != "."):
            if not path.name.endswith(SUFFIX) and read_toml(path).keys() & {"plant", "period", "reference", "expect"}:
                yield path


def _judge(
    name: str, scenario: Scenario, old: Baseline | None, update: bool, run: Callable[..., Iterator[SeedFigures]]
) -> tuple[Verdict, Baseline | None]:
    """The verdict, and the baseline to record. A baseline is compared over as many seeds as it was recorded with."""
    started, expect = time.perf_counter(), scenario.settings.expect
    held, limits = None if update else old, expect.limits()
    gap = any(figure == GAP for figure, _ in limits) or bool(held and GAP in held.figures)
    seeds = [{"seed": scenario.settings.seed + i} for i in range(max(expect.seeds, held.seeds if held else 0))]
    usual_errors = dict(enumerate(held.usual_errors if held else [], scenario.settings.seed))
    runs = list(run(functools.partial(measure, gap=gap, usual_errors=usual_errors), scenario, seeds))
    worst = max(runs, key=lambda run: run.figures.get("iae", np.inf))
    verdict, new = Verdict(name, scenario, len(runs), worst.seed, 0.0), None
    if worst.divergence:
        verdict.divergence = f"Seed {worst.seed}: {worst.divergence}"
    else:
        figures = summarised(runs[: expect.seeds])
        for figure, _ in limits.keys() - figures.keys():
            raise InputError(f"expect: {figure} needs {NEEDS[figure.rpartition('.')[2]]}")
        verdict.rows = _rows(scenario, figures, summarised(runs[: held.seeds]) if held else {}, old, len(runs) == 1)
        if update:
            again = list(run(functools.partial(measure, gap=gap), scenario, _nudged(scenario, seeds)))
            nudged = [summarised(again[i : i + len(seeds)]) for i in range(0, len(again), len(seeds))]
            new, verdict.recorded = recorded(runs, nudged), baseline_path(scenario)
            if new.touchiness() > expect.tolerance / 2:
                verdict.notes.append(
                    f"Last-digit differences move this loop's IAE by {new.touchiness():.0%}, so another machine may "
                    "fail it; raise expect.seeds or expect.tolerance."
                )
        elif not old:
            verdict.notes.append("It has no baseline; --update records one.")
        if failed := verdict.failures:
            verdict.worst_seed = max(runs, key=lambda run: run.figures.get(failed[0].figure, 0)).seed
    verdict.seconds = time.perf_counter() - started
    return verdict, new


def _nudged(scenario: Scenario, seeds: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The same runs again, with differences as small as another machine's."""
    span = scenario.plant.output.high - scenario.plant.output.low
    noises = [(scenario.settings.sensor.noise + nudge * span).tolist() for nudge in NUDGES]
    return [{"sensor.noise": noise} | seed for noise in noises for seed in seeds]


def _rows(scenario: Scenario, figures: Figures, comparable: Figures, old: Baseline | None, single: bool) -> list[Row]:
    """`comparable` are the figures over the baseline's seeds; with none, the baseline is shown but not enforced."""
    was, limits, rows = old.was() if old else {}, scenario.settings.expect.limits(), []
    for figure in dict.fromkeys(name for name, _ in [*figures, *was]):
        for statistics in [("median", "worst")] if single else [("median",), ("worst",)]:
            keys, label = [(figure, each) for each in statistics], "" if single else statistics[0]
            shown = Row(figure, label, was.get(keys[0]), figures.get(keys[0]), None, None)
            held = [shown._replace(limit=limits[key], source="expect") for key in keys if key in limits]
            if old and comparable and keys[0] in was:
                limit = old.limit(*keys[0], scenario)
                held.append(shown._replace(now=comparable.get(keys[0]), limit=limit, source="baseline"))
            rows.append(min(held, key=lambda row: (row.passed, row.limit), default=shown))
    return rows
