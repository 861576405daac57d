"""What the base controller alone would have done, estimated while a law drives."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import pace
from nncontrol.compiler import Array, parameter, state

LAGS, LARGEST_TAP = 6, 1024.0  # of the load response
ONE_MOVE = 8.0  # time scales: a law's error may come this much later in a move than the base's, and be no worse


class Counterfactual(Block):
    """The mean error over a time scale, beside the one that the base alone would have left.

    Whatever a law adds to the base's command is a load on the base's loop. Taking the loop's response to that load out
    of the error leaves the base's own error, on the same set points, disturbances and noise.
    """

    def __init__(self, loop: Loop) -> None:
        assert loop.load_response
        self.tau, (self.smoothing, self.gain, taps) = loop.time_scale, loop.load_response
        self.taps = parameter(taps, bits=16 if taps.shape[1] == 1 else 32)  # the loop's response to a load
        self.lags = state(np.zeros(taps.shape), bound=4)  # the law's correction, down a chain of equal lags
        self.error = state(np.zeros(loop.zeros.size), bound=2)  # the error, lagged so that noise hides nothing
        self.removed = state(np.zeros(loop.zeros.size), bound=2)  # the error that the law removed, lagged
        self.with_law = state(0.0, bound=2)  # the mean error
        self.without_law = state(0.0, bound=2)  # the mean error under the base alone
        self.worst_without_law = state(0.0, bound=2)  # its largest in this move

    def update(self, error: Array, added: Array) -> None:
        """Take in this tick's error, and the latest change in what the law adds to the command."""
        self.lags += np.vstack([added, self.gain * self.lags[:-1]]) - self.gain * self.lags
        self.error += self.smoothing * (error - self.error)
        self.removed += self.smoothing * (np.clip(np.sum(self.taps * self.lags, axis=0), -2, 2) - self.removed)
        self.with_law += (np.sum(abs(self.error)) - self.with_law) * pace(self.tau)
        self.without_law += (np.sum(abs(self.error + self.removed)) - self.without_law) * pace(self.tau)
        fading = self.worst_without_law - pace(ONE_MOVE * self.tau) * self.worst_without_law
        self.worst_without_law = np.maximum(self.without_law, fading)
