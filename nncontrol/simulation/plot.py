"""The picture of one run: all of it on the left, and its last moves enlarged on the right."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nncontrol.blocks.status import Status
from nncontrol.reports.figures import plain, style
from nncontrol.simulation.outcome import Outcome

BINS = 1000  # about one for each pixel
MOST_WEIGHTS = 60
CLOSE_UP_TIME_SCALES = 45
LARGEST = 1e30  # what a diverging signal is drawn up to


def draw(result: Outcome, title: str) -> Figure:
    settings, time = result.system.settings, result.time
    outputs = result.signals["output"].shape[1]
    close_up = int(CLOSE_UP_TIME_SCALES * max(settings.reference.smoothing / settings.period, 8) / result.stride)
    views = [slice(None), slice(-close_up, None)] if 10 < close_up < len(time) / 3 else [slice(None)]
    rows = outputs + 2 + bool(result.weights)
    figure = Figure(figsize=(11, 1.9 * rows + 0.6), layout="constrained")
    grid = figure.subplots(rows, len(views), sharex="col", squeeze=False, width_ratios=[2.6, 1][: len(views)])
    figure.suptitle(plain(title), x=0.01, ha="left")
    for axes, view in zip(grid.T, views, strict=True):
        _draw_signals(list(axes), time[view], {name: values[view] for name, values in result.signals.items()})
    names = ["output"] if outputs == 1 else [f"output {i + 1}" for i in range(outputs)]
    for ax, name in zip(grid[:, 0], [*names, "error", "command", "weights"], strict=False):
        ax.set_ylabel(name)
        for segment in result.segments[1:]:
            ax.axvline(segment.start, color="C3", linestyle=":", linewidth=1.2)
    named = {line.get_label(): line for ax in grid[:, 0] for line in ax.lines if line.get_label()[0] != "_"}
    handles, labels = list(named.values()), list(named)
    if result.segments[1:]:
        handles, labels = [*handles, grid[0, 0].lines[-1]], [*labels, "event"]
    spells = _shade_trips(grid[outputs + 1, 0], result)
    handles, labels = [*handles, *spells.values()], [*labels, *spells]
    figure.legend(handles, labels, loc="outside upper right", ncols=5, frameon=False)
    if result.weights:
        weights = np.hstack([history.reshape(len(history), -1) for history in result.weights.values()])
        shown = weights[:, :: -(-weights.shape[1] // MOST_WEIGHTS)]
        grid[-1, 0].plot(result.weight_time, np.clip(shown, -LARGEST, LARGEST), linewidth=0.7)
    for ax in grid.flat:
        style(ax)
    grid[-1, 0].set_xlabel("time (s)")
    if len(views) > 1:
        _finish_close_up(list(grid[:, 1]), unused=bool(result.weights))
    return figure


def _draw_signals(axes: list[Axes], time: np.ndarray, signals: dict[str, np.ndarray]) -> None:
    outputs = signals["output"].shape[1]
    for i in range(outputs):
        reference, output = signals["reference"][:, i], signals["output"][:, i]
        axes[i].plot(*envelope(time, reference), color="0.7", linewidth=2.5, label="reference")
        axes[i].plot(*envelope(time, output), color=f"C{i}", linewidth=0.9, label="output")
        axes[outputs].plot(*envelope(time, reference - output), color=f"C{i}", linewidth=0.7)
        if "predicted" in signals:
            missed = envelope(time, signals["predicted"][:, i] - output)
            axes[outputs].plot(*missed, color="C2", linewidth=0.7, label="prediction error")
    for i, command in enumerate(signals["command"].T):
        axes[outputs + 1].plot(*envelope(time, command), color=f"C{i}", linewidth=0.7)


def _shade_trips(ax: Axes, result: Outcome) -> dict[str, Artist]:
    """One patch of each kind, by its name."""
    patches: dict[str, Artist] = {}
    for trip in result.trips:
        name, colour = ("safe command", "C3") if trip.status >= Status.BAD_SENSOR else ("fallen back", "C1")
        end = result.time[-1] if trip.end is None else trip.end
        patches[name] = ax.axvspan(trip.start, end, color=colour, alpha=0.15, linewidth=0)
    return patches


def _finish_close_up(axes: list[Axes], unused: bool) -> None:
    if unused:
        axes.pop().set_visible(False)
    axes[0].set_title("the end, enlarged", fontsize="medium")
    axes[-1].set_xlabel("time (s)")
    axes[-1].tick_params(labelbottom=True)
    axes[-1].locator_params(axis="x", nbins=3)


def envelope(time: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A long signal as each bin's lowest and highest values, which draws the same and hides no spike."""
    values = np.clip(values, -LARGEST, LARGEST)
    if len(time) <= 4 * BINS:
        return time, values
    starts = np.linspace(0, len(time), BINS, endpoint=False).astype(int)
    extremes = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)])
    return time[starts].repeat(2), extremes.ravel()
