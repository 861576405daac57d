"""The picture of a comparison: each controller's error through the run, and every seed against the PID."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter

from nncontrol.reports.figures import plain, stacked_axes
from nncontrol.studies.compare.outcome import Outcome


def draw(study: Outcome, title: str) -> Figure:
    figure, (through, seeds) = stacked_axes(2, height=3, sharex=False)
    figure.suptitle(plain(title), x=0.01, ha="left")
    for i, (name, runs) in enumerate(study.runs.items()):
        colour = "0.3" if name == "pid" else f"C{i}"
        history = 100 * np.median([run.history for run in runs], axis=0)
        middles = (np.arange(len(history)) + 0.5) / len(history) * study.scenario.settings.duration
        through.plot(middles, history, color=colour, linewidth=2.5 if name == study.name else 1.2, label=plain(name))
        ratios = study.ratios(name)
        seeds.plot(ratios, i + np.linspace(-0.2, 0.2, len(ratios)), ".", color=colour, alpha=0.6)
        seeds.plot(np.median(ratios), i, "|", color="black", markersize=20)
    if study.change:
        through.axvline(study.change, color="C3", linestyle=":", linewidth=1.2)
    through.set(xlabel="time (s)", ylabel="mean error, % of range")
    through.set_ylim(bottom=0)
    through.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    seeds.set_yticks(range(len(study.runs)), [plain(name) for name in study.runs])
    seeds.set(xlabel=f"IAE {study.judged} against the PID's: a dot for each seed that did not diverge", xscale="log")
    seeds.set_xlim(min(seeds.get_xlim()[0], 0.45), max(seeds.get_xlim()[1], 1.1))
    seeds.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter=StrMethodFormatter("{x:g}"))
    seeds.tick_params(axis="x", which="minor", labelbottom=False)
    seeds.invert_yaxis()
    return figure
