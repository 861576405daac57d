"""Which runs a sweep makes, worked out from a run's number so that none need be stored."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.errors import InputError

MAX_RUNS = 10_000_000
MOST_TRIALS = 200


@dataclass(frozen=True)
class Between:
    """A key to draw at random: evenly, or with `log` evenly in its logarithm. `whole` draws integers, ends included."""

    low: float
    high: float
    log: bool = False
    whole: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise InputError(f"a range must rise from low to high, unlike {self.low:g} to {self.high:g}")
        if self.log and self.low <= 0:
            raise InputError(f"a logarithmic range must lie above zero, unlike {self.low:g} to {self.high:g}")
        if self.whole and (self.low % 1 or self.high % 1):
            raise InputError(f"a range of whole numbers must end at them, unlike {self.low:g} to {self.high:g}")

    def at(self, fraction: float) -> float:
        low, high = self.low, self.high + self.whole
        value = low * (high / low) ** fraction if self.log else low + (high - low) * fraction
        return math.floor(min(value, self.high)) if self.whole else value


class Plan(Sequence[dict[str, Any]]):
    """Each point of the grid, with each draw, with each seed; the seed changes fastest."""

    def __init__(self, vary: Mapping[str, Iterable[Any] | Between], seeds: Sequence[int], draws: int | None) -> None:
        self.keys, self.seeds = list(vary), seeds
        self.ranges = {key: values for key, values in vary.items() if isinstance(values, Between)}
        self.grid = {key: listed(key, values) for key, values in vary.items() if key not in self.ranges}
        if bool(self.ranges) != (draws is not None) or (draws is not None and draws < 1):
            raise InputError("random draws need both a range to draw from and a number of draws, from 1 up")
        self.draws = draws or 1
        self.settings = self.draws * math.prod(map(len, self.grid.values()))
        if not 1 <= (runs := self.settings * len(seeds)) <= MAX_RUNS:
            raise InputError(f"that makes {runs:,} runs; a sweep has from 1 to {MAX_RUNS:,}")
        self.fractions = np.random.default_rng(seeds[0]).random((self.draws, len(self.ranges)))

    def setting(self, number: int) -> dict[str, Any]:
        number, draw = divmod(number, self.draws)
        chosen = {key: self.ranges[key].at(float(self.fractions[draw, i])) for i, key in enumerate(self.ranges)}
        for key, values in reversed(self.grid.items()):
            number, index = divmod(number, len(values))
            chosen[key] = values[index]
        return {key: chosen[key] for key in self.keys}

    def __len__(self) -> int:
        return self.settings * len(self.seeds)

    def __getitem__(self, run: Any) -> Any:
        number, seed = divmod(range(len(self))[run], len(self.seeds))
        return self.setting(number) | {"seed": self.seeds[seed]}

    def trials(self) -> Iterable[dict[str, Any]]:
        """Settings to validate before any run: all of a small sweep's, and of a large one's each key's ends."""
        if self.settings <= MOST_TRIALS:
            yield from map(self.setting, range(self.settings))
        ends = {key: [span.at(0), span.at(1)] for key, span in self.ranges.items()}
        yield (first := self.setting(0))
        for key, values in (self.grid | ends).items():
            for value in values if len(values) <= 100 else [*values[:50], *values[-50:]]:
                yield first | {key: value}


class PlannedRuns(Sequence[dict[str, Any]]):
    """Some of a plan's runs, as overrides for a scenario that has the `derived` settings."""

    def __init__(self, plan: Plan, runs: range, derived: Mapping[str, Any]) -> None:
        self.plan, self.runs, self.derived = plan, runs, derived

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, index: Any) -> Any:
        return keeping(self.derived, self.plan[self.runs[index]])


def keeping(derived: Mapping[str, Any], setting: dict[str, Any]) -> dict[str, Any]:
    """The setting, with each derived key put back where it would remove it, as by replacing its whole table."""
    for key, value in derived.items():
        table, _, name = key.partition(".")
        if isinstance(setting.get(table), Mapping):
            setting = setting | {table: {name: value, **setting[table]}}
        if key in setting and setting[key] is None:
            setting = setting | {key: value}
    return setting


def listed(key: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{key}: give a list of values to try, not {values!r:.60}")
    if not (items := [value.tolist() if hasattr(value, "tolist") else value for value in values]):
        raise InputError(f"{key}: give at least one value to try")
    return items
