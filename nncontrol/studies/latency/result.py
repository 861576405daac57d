"""The comparison of learning modes as tables, a sentence and files."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nncontrol.firmware.footprint import MEMORIES, excess
from nncontrol.reports import html
from nncontrol.reports.report import SavableReport
from nncontrol.reports.tables import cell, duration, table
from nncontrol.scenario import Scenario
from nncontrol.studies.latency.outcome import MODES, WORTH_HAVING, Case, ModeFigures

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT_VERSION = 1
HEADER = ("", "delay (worst)", "update", "recovery", "load", "misses", "RAM", "IAE after (spread)")
ADVICE = {
    "online": "Use online learning",
    "background": "Use background learning",
    "batch": "Use batch learning",
    "host": "Learn on the host",
    "frozen": "Keep the weights frozen",
}


@dataclass(repr=False)
class Latency(SavableReport):
    FILES = ("latency.json", "latency.png", "report.html")

    scenario: Scenario
    seeds: int
    cases: list[Case]
    assumptions: list[str]

    @property
    def modes(self) -> dict[str, ModeFigures]:
        """Those of the first processor."""
        return self.cases[0].modes

    @property
    def chosen(self) -> Case:
        """The slowest processor that does about as well as any."""
        highest = max(case.standing(case.best) for case in self.cases)
        able = [case for case in self.cases if case.standing(case.best) == highest]
        lowest = min(case.modes[case.best]["iae"] for case in able)
        good = [case for case in able if case.modes[case.best]["iae"] <= WORTH_HAVING * lowest]
        return min(good, key=lambda case: case.clock or 0)

    @property
    def title(self) -> str:
        return f"{self.scenario.name}: learning modes, median of {self.seeds} seeds"

    @property
    def verdict(self) -> str:
        return _verdict(self.chosen)

    def summary(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            **self.cases[0].summary(),
            "seeds": self.seeds,
            "verdict": self.verdict,
            "assumptions": self.assumptions,
            "cases": [case.summary() for case in self.cases],
            **self.scenario.provenance(),
        }

    def to_pandas(self) -> "DataFrame":
        """A row for each mode on each processor."""
        import pandas

        return pandas.DataFrame(
            {"target": c.target, "clock": c.clock, "mode": mode, **c.modes[mode]} for c in self.cases for mode in MODES
        )

    def plot(self) -> "Figure":
        from nncontrol.studies.latency.plot import draw

        return draw(self.chosen, self.scenario.settings.period, f"{self.title}, with {processor(self.chosen)}")

    def __repr__(self) -> str:
        tables = [f"With {processor(case)}:\n{table(HEADER, rows(case))}" for case in self.cases]
        return "\n\n".join(filter(None, [self.title, *tables, "\n".join(self.assumptions), self.verdict]))

    def _parts(self, picture: "html.Part") -> list["html.Part"]:
        parts: list[html.Part] = [self.verdict, *self.assumptions]
        for case in self.cases:
            parts += [html.Heading(processor(case)), html.Table(HEADER, rows(case))]
        return [*parts, picture, html.Details("To repeat it", self.scenario.provenance())]


def frequency(clock: float) -> str:
    return f"{clock / 1e6:g} MHz" if clock >= 1e6 else f"{clock / 1e3:g} kHz"


def processor(case: Case) -> str:
    return f"{case.target} at {frequency(case.clock)}" if case.target and case.clock else "the given execution times"


def rows(case: Case) -> list[list[str]]:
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


def _verdict(case: Case) -> str:
    if not case.modes[case.best]["fits"]:
        return f"No mode fits the memory with {processor(case)}: even with frozen weights it {_lack(case, 'frozen')}."
    sentences, larger = [_advice(case)], case.best_with_more_memory
    if not case.modes[larger]["fits"]:
        sentences.append(f"The mode {larger} would do better, but {_lack(case, larger)}.")
    return " ".join([*sentences, f"This assumes {case.build}."])


def _lack(case: Case, mode: str) -> str:
    figures = case.modes[mode]
    memory: Any = {**figures, "state_bytes": figures["ram_bytes"]}
    key, needed = next(iter(excess(memory, case.limits).items()))
    return f"needs {needed:,} bytes of {MEMORIES[key]} where {case.limits[key]:,} are free"


def _advice(case: Case) -> str:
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


def _clock_needed(figures: ModeFigures) -> str:
    if math.isinf(figures["speed_needed"]):
        return "the other tasks can leave no time to guarantee the deadlines at any clock"
    if figures["slowest_clock"] is None:
        return f"the slowest clock that meets the deadlines is {figures['speed_needed']:.2g} times this one"
    unit = 10.0 ** math.floor(math.log10(figures["slowest_clock"]) - 1)
    return (
        f"the slowest clock that meets the deadlines is {frequency(math.ceil(figures['slowest_clock'] / unit) * unit)}"
    )
