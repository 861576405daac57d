"""A controller beside its baselines: a table, a sentence and files."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.files import to_json, write_files
from nncontrol.reports import html
from nncontrol.reports.tables import cell, table
from nncontrol.wording import counted

if TYPE_CHECKING:
    from nncontrol.studies.compare import Comparison

FILES = ("compare.json", "compare.png", "report.html")
RIVALS = {
    "pid": "the PID",
    "pid-unrelaxed": "the PID without relax",
    "pid-retuned": "a retuned PID",
    "pid-feed-forward": "a PID with fixed feed-forward",
    "no-learning": "the same law without learning",
}
WORSE = 1.05  # times the PID's error
WORTHWHILE = 0.9  # of a simpler controller's error
BUSY = 1.5  # times the PID's effort
SATURATED = 0.25  # of the ticks


def title(study: "Comparison") -> str:
    return f"{study.scenario.name}: median (worst) of {counted(len(study.runs[study.name]), 'seed')}"


def judged(study: "Comparison") -> str:
    return f"from {study.change:g} s" if study.change else "in the second half"


def columns(study: "Comparison") -> tuple[list[str], list[list[str]]]:
    def pair(figures: dict[str, Any], name: str, form: Any = cell) -> str:
        both = (figures[f"{name}_{which}"] for which in ("median", "worst"))
        return "{} ({})".format(*("diverged" if np.isinf(value) else form(value) for value in both))

    ratio = "{:.2f}".format
    rows = [
        [name, pair(row, "iae"), pair(row, "iae_after"), pair(row, "ratio", ratio), pair(row, "effort_ratio", ratio)]
        for name, row in study.controllers.items()
    ]
    return ["", "IAE, whole run", f"IAE {judged(study)}", "against PID", "effort against PID"], rows


def verdict(study: "Comparison") -> str:
    before, when = study.against("pid", "score_before"), f"Before {study.change:g} s" if study.change else "At first"
    worse = f" {when} it was worse than the PID, with {before:.2f} times its error."
    return _answer(study) + worse * (WORSE < before < math.inf)


def _answer(study: "Comparison") -> str:
    own, seeds, best = study.controllers[study.name], len(study.runs[study.name]), study.best_rival
    against = {name: study.against(name) for name in study.runs if name != study.name}
    if study.name == "pid":
        if against[best] * WORTHWHILE > 1:
            return f"This scenario has no network; {RIVALS[best]} would have {1 / against[best]:.2f} of its error."
        return "This scenario has no network, and no other PID here does clearly better."
    subject = "The network" if "no-learning" in against else "This controller"
    if own["diverged"]:
        return f"{subject} is not worth having: the loop diverged on {own['diverged']} of {seeds} seeds."
    if against["pid"] > WORTHWHILE:
        cause = f", and the actuator is at a limit {own['saturated']:.0%} of the time" * (own["saturated"] > SATURATED)
        return f"{subject} is not worth having: its error is {against['pid']:.2f} times the PID's{cause}."
    gain = f"its error is {against['pid']:.2f} of the PID's"
    if against[best] > WORTHWHILE:
        return f"{subject} is not worth having: {gain}, but {against[best]:.2f} times that of {RIVALS[best]}."
    if not study.worth_having:
        return f"{subject} is not worth having: {gain} {judged(study)}, but more than the PID's over the whole run."
    if best != "pid":
        gain += f" and {against[best]:.2f} of that of {RIVALS[best]}"
    doubts = {
        f"it loses to the PID on {np.sum(study.ratios(study.name) > 1)} of {seeds} seeds": own["ratio_worst"] > 1,
        f"it works the actuator {own['effort_ratio_median']:.1f} times as hard": own["effort_ratio_median"] > BUSY,
        "its hidden units add little or nothing": against.get("no-hidden", 0) > WORTHWHILE,
    }
    but = " and ".join(doubt for doubt, holds in doubts.items() if holds)
    return f"{subject} is worth having: {gain}{f', though {but}' if but else ''}."


def text(study: "Comparison") -> str:
    return "\n\n".join([title(study), table(*columns(study)), *study.notes, verdict(study)])


def parts(study: "Comparison", picture: Any) -> list["html.Part"]:
    repeat = html.Details("To repeat it", study.scenario.provenance())
    return [verdict(study), html.Table(*columns(study)), *study.notes, picture, repeat]


def save(study: "Comparison", folder: Path) -> None:
    from nncontrol.reports.figures import png

    picture = png(study.plot())
    contents = (to_json(study.summary()), picture, html.page(title(study), parts(study, picture)))
    write_files(folder, dict(zip(FILES, contents, strict=True)))
