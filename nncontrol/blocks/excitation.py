"""Whether a law has anything to learn from, and whether it can follow it."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import lag, pace
from nncontrol.blocks.signals import Signals
from nncontrol.blocks.smoothing import Smoothed
from nncontrol.compiler import Array, flag, state

STILL = 0.005  # activity below which there is nothing to learn, and much to forget
BY_RATE, BY_CURVATURE = 3, 4  # so that either peaks near the size of a smoothed step
DISTURBANCE_NOISE = 0.02  # 1% of its range, within which a measured disturbance counts as steady
# Curvature over rate, which for a sine is its radians a time scale. Smoothed noise, which does no harm, gives 1.
FASTEST_BARE, FASTEST_SMOOTHED = 1.0, 1.5
LEAST_EXCESS = STILL / 256  # of curvature, below which a reference counts as at rest
# In time scales:
FADE = 2.0  # of the activity, which then outlasts a move by about ten
ROUGHNESS_MEMORY = 4.0  # over which a smoothed step's rate outweighs its curvature
AFTERMATH = 8.0  # for which the base goes on driving after a rough move that came unannounced
ONSET = 4.0  # longer than a smoothed step is rough for


class Excitation(Block):
    """Whether the reference or a measured disturbance has moved in the last ten or so time scales."""

    def __init__(self, loop: Loop, disturbances: int, follows_jumps: bool) -> None:
        self.tau, self.disturbances = loop.time_scale, disturbances
        self.fading = lag(FADE * self.tau)  # how fast the activity fades
        self.activity = state(0.0, bound=4)  # the largest movement of late
        self.followable = flag(follows_jumps)  # whether the last move was one that the law can follow
        self.roughness = Roughness(loop) if not follows_jumps and (loop.slowed or not loop.smoothed) else None
        if disturbances:
            self.settled = state(np.zeros(disturbances), bound=1)  # the disturbances, lagged

    def start(self, signals: Signals) -> None:
        if self.disturbances:
            self.settled = signals.disturbances

    def update(self, signals: Signals) -> Array:
        """Whether there is anything to learn from."""
        rate, curvature, rough = signals.rate, signals.curvature, False
        if self.roughness:
            rate, curvature, rough = self.roughness.update(signals)
        movement = BY_RATE * np.max(abs(rate)) + BY_CURVATURE * np.max(abs(curvature))
        if self.disturbances:
            change = signals.disturbances - self.settled
            self.settled += change / self.tau
            movement += np.maximum(np.max(abs(change)) - DISTURBANCE_NOISE, 0.0)
        self.activity = np.where(rough, 0.0, np.maximum(self.activity - self.fading * self.activity, movement))
        self.followable = np.where(rough, False, self.followable | (self.activity >= STILL))
        return self.activity >= STILL


class Roughness(Block):
    """Whether the reference turns faster than the loop can follow, however small it is: as steps and noise do."""

    def __init__(self, loop: Loop) -> None:
        self.tau = loop.time_scale
        self.steadied = None if loop.smoothed else Smoothed(loop.zeros, self.tau)
        self.excess = state(0.0, bound=16)  # how far the curvature has lately passed the rate
        self.timer = state(0.0, bound=AFTERMATH)  # time scales for which it is, or stays, rough

    def start(self, signals: Signals) -> None:
        if self.steadied:
            self.steadied.value = signals.ahead

    def update(self, signals: Signals) -> tuple[Array, Array, Array]:
        """Its rate and curvature, steadied if they are a bare set point's, and whether it is rough."""
        rate, curvature = signals.rate, signals.curvature
        if self.steadied:
            curvature, rate = self.steadied.update(signals.ahead), self.steadied.rate
        excess = np.max(abs(curvature)) - (FASTEST_BARE if self.steadied else FASTEST_SMOOTHED) * np.max(abs(rate))
        self.excess += (excess - self.excess) * pace(ROUGHNESS_MEMORY * self.tau)
        if self.steadied:
            self.timer = np.where(self.excess > LEAST_EXCESS, AFTERMATH, self.timer - 1 / self.tau)
            return rate, curvature, self.timer > 0
        self.timer = np.where(self.excess > LEAST_EXCESS, self.timer + 1 / self.tau, 0.0)
        return rate, curvature, self.timer > ONSET
