"""Turns the commanded set point into a reference that the plant can follow."""

import math

import numpy as np

from nncontrol.compiler import Array, Module, Ring, state

ON_TARGET = 0.02  # a first reading this near the set point, 1% of the range, differs by little more than its noise


def starts_from_reading(setpoint: Array, reading: Array) -> Array:
    """Whether a smoothed reference starts from the first reading, and not from the set point. Both are scaled."""
    return abs(reading - setpoint) > ON_TARGET


def lag_gain(smoothing: float, period: float) -> float:
    """How far each of the three lags moves toward its input in one tick."""
    return -math.expm1(-period / smoothing) if smoothing else 1.0


class ReferenceModel(Module):
    """Three first-order lags, then the dead time plus one tick, so that a law knows what is coming."""

    def __init__(self, outputs: int, gain: float, time_scale: float, delay: int) -> None:
        self.gain, self.time_scale, self.delay = gain, time_scale, delay
        self.first = state(np.zeros(outputs), bound=1)
        self.second = state(np.zeros(outputs), bound=1)
        self.ahead = state(np.zeros(outputs), bound=1)
        self.rate = state(np.zeros(outputs), bound=2 ** math.ceil(math.log2(2 * gain * time_scale)))
        if delay:
            self.history = Ring(delay, (outputs,), bound=1)

    def start(self, loops: Array, level: Array) -> None:
        """Put the reference of some loops at rest."""
        self.first = np.where(loops, level, self.first)
        self.second = np.where(loops, level, self.second)
        self.ahead = np.where(loops, level, self.ahead)
        self.rate = np.where(loops, 0.0, self.rate)
        if self.delay:
            self.history.fill(np.where(loops, level, self.history.items))

    def advance(self, setpoint: Array) -> tuple[Array, Array, Array, Array]:
        """The reference now, then its value, rate and curvature at the first tick that a command can affect."""
        now = self.ahead
        if self.delay:
            now, latest = self.history.ago(self.delay - 1), now
            self.history.push(latest)
        if self.gain < 1:
            self.first += self.gain * (setpoint - self.first)
            self.second += self.gain * (self.first - self.second)
            gap = self.second - self.ahead
            self.ahead += self.gain * gap
        else:
            gap = setpoint - self.ahead
            now = self.ahead = setpoint
        # From the gap, not from a difference of rounded outputs, which a slow reference would lose in fixed point.
        rate = self.time_scale * self.gain * gap
        curvature = self.time_scale * (rate - self.rate)
        self.rate = rate
        return now, self.ahead, rate, curvature
