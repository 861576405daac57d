"""Tracking error and effort over a window of ticks, summed chunk by chunk so that no trace need be kept."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from nncontrol.blocks.loop import Range


class Chunk(NamedTuple):
    """Consecutive ticks, a row for each and a column for each channel. The arrays are reused for the next chunk."""

    first: int
    setpoint: np.ndarray
    reference: np.ndarray
    output: np.ndarray
    measured: np.ndarray
    command: np.ndarray
    predicted: np.ndarray  # by the identifier; without one it has no columns
    status: np.ndarray  # a column for each loop


class Observer(Protocol):
    def add(self, chunk: Chunk) -> None: ...


class Window:
    """The metrics of the ticks from `first` up to, but not including, `end`."""

    def __init__(self, first: int, end: int, period: float, limits: Range) -> None:
        self.first, self.end, self.period = first, end, period
        margin = 1e-7 * limits.half_span
        self.limits = Range(limits.low + margin, limits.high - margin)
        self.ticks = self.saturated = 0
        self.squares = self.sums = self.largest = np.zeros(1)
        self.effort = 0.0
        self.prediction_squares: float | None = None
        self.last_command: np.ndarray | None = None

    def add(self, chunk: Chunk) -> None:
        rows = slice(max(self.first - chunk.first, 0), max(self.end - chunk.first, 0))
        command = chunk.command[rows]
        if not len(command):
            return
        with np.errstate(over="ignore", invalid="ignore"):  # a run may be about to diverge
            error = np.abs(chunk.reference[rows] - chunk.output[rows]).T
            self.squares = self.squares + np.einsum("ij,ij->i", error, error)
            self.sums = self.sums + error.sum(axis=1)
            if chunk.predicted.size:
                missed = np.square(chunk.predicted[rows] - chunk.output[rows]).mean(axis=1).sum()
                self.prediction_squares = (self.prediction_squares or 0.0) + missed
        self.largest = np.maximum(self.largest, error.max(axis=1))
        self.effort += np.abs(command[1:] - command[:-1]).sum()
        self.effort += 0.0 if self.last_command is None else np.abs(command[0] - self.last_command).sum()
        self.last_command = command[-1].copy()
        self.saturated += int(np.count_nonzero((command <= self.limits.low) | (command >= self.limits.high)))
        self.ticks += len(command)

    def metrics(self) -> dict[str, float]:
        """With several outputs: over all of them, and then each one's own, as `rmse_1` and so on."""
        ticks = self.ticks or math.nan
        each = {"rmse": np.sqrt(self.squares / ticks), "iae": self.sums * self.period, "max_error": self.largest}
        overall = {
            "rmse": math.sqrt(self.squares.mean() / ticks),
            "iae": float(each["iae"].sum()),
            "max_error": float(self.largest.max()),
            "effort": float(self.effort),
            "saturated": float(self.saturated / ticks / len(self.limits.low)),
        }
        if self.prediction_squares is not None:
            overall["prediction_rmse"] = math.sqrt(self.prediction_squares / ticks)
        separate = {f"{name}_{i + 1}": float(value) for name in each for i, value in enumerate(each[name])}
        return overall | separate if len(self.sums) > 1 else overall


def relative_iae(metrics: dict[str, float], half_span: np.ndarray) -> float:
    """The IAE summed over outputs, each as a share of its range, so that no output's units outweigh another's."""
    each = [metrics.get(f"iae_{i + 1}", metrics["iae"]) for i in range(len(half_span))]
    return float(np.sum(each / half_span) / 2)
