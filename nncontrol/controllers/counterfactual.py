"""What the PID alone would have done, estimated while a law drives."""

import numpy as np

from nncontrol.compiler import Array, Module, counter, flag, state
from nncontrol.controllers.base import Loop, pace

LAGS, LARGEST_TAP = 6, 1024.0  # of the load response
ALLOWANCE = 1 / 32  # of the PID's error, which a law may add for good; it also repays a debt
OVERDRAFT = 1 / 8  # of the PID's error over MEMORY: what a law may lose while it learns, and the most that it may save
# In time scales:
MEMORY = 256.0  # several moves, so that one of them does not decide
ONE_MOVE = 8.0  # a law's error may come this much later in a move than the PID's, and be no worse
LONGEST_DEFERRAL = 32.0  # of a hand-over, for a reference that never rests


class Counterfactual(Module):
    """The mean error over a time scale, beside the one that the PID alone would have left.

    Whatever a law adds to the PID's command is a load on the PID's loop. Taking the loop's response to that load out
    of the error leaves the PID's own error, on the same set points, disturbances and noise.
    """

    def __init__(self, loop: Loop) -> None:
        zero, self.tau = np.zeros(np.size(loop.initial_command)), loop.time_scale
        assert loop.load_response
        self.smoothing, self.gain, self.taps = loop.load_response
        self.lags = state(np.zeros(self.taps.shape), bound=4)
        self.error = state(zero, bound=2)  # after one lag, or noise would hide the difference
        self.removed = state(zero, bound=2)  # by the law, likewise
        self.with_law = state(0.0, bound=2)
        self.without_law = state(0.0, bound=2)
        self.worst_without_law = state(0.0, bound=2)  # in this move

    def update(self, error: Array, added: Array) -> None:
        """`added` is the latest change in what the law adds to the command."""
        self.lags += np.vstack([added, self.gain * self.lags[:-1]]) - self.gain * self.lags
        self.error += self.smoothing * (error - self.error)
        self.removed += self.smoothing * (np.clip(np.sum(self.taps * self.lags, axis=0), -2, 2) - self.removed)
        self.with_law += (np.sum(abs(self.error)) - self.with_law) * pace(self.tau)
        self.without_law += (np.sum(abs(self.error + self.removed)) - self.without_law) * pace(self.tau)
        fading = self.worst_without_law - pace(ONE_MOVE * self.tau) * self.worst_without_law
        self.worst_without_law = np.maximum(self.without_law, fading)


class PerformanceMonitor(Module):
    """An account of the error that a law has added to the PID's. A law in debt is locked out until it has repaid
    half of its overdraft."""

    def __init__(self, loop: Loop) -> None:
        self.tau = loop.time_scale
        self.usual = state(0.0, bound=1)  # the PID's mean error over MEMORY
        self.filled = state(0.0, bound=1)  # the share of MEMORY that has passed, by which that mean is too low
        self.debt = state(0.0, bound=1)  # spread over MEMORY too
        self.locked_out = flag()
        self.longest = round(LONGEST_DEFERRAL * self.tau)
        self.deferred = counter(2 ** (self.longest + 1).bit_length())

    def update(self, errors: Counterfactual, moving: Array) -> Array:
        share, overdraft = pace(MEMORY * self.tau), OVERDRAFT * self.usual
        self.usual += share * (errors.without_law - self.usual)
        self.filled += share * (1 - self.filled)
        added = errors.with_law - (1 + ALLOWANCE) * errors.without_law
        self.debt = np.maximum(self.debt + share * added, -overdraft)
        in_debt = self.debt * self.filled > np.where(self.locked_out, overdraft / 2, overdraft)

        # Half of a law's move and half of the PID's is worse than either.
        self.deferred = np.where(in_debt != self.locked_out, self.deferred + 1, 0)
        self.locked_out = np.where(moving & (self.deferred < self.longest), self.locked_out, in_debt)
        return self.locked_out
