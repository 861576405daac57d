"""The picture of the learning modes: error after the change, latency against error, and the schedule."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nncontrol.reports.figures import plain, style
from nncontrol.simulation import cpu
from nncontrol.simulation.schedule import Schedule
from nncontrol.studies.latency.outcome import Case

POINTS = 40
WIDE_SPREAD = 10
CHART_TICKS = 4
WORK_COLOURS = {"step": "#1f4e79", "learn": "#e8a33d"}


def draw(case: Case, period: float, title: str) -> Figure:
    figure = Figure(figsize=(11, 7.2), layout="constrained")
    axes = figure.subplot_mosaic(
        [["error", "latency"], ["chart", "chart"]], width_ratios=[1.7, 1], height_ratios=[3, 2]
    )
    figure.suptitle(plain(title), x=0.01, ha="left")
    _draw_errors(axes["error"], case)
    _draw_latencies(axes["latency"], case)
    errors = [figures["iae"] for figures in case.modes.values()]
    for ax in (axes["error"], axes["latency"]):
        if max(errors) > WIDE_SPREAD * min(errors) > 0:  # one bad mode must not flatten the others
            ax.set_yscale("log")
            ax.yaxis.set_major_formatter("{x:g}")
        else:
            ax.set_ylim(bottom=0)
    _draw_schedules(axes["chart"], case, period)
    for ax in axes.values():
        style(ax)
    return figure


def _draw_errors(ax: Axes, case: Case) -> None:
    """The first mode is drawn thick, since background learning that keeps up lies exactly on it."""
    for i, (mode, runs) in enumerate(case.runs.items()):
        profile = runs[0].profile
        starts = np.unique(np.linspace(0, len(profile.counts), POINTS, endpoint=False).astype(int))
        errors = [np.add.reduceat(run.profile.sums, starts) / np.add.reduceat(profile.counts, starts) for run in runs]
        edges = np.append(starts, len(profile.counts)) * profile.bin_seconds
        ax.plot((edges[1:] + edges[:-1]) / 2, 100 * np.median(errors, axis=0), label=mode, linewidth=1.3 if i else 4)
    ax.set(xlabel="time since the change (s)", ylabel="mean error (% of range)")
    ax.legend(frameon=False, ncols=5, loc="lower left", bbox_to_anchor=(0, 1), columnspacing=1)


def _draw_latencies(ax: Axes, case: Case) -> None:
    for i, (mode, figures) in enumerate(case.modes.items()):
        if math.isinf(figures["iae_worst"]):
            continue
        if math.isinf(figures["update_latency"]):
            ax.axhline(figures["iae"], color=f"C{i}", linestyle="--", label=f"{mode}: never updates")
            continue
        spread = [[figures["iae"] - figures["iae_best"]], [figures["iae_worst"] - figures["iae"]]]
        ax.errorbar(
            figures["update_latency"], figures["iae"], spread, fmt="o", color=f"C{i}", capsize=3, ms=5 if i else 11
        )
    ax.set(xscale="log", xlabel="update latency (s)", ylabel="IAE after the change")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1))


def _draw_schedules(ax: Axes, case: Case, period: float) -> None:
    others = case.runs["online"][0].workload.others
    colours = WORK_COLOURS | {f"{plain(task.name)} ": str(0.55 + 0.3 * (i % 3) / 2) for i, task in enumerate(others)}
    for row, runs in enumerate(case.runs.values()):
        workload = runs[0].workload
        first = workload.learner.batch if workload.learner.queue else 0  # once there is something to learn from
        start, end = (tick * workload.control.period for tick in (first, first + CHART_TICKS))
        for owner, began, ended in Schedule(workload, end).slices():
            if ended > max(began, start):
                name = f"{plain(others[owner].name)} " if owner >= 0 else "step" if owner == cpu.STEP else "learn"
                left, right = ((time - start) / workload.control.period * period for time in (began, ended))
                ax.broken_barh([(left, right - left)], (row - 0.35, 0.7), color=colours[name], linewidth=0.4)
    ax.set_yticks(range(len(case.runs)), list(case.runs))
    ax.set_xticks(np.arange(CHART_TICKS + 1) * period)
    ax.set(xlim=(-period / 50, CHART_TICKS * period), ylim=(len(case.runs) - 0.5, -0.5))
    ax.set_xlabel("time (s) over a few ticks, once a batch has been collected")
    handles = [Patch(color=colour) for colour in colours.values()]
    ax.legend(handles, list(colours), frameon=False, ncols=8, loc="lower left", bbox_to_anchor=(0, 1))
