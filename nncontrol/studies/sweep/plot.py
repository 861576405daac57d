"""The picture of a sweep: curves for one key, a heat map for two, and a panel a key for more or for random draws."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from nncontrol.reports.figures import plain, style
from nncontrol.reports.tables import cell
from nncontrol.studies.sweep.outcome import Outcome

WIDE = 20  # a ratio of largest to smallest that calls for a logarithmic scale
MOST_POINTS, MOST_TICKS, MOST_LABELLED_CELLS, COLUMNS = 5000, 12, 100, 3
LARGEST = 1e30


def draw(sweep: Outcome, title: str) -> Figure:
    plan = sweep.plan
    keys = [key for key in plan.keys if key in plan.ranges or len(plan.grid[key]) > 1]
    rows = max(1, -(-len(keys) // COLUMNS))
    figure = Figure(figsize=(10, 1.5 + 3.5 * rows), layout="constrained")
    figure.suptitle(plain(title), x=0.01, ha="left")
    if not keys:
        _histogram(figure.subplots(), sweep)
    elif len(keys) == 1 and not plan.ranges:
        metrics = [sweep.metric, "iae" if sweep.metric == "effort" else "effort"]
        for ax, metric in zip(figure.subplots(2, sharex=True), metrics, strict=True):
            _curve(ax, sweep, keys[0], metric)
            ax.label_outer()
    elif len(keys) == 2 and not plan.ranges:
        _heat_map(figure.subplots(), sweep, *keys)
    else:
        for i, key in enumerate(keys, 1):
            _scatter(figure.add_subplot(rows, min(len(keys), COLUMNS), i), sweep, key)
    return figure


def _medians(sweep: Outcome, metric: str) -> np.ndarray:
    """NaN where any seed diverged."""
    values = sweep.by_setting(metric)
    return np.where(np.isfinite(values).all(axis=1), np.median(np.minimum(values, LARGEST), axis=1), np.nan)


def _is_wide(values: np.ndarray) -> bool:
    finite = values[np.isfinite(values)]
    return bool(len(finite)) and 0 < WIDE * finite.min() < finite.max()


def _name(sweep: Outcome, metric: str) -> str:
    return f"median {metric}" if len(sweep.plan.seeds) > 1 else metric


def _positions(ax: Axes, sweep: Outcome, key: str, numbers: np.ndarray) -> np.ndarray:
    """Where the settings lie along the axis, which this also labels."""
    values = [sweep.labels(number)[key] for number in numbers.tolist()]
    ax.set_xlabel(plain(key))
    style(ax)
    if any(isinstance(value, str) for value in values):
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        _label_ticks(ax.xaxis, list(places))
        return np.array([places[value] for value in values])
    positions = np.array(values, float)
    if key in sweep.plan.ranges:
        is_log = sweep.plan.ranges[key].log
    else:
        is_log = _is_wide(positions) and np.median(positions) < 0.3 * positions.max()
    ax.set_xscale("log" if is_log else "linear")
    return positions


def _label_ticks(axis: Any, values: list[Any]) -> None:
    places = range(0, len(values), -(-len(values) // MOST_TICKS))
    axis.set_ticks(places, [plain(cell(values[place]))[-28:] for place in places])


def _some_settings(sweep: Outcome) -> np.ndarray:
    count = sweep.plan.settings
    return np.union1d(np.random.default_rng(0).choice(count, min(count, MOST_POINTS), replace=False), sweep.ranking[:1])


def _mark(ax: Axes, sweep: Outcome, numbers: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    best, lost = numbers == sweep.ranking[0], np.isnan(y)
    ax.plot(x[best], y[best], "*", color="C1", markersize=14, label="best")
    if lost.any():
        top = ax.get_xaxis_transform()
        ax.plot(x[lost], np.full(lost.sum(), 0.97), "x", color="C3", transform=top, label="diverged")
    ax.set_yscale("log" if _is_wide(y) else "linear")


def _curve(ax: Axes, sweep: Outcome, key: str, metric: str) -> None:
    numbers = _some_settings(sweep)
    x = _positions(ax, sweep, key, numbers)
    numbers, x = numbers[np.argsort(x)], np.sort(x)
    y, values = _medians(sweep, metric)[numbers], np.minimum(sweep.by_setting(metric)[numbers], LARGEST)
    ax.plot(x, y, "o-" if len(x) < 60 else "-", markersize=4)
    if values.shape[1] > 1:
        low, high = (np.where(np.isnan(y), np.nan, end) for end in (values.min(axis=1), values.max(axis=1)))
        ax.fill_between(x, low, high, alpha=0.2, label="best to worst seed")
    _mark(ax, sweep, numbers, x, y)
    ax.set_ylabel(_name(sweep, metric))
    if metric == sweep.metric:
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)


def _scatter(ax: Axes, sweep: Outcome, key: str) -> None:
    numbers = _some_settings(sweep)
    x, y = _positions(ax, sweep, key, numbers), _medians(sweep, sweep.metric)[numbers]
    ax.plot(x, y, ".", alpha=0.6)
    _mark(ax, sweep, numbers, x, y)
    ax.set_ylabel(_name(sweep, sweep.metric))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)


def _heat_map(ax: Axes, sweep: Outcome, across: str, up: str) -> None:
    width, height = len(sweep.plan.grid[across]), len(sweep.plan.grid[up])
    values = _medians(sweep, sweep.metric).reshape(width, height).T
    scale = LogNorm() if _is_wide(values) else Normalize()
    colours = colormaps["viridis"].with_extremes(bad="0.85")
    image = ax.imshow(values, origin="lower", aspect="auto", norm=scale, cmap=colours, interpolation="nearest")
    name = _name(sweep, sweep.metric) + (" (grey: diverged)" if sweep.diverged else "")
    ax.figure.colorbar(image, ax=ax, label=name)
    _label_ticks(ax.xaxis, [sweep.labels(i * height)[across] for i in range(width)])
    _label_ticks(ax.yaxis, [sweep.labels(i)[up] for i in range(height)])
    ax.set(xlabel=plain(across), ylabel=plain(up))
    x, y = divmod(int(sweep.ranking[0]), height)
    ax.plot(x + np.array([-1, 1, 1, -1, -1]) / 2, y + np.array([-1, -1, 1, 1, -1]) / 2, color="C1", label="best")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    if values.size <= MOST_LABELLED_CELLS and width <= MOST_TICKS:
        for (y, x), value in np.ndenumerate(values):
            is_dark = not np.isnan(value) and scale(value) < 0.6
            words = "diverged" if np.isnan(value) else cell(float(value))
            ax.text(x, y, words, ha="center", va="center", fontsize="small", color="white" if is_dark else "black")


def _histogram(ax: Axes, sweep: Outcome) -> None:
    values = sweep.figures[sweep.metric]
    values = np.minimum(values[np.isfinite(values)], LARGEST)
    if _is_wide(values):
        ax.hist(values, np.geomspace(values.min(), values.max(), 40).tolist())
        ax.set_xscale("log")
    else:
        ax.hist(values, 40 if len(values) and np.ptp(values) > 1e-9 * values.max() else 1)
    ax.set(xlabel=sweep.metric, ylabel="runs")
    style(ax)
