"""What a comparison measured, and whether the network is worth having."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nncontrol.scenario import Scenario

BASELINES = {
    "pid": "the PID",
    "pid-unrelaxed": "the PID without relax",
    "pid-retuned": "a retuned PID",
    "pid-feed-forward": "a PID with fixed feed-forward",
    "no-learning": "the same law without learning",
}
WORTHWHILE = 0.9  # of a simpler controller's error


class Scores(NamedTuple):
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
class Outcome:
    scenario: Scenario
    name: str  # of the scenario's own controller
    change: float | None  # the first event that does not repeat; with none, runs are judged on their second half
    runs: dict[str, list[Scores]]  # for each controller, a run for each seed
    notes: list[str]

    @property
    def judged(self) -> str:
        return f"from {self.change:g} s" if self.change else "in the second half"

    def ratios(self, name: str, baseline: str = "pid", figure: str = "score") -> np.ndarray:
        """Seed by seed. Two equal figures give 1, even if both are zero or both infinite."""
        own, other = (np.array([getattr(run, figure) for run in self.runs[each]]) for each in (name, baseline))
        with np.errstate(all="ignore"):
            return np.where(np.isclose(own, other, rtol=0, atol=1e-12), 1.0, own / other)

    @property
    def controllers(self) -> dict[str, dict[str, float]]:
        def figures(name: str) -> dict[str, float]:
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
    def best_baseline(self) -> str:
        return max((name for name in BASELINES if name in self.runs and name != self.name), key=self.against)

    @property
    def worth_having(self) -> bool:
        """Whether it is clearly better than all that does not learn, and no worse than the PID over the whole run."""
        if self.name == "pid" or self.controllers[self.name]["diverged"]:
            return False
        return self.against(self.best_baseline) <= WORTHWHILE and self.against("pid", "score_overall") <= 1
