"""Integral gain scheduling: how hard an integrator needs to work once feed-forward carries the moves."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import gain, lag
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, narrow, state

LEAST = 0.1  # of the gain, which still removes a drift
FADE = 2.0  # time scales: about the tail of a move
NOISE_TICKS = 256  # long beside a load's onset, which must not pass for noise
MEAN_TICKS = 4  # few, so that a load restores the gain at once, yet enough that noise seldom does
BY_RATE, BY_CURVATURE = 12, 16  # a move of a sixth of the range asks for the whole gain, from its onset


class IntegralSchedule(Block):
    """The whole gain while the reference moves or the error stands out of the noise. Otherwise there is only noise
    to integrate, and it fades."""

    def __init__(self, loop: Loop) -> None:
        self.fading = lag(FADE * loop.time_scale)  # how fast the level fades
        self.span = gain(1 - LEAST)  # the share of the gain that the level scales
        self.level = state(loop.zeros + 1, bound=1)  # from 0 at rest to 1
        self.last_error = state(loop.zeros, bound=2)
        self.mean_error = state(loop.zeros, bound=2)  # the error over a few ticks
        self.noise = state(loop.zeros, bound=2)  # the mean change of the error in a tick

    def update(self, signals: Signals) -> Array:
        """The share of the integral gain to use."""
        error = signals.error
        self.noise += (abs(error - self.last_error) - self.noise) / NOISE_TICKS
        self.mean_error += (error - self.mean_error) / MEAN_TICKS
        self.last_error = error
        movement = BY_RATE * abs(signals.rate) + BY_CURVATURE * np.minimum(abs(signals.curvature), 1)
        faded = self.level - self.fading * self.level
        self.level = np.where(abs(self.mean_error) >= self.noise, 1.0, np.maximum(faded, movement))
        return narrow(LEAST + self.span * self.level)
