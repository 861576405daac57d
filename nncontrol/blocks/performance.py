"""Locks out a law that is steadily worse than its base."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.blocks.counterfactual import Counterfactual
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import pace
from nncontrol.compiler import Array, counter, flag, narrow, state

ALLOWANCE = 1 / 32  # of the base's error, which a law may add for good; it also repays a debt
OVERDRAFT = 1 / 8  # of the base's error over MEMORY: what a law may lose while it learns, and the most it may save
# In time scales:
MEMORY = 256.0  # several moves, so that one of them does not decide
LONGEST_DEFERRAL = 32.0  # of a change of driver, for a reference that never rests


class PerformanceMonitor(Block):
    """An account of the error that a law has added to the base's. A law in debt is locked out until it has repaid
    half of its overdraft."""

    def __init__(self, loop: Loop) -> None:
        self.tau = loop.time_scale
        self.usual = state(0.0, bound=1)  # the base's mean error over several moves
        self.filled = state(0.0, bound=1)  # the share of that span that has passed, by which the mean is too low
        self.debt = state(0.0, bound=1)  # the error that the law has added, over the same span
        self.locked_out = flag()  # whether the law is in debt
        self.longest = round(LONGEST_DEFERRAL * self.tau)
        self.deferred = counter(2 ** (self.longest + 1).bit_length())  # ticks that a change of driver has waited

    def update(self, errors: Counterfactual, moving: Array) -> Array:
        """Whether the law is locked out."""
        share, overdraft = pace(MEMORY * self.tau), OVERDRAFT * self.usual
        self.usual += share * (errors.without_law - self.usual)
        self.filled += share * (1 - self.filled)
        added = errors.with_law - (1 + ALLOWANCE) * errors.without_law
        self.debt = np.maximum(self.debt + share * added, -overdraft)
        in_debt = self.debt * narrow(self.filled) > np.where(self.locked_out, overdraft / 2, overdraft)

        # Half of a law's move and half of the base's is worse than either.
        self.deferred = np.where(in_debt != self.locked_out, self.deferred + 1, 0)
        self.locked_out = np.where(moving & (self.deferred < self.longest), self.locked_out, in_debt)
        return self.locked_out
