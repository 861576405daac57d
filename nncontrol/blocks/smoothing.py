"""A second-order low-pass filter that also gives its output's rate and curvature."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.blocks.reference_model import lag_gain
from nncontrol.compiler import Array, parameter, state

SMOOTHING = 0.35  # time scales: as much noise as can be removed without hiding a move


class Smoothed(Block):
    """A signal after two equal lags. Smoothing a plant's input and output alike leaves the plant between them as it is.

    As everywhere, a rate is for each time scale, and a curvature for each time scale squared.
    """

    def __init__(self, initial: Array, tau: float) -> None:
        gain = lag_gain(SMOOTHING * tau, 1)
        self.tick = parameter(1 / tau)  # in time scales
        self.stiffness = parameter((gain * tau) ** 2, f"two lags of {SMOOTHING * tau:.4g} ticks")
        self.damping = parameter(gain * (2 - gain) * tau, "critical")
        self.value = state(initial, bound=1)  # the smoothed signal
        self.rate = state(np.zeros_like(initial), bound=4)

    def curvature(self, value: Array, rate: Array, signal: Array) -> Array:
        return self.stiffness * (signal - value) - self.damping * rate

    def advanced(self, value: Array, rate: Array, curvature: Array) -> tuple[Array, Array]:
        rate = rate + curvature * self.tick
        return value + rate * self.tick, rate

    def update(self, signal: Array) -> Array:
        """Take in a tick of the signal, and give the curvature."""
        curvature = self.curvature(self.value, self.rate, signal)
        self.value, self.rate = self.advanced(self.value, self.rate, curvature)
        return curvature
