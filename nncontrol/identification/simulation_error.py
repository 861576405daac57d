"""A network's free-run error and its exact gradient, in the form that Levenberg-Marquardt takes."""

from dataclasses import dataclass

import numpy as np

from nncontrol.identification.features import Lags, Scaling, features_at
from nncontrol.learning.levenberg import BLOCK, WeightVector, fill_jacobian
from nncontrol.logs import Record
from nncontrol.networks import Network

GUARD = 30.0  # standard deviations from its mean at which a model's output stops, so that it stays finite


@dataclass(frozen=True, eq=False)
class FreeRuns:
    """Free runs laid end to end, scaled. Each begins from the measured state, at a row marked in `starts`."""

    features: np.ndarray
    levels: np.ndarray  # as measured
    starts: np.ndarray
    states: int  # how many of the features come from the outputs
    gain: np.ndarray  # from a scaled change to a scaled level
    limits: np.ndarray  # the lowest and the highest level that each sensor can read, as two rows

    @classmethod
    def of(cls, record: Record, samples: np.ndarray, lags: Lags, scaling: Scaling, limits: np.ndarray) -> "FreeRuns":
        """A run over each stretch of consecutive `samples`."""
        return cls(
            features_at(lags, scaling, record, samples),
            scaling.level(record.y[samples]),
            np.diff(samples, prepend=-2) != 1,
            lags.outputs * record.y.shape[1],
            scaling.change_scale / scaling.output_scale,
            scaling.level(limits.T),
        )

    def __len__(self) -> int:
        return len(self.levels)

    def cut(self, rows: np.ndarray, every: int) -> "FreeRuns":
        """These rows alone, in runs no longer than `every`."""
        starts = self.starts[rows] | (np.diff(rows, prepend=-2) != 1)
        starts[every // 2 :: every] = True
        return FreeRuns(self.features[rows], self.levels[rows], starts, self.states, self.gain, self.limits)


def simulate(network: Network, runs: FreeRuns) -> np.ndarray:
    """The levels that the sensors would read in free run."""
    error = SimulationError(network, runs)
    return np.clip(error.simulate(error.vector.get()), *runs.limits)


def rms_error(network: Network, runs: FreeRuns) -> float:
    """Of the free runs, as a share of the outputs' standard deviation. Never zero, so that it can divide."""
    return float(np.sqrt(np.mean((simulate(network, runs) - runs.levels) ** 2))) + 1e-9


class SimulationError:
    def __init__(self, network: Network, runs: FreeRuns) -> None:
        self.network = network
        self.runs = runs
        self.importance = 1.0
        self.vector = WeightVector(network)
        self.units = network.sizes[1] if network.hidden else 0
        self.features = runs.features.copy()
        self.levels = np.empty_like(runs.levels)
        self.workspace = np.empty((2, BLOCK * len(runs.gain) * self.vector.size))  # reused: fresh pages are slow
        # Where a sensor was at its limit, the true level may be anywhere beyond.
        self.beyond = (runs.levels >= runs.limits[1]) * 1 - (runs.levels <= runs.limits[0])
        self.saturates = self.beyond.any()

    def simulate(self, weights: np.ndarray) -> np.ndarray:
        from nncontrol.identification.kernels import free_run

        runs, self.weights = self.runs, weights
        free_run(self.features, runs.starts, weights, self.units, runs.states, runs.gain, GUARD, self.levels)
        return self.levels

    def squared_error(self, weights: np.ndarray) -> float:
        self.error = self.runs.levels - self.simulate(weights)
        if self.saturates:
            self.excused = self.error * self.beyond < 0
            self.error[self.excused] = 0
        return self.importance * float(np.vdot(self.error, self.error))

    def linearise(self) -> tuple[np.ndarray, np.ndarray]:
        from nncontrol.identification.kernels import carry_forward

        self.vector.set(self.weights)
        runs, size, outputs = self.runs, self.vector.size, len(self.runs.gain)
        curvature, descent = np.zeros((size, size)), np.zeros(size)
        carried = np.zeros((runs.states + outputs, size))
        for start in range(0, len(runs), BLOCK):
            block = slice(start, start + BLOCK)
            forward = self.network.forward(x := self.features[block])
            direct, jacobian = (space[: len(x) * outputs * size] for space in self.workspace)
            direct, jacobian = direct.reshape(outputs, size, -1), jacobian.reshape(-1, outputs, size)
            feedback = np.empty((outputs, *x.shape))
            for i in range(outputs):
                direction = np.zeros((len(x), outputs))
                direction[:, i] = 1
                gradients = self.network.backward(forward, direction)
                fill_jacobian(gradients, direct[i])
                feedback[i] = self.network.input_gradient(gradients)
            carry_forward(direct, feedback, runs.starts[block], runs.gain, carried, jacobian)
            if self.saturates:
                jacobian[self.excused[block]] = 0
            flat = jacobian.reshape(-1, size)
            curvature += flat.T @ flat
            descent += self.error[block].ravel() @ flat
        return self.importance * curvature, self.importance * descent
