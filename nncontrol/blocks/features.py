"""What a feed-forward network sees."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import gain
from nncontrol.blocks.signals import Signals
from nncontrol.blocks.smoothing import Smoothed
from nncontrol.compiler import Array

# A usual move brings each near 1, so that all are learned at about one speed. Stored weights depend on them.
VALUE_SCALE, RATE_SCALE, CURVATURE_SCALE, DISTURBANCE_SCALE = 1.8, 3.5, 4.5, 2
BOUND = 4


class Features(Block):
    """The coming reference, its rate, its curvature and any measured disturbances. The error is not among them."""

    def __init__(self, loop: Loop) -> None:
        self.size = 3 * loop.zeros.size + loop.disturbances
        self.value_scale = gain(VALUE_SCALE)  # the scale of the network's first input
        self.steadied = None if loop.smoothed else Smoothed(loop.zeros, loop.time_scale)

    def update(self, signals: Signals) -> Array:
        """This tick's input to the network."""
        rate, curvature = signals.rate, signals.curvature
        if self.steadied:  # differences of a quantised set point are mostly noise
            self.steadied.update(np.clip(rate, -1, 1))
            rate, curvature = self.steadied.value, self.steadied.rate
        reference = [self.value_scale * signals.ahead, RATE_SCALE * rate, CURVATURE_SCALE * curvature]
        measured = [] if signals.disturbances is None else [DISTURBANCE_SCALE * signals.disturbances]
        return np.hstack([np.clip(part, -BOUND, BOUND) for part in reference + measured])

    def revised(self, last: Array, signals: Signals) -> Array:
        """The last input, with any disturbance that is back from a time-out: feedback has taken up what it did."""
        if signals.disturbances is None:
            return last
        seen = np.append(last[: -len(signals.disturbances)], DISTURBANCE_SCALE * signals.disturbances)
        return np.where(signals.regained, seen, last)
