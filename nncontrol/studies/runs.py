"""Runs a scenario under many sets of overrides."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from nncontrol.errors import InputError
from nncontrol.parallel.job import Job
from nncontrol.parallel.spread import spread
from nncontrol.scenario import Scenario

MAX_SEEDS = 1000
Answer = TypeVar("Answer")


def run_each(
    measure: Callable[[Scenario], Answer],
    scenario: Scenario,
    variants: Sequence[Mapping[str, Any]],
    *,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
) -> Iterator[Answer]:
    """`measure` of the scenario under each set of overrides, in order, on every core or on a Dask cluster.

    `measure` may run in another process, so it gives all that it finds in its answer, which must pickle.
    """
    job = Job(_Variants(measure, scenario), variants, scenario.settings.ticks, scenario.files)
    return spread(job, scheduler, progress)


def seed_range(scenario: Scenario, count: int, most: int = MAX_SEEDS) -> range:
    """Counting up from the scenario's own."""
    if not 1 <= count <= most:
        raise InputError(f"seeds: give from 1 to {most:,}, not {count}")
    return range(scenario.settings.seed, scenario.settings.seed + count)


class _Variants:
    """A new seed alone is a cheap copy, so the other keys are applied only when they change."""

    def __init__(self, measure: Callable[[Scenario], Any], scenario: Scenario) -> None:
        self.measure, self.scenario = measure, scenario
        self.latest: tuple[dict[str, Any], Scenario] = {}, scenario

    def __call__(self, overrides: Mapping[str, Any]) -> Any:
        others, (latest, scenario) = {key: value for key, value in overrides.items() if key != "seed"}, self.latest
        if others.keys() != latest.keys() or not all(_same(others[key], latest[key]) for key in others):
            scenario = self.scenario.with_settings(others)
            self.latest = others, scenario
        return self.measure(scenario.with_settings({"seed": overrides["seed"]}) if "seed" in overrides else scenario)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Variants, (self.measure, self.scenario)


def _same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and (one == other if type(one) in (int, float, str) else one is other)
