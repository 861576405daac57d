"""The comparison of learning modes as tables, a sentence and files."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nncontrol.files import to_json, write_files
from nncontrol.firmware.footprint import MEMORIES, excess
from nncontrol.reports import html
from nncontrol.reports.tables import cell, duration, table

if TYPE_CHECKING:
    from nncontrol.studies.latency import Case, Latency

FILES = ("latency.json", "latency.png", "report.html")
HEADER = ("", "delay (worst)", "update", "recovery", "load", "misses", "RAM", "IAE after (spread)")
ADVICE = {
    "online": "Use online learning",
    "background": "Use background learning",
    "batch": "Use batch learning",
    "host": "Learn on the host",
    "frozen": "Keep the weights frozen",
}


def frequency(clock: float) -> str:
    return f"{clock / 1e6:g} MHz" if clock >= 1e6 else f"{clock / 1e3:g} kHz"


def processor(case: "Case") -> str:
    return f"{case.target} at {frequency(case.clock)}" if case.target and case.clock else "the given execution times"


def title(study: "Latency") -> str:
    return f"{study.scenario.name}: learning modes, median of {study.seeds} seeds"


def rows(case: "Case") -> list[list[str]]:
    changes = bool(case.runs["frozen"][0].profile.event)
    return [
        [
            mode,
            f"{duration(figures['delay_median'])} ({duration(figures['delay_max'])})",
            duration(figures["update_latency"]),
            duration(figures["recovery_time"]) if changes else "-",
            f"{figures['cpu_load']:.1%}",
            f"{figures['deadline_misses']:,.0f}"
            + (f"+{figures['other_misses']:,.0f}" if figures["other_misses"] else ""),
            f"{figures['ram_bytes'] + figures['stack_bytes']:,} B" + ("" if figures["fits"] else " (does not fit)"),
            f"{cell(figures['iae'])} ({cell(figures['iae_best'])} to {cell(figures['iae_worst'])})",
        ]
        for mode, figures in case.modes.items()
    ]


def verdict(study: "Latency") -> str:
    case = study.chosen
    if not case.modes[case.best]["fits"]:
        return f"No mode fits the memory with {processor(case)}: even with frozen weights it {_lack(case, 'frozen')}."
    sentences, larger = [_advice(case)], case.best_with_more_memory
    if not case.modes[larger]["fits"]:
        sentences.append(f"The mode {larger} would do better, but {_lack(case, larger)}.")
    return " ".join([*sentences, f"This assumes {case.build}."])


def _lack(case: "Case", mode: str) -> str:
    figures = case.modes[mode]
    memory: Any = figures | {"state_bytes": figures["ram_bytes"]}
    key, needed = next(iter(excess(memory, case.limits).items()))
    return f"needs {needed:,} bytes of {MEMORIES[key]} where {case.limits[key]:,} are free"


def _advice(case: "Case") -> str:
    best, frozen = case.modes[case.best], case.modes["frozen"]
    if math.isinf(best["iae"]):
        return f"No mode will do with {processor(case)}: the loop diverges in all that fit."
    if best["deadline_misses"]:
        return f"No mode meets the deadlines with {processor(case)}; {_clock_needed(frozen)} with frozen weights."
    if case.best == "frozen":
        gain = "no mode that fits and meets the deadlines does clearly better"
    else:
        gain = f"its error is {best['iae'] / frozen['iae']:.2f} of that with frozen weights"
    return f"{ADVICE[case.best]} with {processor(case)}: {gain}, and {_clock_needed(best)}."


def _clock_needed(figures: dict[str, Any]) -> str:
    if math.isinf(figures["speed_needed"]):
        return "the other tasks can leave no time to guarantee the deadlines at any clock"
    if figures["slowest_clock"] is None:
        return f"the slowest clock that meets the deadlines is {figures['speed_needed']:.2g} times this one"
    unit = 10.0 ** math.floor(math.log10(figures["slowest_clock"]) - 1)
    return (
        f"the slowest clock that meets the deadlines is {frequency(math.ceil(figures['slowest_clock'] / unit) * unit)}"
    )


def text(study: "Latency") -> str:
    tables = [f"With {processor(case)}:\n{table(HEADER, rows(case))}" for case in study.cases]
    return "\n\n".join(filter(None, [title(study), *tables, "\n".join(study.assumptions), verdict(study)]))


def parts(study: "Latency", picture: Any) -> list["html.Part"]:
    tables = [part for case in study.cases for part in (html.Heading(processor(case)), html.Table(HEADER, rows(case)))]
    repeat = html.Details("To repeat it", study.scenario.provenance())
    return [verdict(study), *study.assumptions, *tables, picture, repeat]


def save(study: "Latency", folder: Path) -> None:
    from nncontrol.reports.figures import png

    picture = png(study.plot())
    contents = (to_json(study.summary()), picture, html.page(title(study), parts(study, picture)))
    write_files(folder, dict(zip(FILES, contents, strict=True)))
