"""Notices a loop that has begun to swing."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import gain
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, parameter, state

SWINGS = 6  # half cycles that make an oscillation; a well-damped loop's ringing has fewer
SUSTAINED = 0.8  # of the last peak: with less, the swing is dying away
NEAR_PEAK = 0.3  # of the peak: a sine spends four fifths of its time beyond this
NOISE_MARGIN = 3  # mean changes of the error, which noise alone hardly reaches
NOISE_TICKS = 256  # long beside the half cycles of a fast oscillation
FIRST_NOISE = 0.02  # high, so that nothing trips before the noise is known
FIRST_CREDIT = 2.0  # ticks, for a half cycle to get under way


class Oscillation(Block):
    """Whether the error keeps swinging, clear of the noise and without dying away, while the reference does not."""

    def __init__(self, loop: Loop, least: float) -> None:
        self.least = parameter(least, f"{least / 2:g} of the sensor's range")  # the least amplitude
        self.sustained = gain(SUSTAINED)  # the share of the last peak that a lasting swing reaches
        self.near_peak = gain(NEAR_PEAK)  # the share of the peak beyond which a tick earns credit
        self.last_error = state(loop.zeros, bound=2)
        self.noise = state(loop.zeros + FIRST_NOISE, bound=2)  # the mean change of the error in a tick
        self.peak = state(loop.zeros, bound=2)  # this half cycle's peak, with its sign
        self.last_peak = state(loop.zeros, bound=2)  # the size of the half cycle before
        self.credit = state(loop.zeros, bound=2**14)  # ticks near the peak less ticks near zero, which rest uses up
        self.swings = state(loop.zeros, bound=SWINGS)  # half cycles so far
        self.last_rate = state(loop.zeros, bound=1)  # the reference's last rate

    def update(self, signals: Signals, watching: Array) -> Array:
        """Count the half cycles that did not die away, and tell whether there are too many."""
        error, size, peak = signals.error, abs(signals.error), abs(self.peak)
        # It rises only slowly, so that a fast oscillation does not pass for noise.
        self.noise += (np.minimum(abs(error - self.last_error), 2 * self.noise + self.least) - self.noise) / NOISE_TICKS
        crossed = (error < 0) != (self.peak < 0)
        swung = crossed & (size > self.least + NOISE_MARGIN * self.noise)
        sustained = np.where(swung, np.where(peak > self.sustained * self.last_peak, 1.0, -1.0), 0.0)
        self.last_peak = np.where(swung, peak, self.last_peak)
        earned = np.where(size > self.near_peak * peak, 1.0, -1.0)
        self.credit = np.where(swung, FIRST_CREDIT, np.maximum(self.credit + earned, 0.0))
        over = (self.credit < 1) | ~watching
        turned = (signals.rate < 0) != (self.last_rate < 0)  # a reference that turns may swing the error with it
        self.peak = np.where(over | swung | (~crossed & (size > peak)), error, self.peak)
        self.swings = np.where(over, 0.0, np.maximum(self.swings + sustained - 2 * turned, 0.0))
        self.last_error, self.last_rate = error, signals.rate
        return np.any(self.swings > SWINGS - 1)
