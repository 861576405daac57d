"""A controller beside its baselines: a table, a sentence and files."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.reports import html
from nncontrol.reports.report import SavableReport
from nncontrol.reports.tables import cell, table
from nncontrol.studies.compare.outcome import BASELINES, WORTHWHILE, Outcome
from nncontrol.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT_VERSION = 1
WORSE = 1.05  # times the PID's error
BUSY = 1.5  # times the PID's effort
SATURATED = 0.25  # of the ticks


class Comparison(Outcome, SavableReport):
    FILES = ("compare.json", "compare.png", "report.html")

    @property
    def title(self) -> str:
        return f"{self.scenario.name}: median (worst) of {counted(len(self.runs[self.name]), 'seed')}"

    @property
    def verdict(self) -> str:
        before, when = self.against("pid", "score_before"), f"Before {self.change:g} s" if self.change else "At first"
        worse = f" {when} it was worse than the PID, with {before:.2f} times its error."
        return _answer(self) + worse * (WORSE < before < math.inf)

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
        from nncontrol.studies.compare.plot import draw

        return draw(self, self.title.replace(" (worst)", ""))

    def __repr__(self) -> str:
        return "\n\n".join([self.title, table(*_table(self)), *self.notes, self.verdict])

    def _parts(self, picture: "html.Part") -> list["html.Part"]:
        repeat = html.Details("To repeat it", self.scenario.provenance())
        return [self.verdict, _table(self), *self.notes, picture, repeat]


def _table(study: Outcome) -> html.Table:
    def pair(figures: dict[str, Any], name: str, form: Any = cell) -> str:
        both = (figures[f"{name}_{which}"] for which in ("median", "worst"))
        return "{} ({})".format(*("diverged" if np.isinf(value) else form(value) for value in both))

    ratio = "{:.2f}".format
    rows = [
        [name, pair(row, "iae"), pair(row, "iae_after"), pair(row, "ratio", ratio), pair(row, "effort_ratio", ratio)]
        for name, row in study.controllers.items()
    ]
    return html.Table(["", "IAE, whole run", f"IAE {study.judged}", "against PID", "effort against PID"], rows)


def _answer(study: Outcome) -> str:
    own, seeds, best = study.controllers[study.name], len(study.runs[study.name]), study.best_baseline
    against = {name: study.against(name) for name in study.runs if name != study.name}
    if study.name == "pid":
        if against[best] * WORTHWHILE > 1:
            return f"This scenario has no network; {BASELINES[best]} would have {1 / against[best]:.2f} of its error."
        return "This scenario has no network, and no other PID here does clearly better."
    subject = "The network" if "no-learning" in against else "This controller"
    if own["diverged"]:
        return f"{subject} is not worth having: the loop diverged on {own['diverged']} of {seeds} seeds."
    if against["pid"] > WORTHWHILE:
        cause = f", and the actuator is at a limit {own['saturated']:.0%} of the time" * (own["saturated"] > SATURATED)
        return f"{subject} is not worth having: its error is {against['pid']:.2f} times the PID's{cause}."
    gain = f"its error is {against['pid']:.2f} of the PID's"
    if against[best] > WORTHWHILE:
        return f"{subject} is not worth having: {gain}, but {against[best]:.2f} times that of {BASELINES[best]}."
    if not study.worth_having:
        return f"{subject} is not worth having: {gain} {study.judged}, but more than the PID's over the whole run."
    if best != "pid":
        gain += f" and {against[best]:.2f} of that of {BASELINES[best]}"
    doubts = {
        f"it loses to the PID on {np.sum(study.ratios(study.name) > 1)} of {seeds} seeds": own["ratio_worst"] > 1,
        f"it works the actuator {own['effort_ratio_median']:.1f} times as hard": own["effort_ratio_median"] > BUSY,
        "its hidden units add little or nothing": against.get("no-hidden", 0) > WORTHWHILE,
    }
    but = " and ".join(doubt for doubt, holds in doubts.items() if holds)
    return f"{subject} is worth having: {gain}{f', though {but}' if but else ''}."
