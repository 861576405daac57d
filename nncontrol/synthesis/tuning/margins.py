"""What a PID does to linearised plants: stability, peak sensitivity, noise in the command and tracking error."""

from typing import NamedTuple

import numpy as np

from nncontrol.blocks.loop import Gains
from nncontrol.compiler import Array
from nncontrol.synthesis.linearise import MARGIN, Model, frequencies


class Margins(NamedTuple):
    """Each has a row for each candidate PID and a column for each operating point, and is the worst over loops."""

    stable: np.ndarray
    sensitivity: np.ndarray
    noise: np.ndarray  # rms, as a share of the actuator's range
    error: np.ndarray  # rms, scaled


class LinearLoops:
    """Signals are scaled to ±1 and time is in ticks. Each gain has a row for each loop and a column a candidate.

    `reference` and `load` are one period of each signal, `noise` is each sensor's rms, and `averaged` says that
    the sensor reads the mean over the last tick.
    """

    def __init__(
        self, models: list[Model], reference: np.ndarray, load: np.ndarray, noise: np.ndarray, averaged: bool
    ) -> None:
        self.frequencies = frequencies(models)
        self.z = (1 + MARGIN) * np.exp(1j * self.frequencies)
        sensor = (1 + 1 / self.z) / 2 if averaged else 1
        # Axes, here and below: output, input, candidate, operating point, frequency.
        self.plant = np.stack([model.response(self.z) * sensor for model in models], axis=2)[:, :, None]
        self.unstable_poles = np.array([np.sum(abs(model.poles) > 1 + MARGIN) for model in models])
        self.loops = len(self.plant)
        edges = np.concatenate([[0], (self.frequencies[1:] + self.frequencies[:-1]) / 2, [np.pi]])
        self.noise_power = (noise**2)[:, None] * np.diff(edges) / np.pi
        self.reference_power, self.load_power = _power(reference, edges), _power(load, edges)
        self.lasting_load = abs(load).max(axis=0)[:, None, None] / len(load)

    def margins(self, gains: Gains) -> Margins:
        kp, ki, kd, lag, b, c = (gain[:, :, None, None] for gain in gains)
        difference = 1 - 1 / self.z
        derivative = kd * difference / (1 + lag * difference)
        feedback = kp + ki / difference + derivative
        held_back = (1 - b) * kp + (1 - c) * derivative
        identity = np.eye(self.loops)[:, :, None, None, None]
        with np.errstate(all="ignore"):
            sensitivity, determinant = _invert(identity + self.plant * feedback)
            turned = np.angle(determinant[..., 1:] * determinant[..., :-1].conj()).sum(axis=-1)
            from_load: Array = sum(sensitivity[:, k, None] * self.plant[k] for k in range(self.loops))
            squared = _squared(sensitivity)
            errors = (
                _total(_squared(sensitivity + from_load * held_back), self.reference_power)
                + _total(_squared(from_load), self.load_power)
                + _total(_squared(identity - sensitivity), self.noise_power)
            )
            return Margins(
                stable=np.round(turned / np.pi) == self.unstable_poles,  # Nyquist's criterion, on half the contour
                sensitivity=np.sqrt(np.einsum("ii...->i...", squared).max(axis=(0, -1))),
                noise=np.sqrt(_total(_squared(feedback)[:, None] * squared, self.noise_power).max(axis=0)) / 2,
                # The error of a load that lasts sums to load / ki, which no periodic signal shows.
                error=(np.sqrt(errors) + self.lasting_load / abs(ki[..., 0])).mean(axis=0),
            )

    def gain_at(self, frequency: np.ndarray) -> np.ndarray:
        """Each loop's own largest plant gain, at a row of frequencies for each loop."""
        own = abs(np.einsum("ii...->i...", self.plant)[:, 0]).max(axis=1)
        return np.array([np.interp(at, self.frequencies, gain) for at, gain in zip(frequency, own, strict=True)])


def _squared(values: np.ndarray) -> np.ndarray:
    return values.real**2 + values.imag**2


def _total(squared_gain: np.ndarray, power: np.ndarray) -> Array:
    return sum(squared_gain[:, j] @ power[j] for j in range(len(power)))


def _power(signal: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Each column's mean square within each band. Mirroring the signal keeps its two ends from meeting in a jump."""
    spectrum = _squared(np.fft.rfft(np.vstack([signal, signal[::-1]]), axis=0)[1:]) / (2 * len(signal) ** 2)
    at = np.linspace(0, np.pi, len(signal) + 1)[1:]
    return np.array([np.histogram(at, edges, weights=column)[0] for column in spectrum.T])


def _invert(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse and determinant over the first two axes, by Gauss-Jordan. LAPACK is slow on many tiny matrices."""
    determinant = 1.0
    for k in range(len(matrix)):
        pivot = matrix[k, k].copy()
        determinant = determinant * pivot
        matrix[k, k] = 1
        matrix[k] /= pivot
        for i in (i for i in range(len(matrix)) if i != k):
            factor = matrix[i, k].copy()
            matrix[i, k] = 0
            matrix[i] -= factor * matrix[k]
    return matrix, np.asarray(determinant)
