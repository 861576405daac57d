"""Whether a law has anything to learn from, and whether it can follow it."""

import numpy as np

from nncontrol.compiler import Array, Module, flag, state
from nncontrol.controllers.base import Loop, Signals, pace
from nncontrol.controllers.response import Smoothed

STILL = 0.005  # activity below which there is nothing to learn, and much to forget
DISTURBANCE_NOISE = 0.02
# Curvature over rate, which for a sine is its radians a time scale. Smoothed noise, which does no harm, gives 1.
FASTEST_BARE, FASTEST_SMOOTHED = 1.0, 1.5
LEAST_EXCESS = STILL / 256  # of curvature, below which a reference counts as at rest
# In time scales:
ROUGHNESS_MEMORY = 4.0
AFTERMATH = 8.0  # for which the PID goes on driving after a rough move that came unannounced
ONSET = 4.0  # longer than a smoothed step is rough for


class Excitation(Module):
    """Whether the reference or a measured disturbance has moved in the last ten or so time scales."""

    def __init__(self, loop: Loop, disturbances: int, follows_jumps: bool) -> None:
        self.tau, self.disturbances = loop.time_scale, disturbances
        self.activity = state(0.0, bound=4)
        self.smooth = flag(follows_jumps)  # whether the last move was one that the law can follow
        self.roughness = Roughness(loop) if not follows_jumps and (loop.slowed or not loop.smoothed) else None
        if disturbances:
            self.settled = state(np.zeros(disturbances), bound=1)

    def start(self, signals: Signals) -> None:
        if self.roughness and self.roughness.steadied:
            self.roughness.steadied.value = signals.ahead
        if self.disturbances:
            self.settled = signals.disturbances

    def update(self, signals: Signals) -> Array:
        rate, curvature, rough = signals.rate, signals.curvature, False
        if self.roughness:
            rate, curvature, rough = self.roughness.update(signals)
        movement = 3 * np.max(abs(rate)) + 4 * np.max(abs(curvature))
        if self.disturbances:
            change = signals.disturbances - self.settled
            self.settled += change / self.tau
            movement += np.maximum(np.max(abs(change)) - DISTURBANCE_NOISE, 0.0)
        self.activity = np.where(rough, 0.0, np.maximum(self.activity * (1 - 0.5 / self.tau), movement))
        self.smooth = np.where(rough, False, self.smooth | (self.activity >= STILL))
        return self.activity >= STILL


class Roughness(Module):
    """Whether the reference turns faster than the loop can follow, however small it is: as steps and noise do."""

    def __init__(self, loop: Loop) -> None:
        self.tau = loop.time_scale
        self.steadied = None if loop.smoothed else Smoothed(np.zeros_like(loop.initial_command), self.tau)
        self.excess = state(0.0, bound=16)
        self.timer = state(0.0, bound=AFTERMATH)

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
