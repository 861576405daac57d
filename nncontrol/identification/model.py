"""An identified plant: one NARX network with its lags and scaling."""

import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.compiler import Array, Module
from nncontrol.errors import InputError
from nncontrol.identification.features import Lags, Scaling, features
from nncontrol.identification.simulation_error import GUARD, FreeRuns, simulate
from nncontrol.logs import Record
from nncontrol.networks import Network
from nncontrol.rows import as_rows

MAX_SIGNALS = 8  # inputs, and outputs


@dataclass(frozen=True, eq=False)
class Extent:
    """What the training logs covered. A range has a row for each signal, with its lowest and highest value."""

    input_range: np.ndarray
    output_range: np.ndarray
    largest_change: np.ndarray  # of each output, from one sample to the next
    first_input: np.ndarray
    first_output: np.ndarray
    sensor_limits: np.ndarray  # a range that is infinite unless the sensor was seen to saturate


class ScaledNetwork(NamedTuple):
    """A model as one plain network. On either side of it, real value = network's value * scale + offset."""

    network: Network
    input_names: list[str]
    input_scale: np.ndarray
    input_offset: np.ndarray
    output_names: list[str]
    output_scale: np.ndarray
    output_offset: np.ndarray


@dataclass(eq=False, repr=False)
class Model(Module):
    """y[k] = y[k-1] + network(y[k-1], the last changes of y, a window of u), with each signal scaled."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    period: float
    lags: Lags
    network: Network
    scaling: Scaling
    extent: Extent

    def predict(self, past_outputs: Array, recent_inputs: Array) -> Array:
        """y[k], in plain NumPy that can be traced. Both arguments have a column for each signal.

        `past_outputs` has `lags.outputs` rows, y[k-1] first; `recent_inputs` has `lags.input_history`, u[k] first.
        In free run, feed the result back as it is: `measured` gives what a saturating sensor would make of it.
        """
        scaling = self.scaling
        change = self.network(features(self.lags, scaling, past_outputs, recent_inputs))
        return np.clip(past_outputs[0] + scaling.change_scale * change, scaling.output(-GUARD), scaling.output(GUARD))

    def measured(self, y: Array) -> Array:
        reach = self.scaling.output(-GUARD), self.scaling.output(GUARD)
        return np.clip(y, *np.clip(self.extent.sensor_limits.T, *reach))

    def simulate(self, u: ArrayLike, start: ArrayLike) -> np.ndarray:
        """The free run for these inputs, a row for each. Its first rows are `start`, the outputs to begin from."""
        inputs = as_rows(u, "u", len(self.inputs))
        known = as_rows(start, "start", len(self.outputs))
        if len(known) > len(inputs):
            raise InputError(f"start has {len(known):,} rows, more than the {len(inputs):,} of u")
        y = np.vstack([known, np.zeros((len(inputs) - len(known), len(self.outputs)))])
        return self.free_run(Record.from_arrays(inputs, y, self.period), len(known))

    def free_run(self, record: Record, skip: int) -> np.ndarray:
        """The record's outputs, with all but the first `skip` of each piece simulated from its inputs alone."""
        y, samples = record.y.copy(), np.flatnonzero(record.age >= skip)
        runs = FreeRuns.of(record, samples, self.lags, self.scaling, self.extent.sensor_limits)
        y[samples] = self.scaling.output(simulate(self.network, runs))
        return y

    def as_network(self) -> ScaledNetwork:
        """The network rescaled so that what it took and gave in the training logs lies within ±1."""
        scaling, extent = self.scaling, self.extent
        names, rows = [], []
        for kind, i, lag in self.lags.keys(len(self.outputs)):
            if kind == "change":
                names.append(f"{_lagged(self.outputs[i], lag)} - {_lagged(self.outputs[i], lag + 1)}")
                rows.append((0.0, scaling.change_scale[i], -extent.largest_change[i], extent.largest_change[i]))
            elif kind == "level":
                names.append(_lagged(self.outputs[i], lag))
                rows.append((scaling.output_offset[i], scaling.output_scale[i], *extent.output_range[i]))
            else:
                names.append(_lagged(self.inputs[i], lag))
                rows.append((scaling.input_offset[i], scaling.input_scale[i], *extent.input_range[i]))
        old_offset, old_scale, low, high = np.array(rows).T
        offset, scale = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
        network = copy.deepcopy(self.network)
        linear = network.linear or network.output
        for layer, biased in [(linear, network.output), *((hidden, hidden) for hidden in network.hidden)]:
            biased.bias += layer.weights @ ((offset - old_offset) / old_scale)
            layer.weights *= scale / old_scale
        shrink = scaling.change_scale / extent.largest_change
        network.output.bias *= shrink
        for layer in {linear, network.output}:
            layer.weights *= shrink[:, None]
        changes = [f"{_lagged(name, 0)} - {_lagged(name, 1)}" for name in self.outputs]
        return ScaledNetwork(network, names, scale, offset, changes, extent.largest_change, np.zeros(len(changes)))


def _lagged(name: str, lag: int) -> str:
    return f"{name}[k-{lag}]" if lag else f"{name}[k]"
