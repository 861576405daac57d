"""What `check` finds of one scenario, and how that reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from nncontrol.reports import html
from nncontrol.reports.figures import png
from nncontrol.reports.tables import table
from nncontrol.scenario import Scenario
from nncontrol.wording import counted

VISIBLE_CHANGE = 1e-4
WORTH_KEEPING = 0.9  # of the baseline's IAE


class Row(NamedTuple):
    """One figure against the tighter of its limits. `now` is None if it can no longer be measured."""

    figure: str
    statistic: str
    was: float | None
    now: float | None
    limit: float | None
    source: str | None  # of the limit: expect or baseline

    @property
    def passed(self) -> bool:
        return self.limit is None or (self.now is not None and self.now <= self.limit)


@dataclass
class Verdict:
    """On one scenario."""

    name: str
    scenario: Scenario
    seeds: int
    worst_seed: int
    seconds: float
    rows: list[Row] = field(default_factory=list)
    divergence: str | None = None
    notes: list[str] = field(default_factory=list)
    recorded: Path | None = None
    plot: Path | None = None
    picture: bytes | None = field(default=None, repr=False)

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if not row.passed]

    @property
    def passed(self) -> bool:
        return not self.divergence and not self.failures

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "passed": self.passed,
            "seeds": self.seeds,
            "worst_seed": self.worst_seed,
            "diverged": self.divergence,
            "figures": [row._asdict() | {"passed": row.passed} for row in self.rows],
            "notes": self.notes,
            "recorded": self.recorded and str(self.recorded),
            "plot": self.plot and str(self.plot),
            **self.scenario.provenance(),
        }


def headline(verdict: Verdict) -> str:
    word = "FAIL" if not verdict.passed else "recorded" if verdict.recorded else "pass"
    held = sum(row.limit is not None for row in verdict.rows)
    limits = f"{counted(held, 'limit')}, " if held else ""
    return f"{word}  {verdict.name} ({limits}{counted(verdict.seeds, 'seed')})"


def text(verdict: Verdict) -> str:
    rows = [row for row in verdict.rows if not row.passed or (verdict.recorded and _moved(row))]
    lines = [*(table(*table_of(rows)).splitlines() if rows else []), *notes(verdict)]
    return "\n".join([headline(verdict), *(f"    {line}" for line in lines)])


def _moved(row: Row) -> bool:
    return row.was is None or row.now is None or not math.isclose(row.was, row.now, rel_tol=VISIBLE_CHANGE)


def notes(verdict: Verdict) -> list[str]:
    notes = [*filter(None, [verdict.divergence]), *verdict.notes]
    if any(row.now is None for row in verdict.failures):
        notes.append("A figure of the baseline is no longer measured; if that is meant, run --update.")
    if verdict.recorded:
        notes.append(f"Written to {verdict.recorded}" if any(map(_moved, verdict.rows)) else "Nothing moved.")
    elif verdict.passed and any(
        row.figure == "iae" and row.was and row.now is not None and row.now < WORTH_KEEPING * row.was
        for row in verdict.rows
    ):
        notes.append("It tracks better than its baseline; --update holds it to that.")
    if verdict.plot:
        notes.append(f"Seed {verdict.worst_seed} is plotted in {verdict.plot}")
    return notes


def table_of(rows: Sequence[Row]) -> html.Table:
    def cells(row: Row) -> list[object]:
        comparable = row.was and row.now is not None and math.isfinite(row.was + row.now)
        change = f"{(row.now or 0) / (row.was or 1) - 1:+.1%}" if comparable else None
        values = ["never" if value == math.inf else value for value in (row.was, row.now, row.limit)]
        verdict = "" if row.limit is None else f"{'within' if row.passed else 'OVER'} {row.source}"
        return [f"{row.figure} {row.statistic}".rstrip(), *values, change, verdict]

    return html.Table(["figure", "was", "is", "limit", "change", ""], [cells(row) for row in rows])


def picture(verdict: Verdict) -> bytes:
    return png(verdict.scenario.with_settings({"seed": verdict.worst_seed}).run().plot())
