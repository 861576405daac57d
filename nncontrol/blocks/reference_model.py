"""Turns the commanded set point into a reference that the plant can follow."""

import functools
import math

import numpy as np

from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, Module, Ring, parameter, state

ON_TARGET = 0.02  # a first reading this near the set point, 1% of the range, differs by little more than its noise


def starts_from_reading(setpoint: Array, reading: Array) -> Array:
    """Whether a smoothed reference starts from the first reading, and not from the set point. Both are scaled."""
    return abs(reading - setpoint) > ON_TARGET


def lag_gain(smoothing: float, period: float) -> float:
    """How far each of the three lags moves toward its input in one tick."""
    return -math.expm1(-period / smoothing) if smoothing else 1.0


def frequency_response(gain: float, z: np.ndarray) -> np.ndarray:
    """Of the three lags."""
    return (gain / (1 - (1 - gain) / z)) ** 3


class ReferenceModel(Module):
    """Three first-order lags, then the dead time plus one tick, so that a law knows what is coming."""

    def __init__(self, outputs: int, smoothing: float, time_scale: float, delay: int) -> None:
        """All in ticks."""
        gain, self.smooths, self.delay = lag_gain(smoothing, 1), bool(smoothing), delay
        self.gain = parameter(gain, f"a time constant of {smoothing:.4g} ticks", bits=16)  # each lag's gain
        self.time_scale = parameter(time_scale, f"{time_scale:.4g} ticks", bits=16)  # the time that rates are for
        self.rate_gain = parameter(time_scale * gain, bits=16)  # from the last lag's gap to its rate
        self.first = state(np.zeros(outputs), bound=1)  # the set point after one lag
        self.second = state(np.zeros(outputs), bound=1)  # the set point after two lags
        self.ahead = state(np.zeros(outputs), bound=1)  # the set point after three lags
        self.rate = state(np.zeros(outputs), 2 ** math.ceil(math.log2(2 * gain * time_scale)))  # its rate
        if delay:
            self.history = Ring(delay, (outputs,), bound=1)

    def settle(self, loops: Array, level: Array) -> None:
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
        if self.smooths:
            self.first += self.gain * (setpoint - self.first)
            self.second += self.gain * (self.first - self.second)
            gap = self.second - self.ahead
            self.ahead += self.gain * gap
        else:
            gap = setpoint - self.ahead
            now = self.ahead = setpoint
        # From the gap, not from a difference of rounded outputs, which a slow reference would lose in fixed point.
        rate = self.rate_gain * gap
        curvature = self.time_scale * (rate - self.rate)
        self.rate = rate
        return now, self.ahead, rate, curvature


def course(signals: Signals) -> Array:
    """All that the reference's future depends on, if the set point is held."""
    return np.stack([signals.setpoint, signals.ahead, signals.rate, np.clip(signals.curvature, -1, 1)])


@functools.lru_cache(maxsize=16)
def forecast(time_scale: float, ticks: int) -> np.ndarray:
    """A row for each tick from that of `signals.ahead` on. A row times `course(signals)` is the reference then.

    The model is linear, so four independent runs of it tell all.
    """
    model = ReferenceModel(4, time_scale, time_scale, 0)
    setpoint, model.first, model.second, model.ahead = np.eye(4)
    model.advance(setpoint)  # so that its last rate is one that it had
    future = [model.advance(setpoint)[1:] for _ in range(ticks)]
    return np.array([ahead for ahead, _, _ in future]) @ np.linalg.inv([setpoint, *future[0]])
