"""A sweep as a table and a summary."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.reports import html
from nncontrol.reports.report import Report
from nncontrol.reports.tables import table
from nncontrol.studies.sweep.journal import label
from nncontrol.studies.sweep.outcome import Outcome
from nncontrol.studies.tune import assignment
from nncontrol.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT_VERSION = 1
BEST_SHOWN, WORST_SHOWN = 5, 3


class Sweep(Outcome, Report):
    @property
    def title(self) -> str:
        settings, seeds = counted(self.plan.settings, "setting"), counted(len(self.plan.seeds), "seed")
        return f"{self.scenario.name}: {counted(len(self), 'run')} ({settings}, {seeds})"

    def summary(self) -> dict[str, Any]:
        """What sweep.json holds: the outcome, and all that is needed to repeat it."""
        return {
            "version": FORMAT_VERSION,
            "name": self.scenario.name,
            "runs": len(self),
            "diverged": self.diverged,
            "resumed": self.resumed,
            "metric": self.metric,
            "best": self.ranked(0),
            "worst": self.ranked(-1),
            **self.definition(),
        }

    def definition(self) -> dict[str, Any]:
        plan, seeds = self.plan, self.plan.seeds
        return {
            "vary": {key: list(map(label, values)) for key, values in plan.grid.items()},
            "draw": {key: dataclasses.asdict(span) for key, span in plan.ranges.items()},
            "draws": plan.draws,
            "seeds": {"first": seeds[0], "count": len(seeds)} if isinstance(seeds, range) else list(seeds),
            "derived": self.derived,
            "retuned": self.retuned,
            **self.scenario.provenance(),
        }

    def to_pandas(self) -> "DataFrame":
        """The rows of runs.csv."""
        import pandas

        settings = pandas.DataFrame(map(self.labels, range(self.plan.settings)), index=range(self.plan.settings))
        frame = settings.loc[settings.index.repeat(len(self.plan.seeds))].reset_index(drop=True)
        frame = frame.assign(seed=np.tile(self.plan.seeds, self.plan.settings), **self.figures)
        return frame.astype({"diverged": int, "ticks": int})

    def plot(self) -> "Figure":
        from nncontrol.studies.sweep.plot import draw

        return draw(self, self.title)

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [self.title, table(*_ranking(self)), "\n".join(_notes(self))]))

    def _parts(self, picture: "html.Part") -> list["html.Part"]:
        return [_ranking(self), *_notes(self), picture, html.Details("To repeat it", self.summary())]


def _ranking(sweep: Outcome) -> html.Table:
    count, several = sweep.plan.settings, len(sweep.plan.seeds) > 1
    shown = {"median": f"median {sweep.metric}", "worst": f"worst {sweep.metric}", "worst_seed": "worst seed"}
    shown = (shown if several else {"median": sweep.metric}) | ({"diverged": "diverged"} if sweep.diverged else {})
    names = {count - 1: "worst", 0: "best"} if count > 1 and sweep.diverged < len(sweep) else {}
    rows = []
    for place in sorted({*range(count)[:BEST_SHOWN], *range(count)[-WORST_SHOWN:]}):
        found = sweep.ranked(place)
        figures = [None if found[name] == math.inf else found[name] for name in shown]
        rows.append([names.get(place, f"{place + 1:,}" * (count > 1)), *found["settings"].values(), *figures])
    return html.Table(["", *sweep.plan.keys, *shown.values()], rows)


def _notes(sweep: Outcome) -> list[str]:
    notes = [f"{sweep.diverged:,} of the runs diverged."] if sweep.diverged else []
    if sweep.derived:
        unvaried = ", except where varied" * any(key.startswith(tuple(sweep.derived)) for key in sweep.plan.keys)
        lines = (assignment(key, value) for key, value in sweep.derived.items())
        notes += [f"Worked out once for the scenario as written, and the same in every run{unvaried}:", *lines]
    if sweep.retuned:
        notes.append("Where a setting gives no gains, it has a PID tuned for it.")
    return notes + ([f"Carried on after {sweep.resumed:,} finished runs."] if sweep.resumed else [])
