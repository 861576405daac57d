"""A model that `nncontrol identify` fitted to a log. `plant.kind = "MODEL.json"` chooses it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncontrol.compiler import Array
from nncontrol.plant import Plant

MARGIN = 0.25  # of the outputs' span in the log, by which the sensor's range is wider at each end


@dataclass
class Identified(Plant):
    model: Any  # an identification.Model, whose import would slow down listing the plants
    start: float | list[float] | None = None  # by default, where the log began
    input_gain: float | list[float] = 1.0  # with `input_offset`, something for an event to change
    input_offset: float | list[float] = 0.0

    def __post_init__(self) -> None:
        extent, lags = self.model.extent, self.model.lags
        self.period = self.model.period
        self.input_range = _widened(extent.input_range, 0.0)
        self.output_range = _widened(extent.output_range, MARGIN)
        self.guessed = {"input_range": self.input_range, "output_range": self.output_range}  # export needs real ones
        self.initial_input = extent.first_input
        outputs = extent.first_output if self.start is None else np.broadcast_to(self.start, len(extent.first_output))
        # The state is y[k-1], y[k-2]... and then u[k-2], u[k-3]...; u[k-1] is the input that is being held.
        self.outputs, self.stored_outputs = len(outputs), lags.outputs * len(outputs)
        older_inputs = np.tile(self.initial_input, max(lags.input_history - 2, 0))
        self.initial_state = np.concatenate([np.tile(outputs, lags.outputs), older_inputs])

    def next_state(self, t: Array, x: Array, u: Array) -> Array:
        held = np.atleast_1d(u) * np.array(self.input_gain) + np.array(self.input_offset)
        outputs, older = x[: self.stored_outputs], x[self.stored_outputs :]
        # A term in u[k] sees the input held just before the sample, as the term in u[k-1] does.
        inputs = [held, held, *(older[i : i + len(held)] for i in range(0, len(older), len(held)))]
        y = self.model.predict([outputs[i : i + self.outputs] for i in range(0, len(outputs), self.outputs)], inputs)
        return np.concatenate([y, outputs[: -self.outputs], np.concatenate([held, older])[: len(older)]])

    def output(self, x: Array) -> Array:
        return self.model.measured(x[: self.outputs])


def _widened(ranges: np.ndarray, margin: float) -> np.ndarray:
    span = np.ptp(ranges, axis=1, keepdims=True)
    return np.squeeze(ranges + np.where(span > 0, margin * span, 1.0) * [-1, 1])
