"""What a sweep finds."""

import dataclasses
import functools
from typing import Any

import numpy as np

from nncontrol.scenario import Scenario
from nncontrol.studies.sweep.journal import label
from nncontrol.studies.sweep.plan import Plan, keeping


@dataclasses.dataclass(repr=False)
class Outcome:
    """`figures` has an array for each metric, with an element for each run; a run that diverged has NaN."""

    scenario: Scenario
    plan: Plan
    metric: str  # that settings are ranked by
    figures: dict[str, np.ndarray]
    derived: dict[str, Any]  # the keys that the scenario left open, such as its PID, as all the runs have them
    retuned: bool  # whether each setting derived its own instead
    resumed: int = 0  # runs that an interrupted sweep had finished

    def __len__(self) -> int:
        return len(self.plan)

    @property
    def diverged(self) -> int:
        return int(self.figures["diverged"].sum())

    def by_setting(self, metric: str) -> np.ndarray:
        """A row for each setting and a column for each seed. A run that diverged is infinitely bad."""
        values = self.figures[metric].reshape(self.plan.settings, -1)
        return np.where(np.isnan(values), np.inf, values)

    @functools.cached_property
    def ranking(self) -> np.ndarray:
        """The settings' numbers, best first: by how many seeds diverged, and then by the median."""
        return np.lexsort((np.median(self.by_setting(self.metric), axis=1), self.by_setting("diverged").sum(axis=1)))

    def ranked(self, place: int) -> dict[str, Any]:
        number, seeds = int(self.ranking[place]), len(self.plan.seeds)
        runs = slice(number * seeds, (number + 1) * seeds)
        values = np.nan_to_num(self.figures[self.metric][runs], nan=np.inf, posinf=np.inf)
        return {
            "settings": self.labels(number),
            "median": float(np.median(values)),
            "worst": float(values.max()),
            "worst_seed": self.plan.seeds[int(values.argmax())],
            "diverged": int(self.figures["diverged"][runs].sum()),
        }

    def labels(self, number: int) -> dict[str, Any]:
        """A setting's values as numbers or text."""
        return {key: label(value) for key, value in self.plan.setting(number).items()}

    @property
    def best(self) -> dict[str, Any]:
        """As overrides for `load`."""
        return self._overrides(0)

    @property
    def worst(self) -> dict[str, Any]:
        return self._overrides(-1)

    def _overrides(self, place: int) -> dict[str, Any]:
        return self.derived | keeping(self.derived, self.plan.setting(int(self.ranking[place])))
