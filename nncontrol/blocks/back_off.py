"""How long a law waits for another try after a fall-back."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.compiler import Array, parameter, state

FIRST_WAIT, LONGEST_WAIT = 32.0, 2048.0  # time scales: a few moves, and a few hundred
FORGIVENESS = 0.25  # of the time that a law drives, by which the next wait shortens: one that seldom fails waits little


class BackOff(Block):
    def __init__(self, time_scale: float) -> None:
        self.tick = parameter(1 / time_scale)  # a tick, in time scales
        self.remaining = state(0.0, LONGEST_WAIT)  # what is left of this wait
        self.next = state(FIRST_WAIT, LONGEST_WAIT)  # the next wait

    def begin(self) -> None:
        """Wait, and twice as long next time."""
        self.remaining, self.next = self.next, 2 * self.next

    def elapse(self, driving: Array) -> None:
        """Let a tick pass."""
        self.remaining = np.maximum(self.remaining - self.tick, 0.0)
        self.next = np.where(driving, np.maximum(self.next - FORGIVENESS * self.tick, FIRST_WAIT), self.next)
