"""A sweep as a table and files."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from nncontrol.files import to_json, write_files
from nncontrol.reports import html
from nncontrol.reports.tables import table
from nncontrol.reports.tune import assignment
from nncontrol.wording import counted

if TYPE_CHECKING:
    from nncontrol.studies.sweep.result import Sweep

FILES = ("runs.csv", "sweep.json", "plot.png", "report.html")
BEST_SHOWN, WORST_SHOWN = 5, 3


def title(sweep: "Sweep") -> str:
    settings, seeds = counted(sweep.plan.settings, "setting"), counted(len(sweep.plan.seeds), "seed")
    return f"{sweep.scenario.name}: {counted(len(sweep), 'run')} ({settings}, {seeds})"


def text(sweep: "Sweep") -> str:
    notes = _notes(sweep)
    return "\n".join([title(sweep), "", table(*_ranking(sweep)), *([""] if notes else []), *notes])


def _ranking(sweep: "Sweep") -> html.Table:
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


def _notes(sweep: "Sweep") -> list[str]:
    notes = [f"{sweep.diverged:,} of the runs diverged."] if sweep.diverged else []
    if sweep.derived:
        unvaried = ", except where varied" * any(key.startswith(tuple(sweep.derived)) for key in sweep.plan.keys)
        lines = (assignment(key, value) for key, value in sweep.derived.items())
        notes += [f"Worked out once for the scenario as written, and the same in every run{unvaried}:", *lines]
    if sweep.retuned:
        notes.append("Where a setting gives no gains, it has a PID tuned for it.")
    return notes + ([f"Carried on after {sweep.resumed:,} finished runs."] if sweep.resumed else [])


def parts(sweep: "Sweep", picture: "html.Part") -> list["html.Part"]:
    return [_ranking(sweep), *_notes(sweep), picture, html.Details("To repeat it", sweep.summary())]


def save(sweep: "Sweep", folder: Path, runs_csv: Iterable[bytes]) -> None:
    from nncontrol.reports.figures import png

    picture = png(sweep.plot())
    contents = (runs_csv, to_json(sweep.summary()), picture, html.page(title(sweep), parts(sweep, picture)))
    write_files(folder, dict(zip(FILES, contents, strict=True)))
