"""What a feed-forward law learns from."""

import numpy as np

from nncontrol.blocks.block import Block
from nncontrol.blocks.features import BOUND
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import lag
from nncontrol.compiler import Array, sample

FEEDBACK_LAG = 0.35  # time scales, beyond the dead time, by which feedback trails the feed-forward that it mends


def feedback_lag(loop: Loop) -> float:
    """In ticks."""
    return 1 + loop.delay + FEEDBACK_LAG * loop.time_scale


class Example(Block):
    """An earlier input of the network, and what its output should have been: what it was, plus the feedback since."""

    def __init__(self, inputs: int, loop: Loop) -> None:
        self.lag = lag(feedback_lag(loop))  # from a feed-forward to its feedback
        self.x = sample(np.zeros(inputs), BOUND)  # the network's input, lagged
        self.feed_forward = sample(loop.zeros, BOUND)  # its output, lagged
        self.feedback = sample(loop.zeros, BOUND)  # the rest of the latest command

    def note(self, x: Array, feed_forward: Array) -> None:
        """Take in this tick's input and output of the network."""
        self.x += self.lag * (x - self.x)
        self.feed_forward += self.lag * (feed_forward - self.feed_forward)
        self.feedback = -feed_forward

    def follow(self, command: Array, change: Array) -> None:
        self.feedback += command


class AppliedCommand(Block):
    """The command that was applied, through a lag of so many ticks."""

    def __init__(self, loop: Loop, ticks: float = 1.0) -> None:
        self.lag = lag(ticks)
        self.value = sample(loop.initial_command, bound=1)

    def follow(self, command: Array, change: Array) -> None:
        self.value += self.lag * (command - self.value)
