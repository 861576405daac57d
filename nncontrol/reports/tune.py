"""A tuned PID, in words."""

import json
from typing import TYPE_CHECKING, Any

from nncontrol.reports import html
from nncontrol.reports.tables import table

if TYPE_CHECKING:
    from nncontrol.studies.tune import Tuning

EASED = "No PID was found within the limits, as is usual for an unstable plant, so they were eased."


def text(tuning: "Tuning") -> str:
    return "\n\n".join([f"[controller]\n{assignment('pid', tuning.pid)}", table(*_margins(tuning)), *_notes(tuning)])


def parts(tuning: "Tuning", picture: "html.Part") -> list["html.Part"]:
    repeat = html.Details("To repeat it", tuning.scenario.provenance())
    return [assignment("pid", tuning.pid), _margins(tuning), *_notes(tuning), picture, repeat]


def assignment(key: str, value: Any) -> str:
    """As a line of a scenario file."""
    if isinstance(value, dict):
        value = f"{{ {', '.join(assignment(*item) for item in value.items())} }}"
    elif isinstance(value, str | bool | list):
        value = json.dumps(value, ensure_ascii=False, default=str)
    return f"{key} = {value}"


def _margins(tuning: "Tuning") -> html.Table:
    points = tuning.operating_points
    where = f"worst of {points} operating points" if points > 1 else "at one operating point"
    rows = [
        ("peak sensitivity", f"{tuning.sensitivity:.2f}", f"{tuning.limits['sensitivity']:.2f}"),
        ("noise in the command, % of range", f"{100 * tuning.noise:.2f}", f"{100 * tuning.limits['noise']:.2f}"),
    ]
    return html.Table((where, "found", "limit"), rows)


def _notes(tuning: "Tuning") -> list[str]:
    return [] if tuning.within_limits else [EASED]
