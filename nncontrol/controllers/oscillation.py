"""Notices a loop that has begun to swing."""

import numpy as np

from nncontrol.compiler import Array, Module, state
from nncontrol.controllers.base import Loop, Signals

SWINGS = 6  # half cycles that make an oscillation


class Oscillation(Module):
    """Whether the error keeps swinging, clear of the noise and without dying away, while the reference does not."""

    def __init__(self, loop: Loop, least: float) -> None:
        zero = np.zeros_like(loop.initial_command)
        self.least = least
        self.last_error = state(zero, bound=2)
        self.noise = state(zero + 0.02, bound=2)  # the mean change of the error in a tick
        self.peak = state(zero, bound=2)  # of this half cycle, with its sign
        self.last_peak = state(zero, bound=2)  # the size of the half cycle before
        self.credit = state(zero, bound=2**14)  # ticks near the peak less ticks near zero: a loop at rest runs out
        self.swings = state(zero, bound=SWINGS)
        self.last_rate = state(zero, bound=1)

    def update(self, signals: Signals, under_pid: Array) -> Array:
        error, size, peak = signals.error, abs(signals.error), abs(self.peak)
        # It rises only slowly, so that a fast oscillation does not pass for noise.
        self.noise += (np.minimum(abs(error - self.last_error), 2 * self.noise + self.least) - self.noise) / 256
        crossed = (error < 0) != (self.peak < 0)
        swung = crossed & (size > self.least + 3 * self.noise)
        sustained = np.where(swung, np.where(peak > 0.8 * self.last_peak, 1.0, -1.0), 0.0)
        self.last_peak = np.where(swung, peak, self.last_peak)
        self.credit = np.where(swung, 2.0, np.maximum(self.credit + np.where(size > 0.3 * peak, 1.0, -1.0), 0.0))
        over = (self.credit < 1) | under_pid
        turned = (signals.rate < 0) != (self.last_rate < 0)  # a reference that turns may swing the error with it
        self.peak = np.where(over | swung | (~crossed & (size > peak)), error, self.peak)
        self.swings = np.where(over, 0.0, np.maximum(self.swings + sustained - 2 * turned, 0.0))
        self.last_error, self.last_rate = error, signals.rate
        return np.any(self.swings > SWINGS - 1)
