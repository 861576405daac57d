"""What a NARX network sees: the outputs' last levels, their last changes, and a window of each input."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nncontrol.compiler import Array
from nncontrol.logs import Record
from nncontrol.networks.samples import mean_and_spread


@dataclass(frozen=True)
class Lags:
    """y[k] depends on y[k-1] to y[k-outputs], and on u[k-lag] for each lag in that input's range."""

    outputs: int
    inputs: tuple[range, ...]

    @classmethod
    def around(cls, order: int, delays: Sequence[int]) -> "Lags":
        """A higher order widens each input's window both ways, since its delay is only an estimate."""
        starts = [max(0, delay - order // 3) for delay in delays]
        return cls(order, tuple(range(start, start + order + 1) for start in starts))

    @property
    def input_history(self) -> int:
        """How many samples of the inputs it takes, counting u[k]."""
        return max((window.stop for window in self.inputs), default=1)

    def keys(self, outputs: int) -> list[tuple[str, int, int]]:
        """The kind, signal and lag of each feature."""
        past = [("change" if age else "level", i, max(age, 1)) for age in range(self.outputs) for i in range(outputs)]
        return past + [("input", i, lag) for i, window in enumerate(self.inputs) for lag in window]


@dataclass(frozen=True, eq=False)
class Scaling:
    """Brings each signal to unit size. Changes have a scale of their own, or a fast-sampled log would hide them."""

    input_offset: np.ndarray
    input_scale: np.ndarray
    output_offset: np.ndarray
    output_scale: np.ndarray
    change_scale: np.ndarray

    @classmethod
    def of(cls, record: Record) -> "Scaling":
        output_scale = record.y.std(axis=0)
        change_scale = np.maximum(np.sqrt(np.mean(record.changes**2, axis=0)), 1e-9 * output_scale)
        return cls(*mean_and_spread(record.u), record.y.mean(axis=0), output_scale, change_scale)

    def level(self, y: Array) -> Array:
        return (y - self.output_offset) / self.output_scale

    def output(self, level: Array) -> Array:
        return level * self.output_scale + self.output_offset


def features(lags: Lags, scaling: Scaling, outputs: Sequence[Array], inputs: Sequence[Array]) -> Array:
    """`outputs[j]` is y[k-1-j] and `inputs[j]` is u[k-j], for one sample or with a row for each."""
    parts = [scaling.level(outputs[0])]
    parts += [(outputs[j - 1] - outputs[j]) / scaling.change_scale for j in range(1, lags.outputs)]
    for i, window in enumerate(lags.inputs):
        parts += [(inputs[lag][..., i : i + 1] - scaling.input_offset[i]) / scaling.input_scale[i] for lag in window]
    return np.concatenate(parts, axis=-1)


def features_at(lags: Lags, scaling: Scaling, record: Record, samples: np.ndarray) -> np.ndarray:
    """A row of features for each of these samples. Before its first sample, a piece is taken to have been at rest."""
    first = samples - record.age[samples]
    outputs = [record.y[np.maximum(samples - 1 - j, first)] for j in range(lags.outputs)]
    used = {lag for window in lags.inputs for lag in window}
    inputs = [record.u[np.maximum(samples - j, first)] if j in used else None for j in range(lags.input_history)]
    return features(lags, scaling, outputs, inputs)
