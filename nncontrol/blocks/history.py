"""What the laws that model the plant remember of its input and output."""

from typing import Annotated

import numpy as np
from pydantic import Field

from nncontrol.blocks.block import Block
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.signals import Signals
from nncontrol.blocks.smoothing import SMOOTHING, Smoothed
from nncontrol.compiler import Array, Ring, sample, state
from nncontrol.errors import InputError

LONGEST_HORIZON = 4096  # ticks
SHORT_HORIZON = 0.33  # time scales: long enough for the output to answer a command above the noise
WARM_UP = 40  # time scales of learning, or several moves, before a model is fit to drive
WARM = 0.99  # of the warm-up: short of 1, where fixed point saturates
# A usual move brings each near 1, as a network's inputs should be.
OUTPUT_SCALE, RATE_SCALE, INPUT_SCALE = 1.5, 3, 2

Horizon = Annotated[float, Field(gt=0, le=16)]  # time scales beyond the dead time


class History(Block):
    """The last commands, with the plant's input and output smoothed."""

    def __init__(self, loop: Loop, horizon: int) -> None:
        self.delay = loop.delay
        self.commands = state(np.full(loop.delay + horizon, loop.initial_command), bound=1)  # newest first
        self.input = Smoothed(loop.initial_command, loop.time_scale)
        self.output = Smoothed(0.0, loop.time_scale)

    def start(self, signals: Signals) -> None:
        self.output.value = signals.measured

    def follow(self, command: Array, change: Array) -> None:
        """Keep the command, and smooth the one that the plant meets next."""
        self.commands = np.append(command, self.commands[:-1])
        self.input.update(self.commands[self.delay])


class Increments(Block):
    """Samples of how far the output moved in the dead time plus `horizon` ticks, from a state, as the input moved."""

    def __init__(self, loop: Loop, horizon: int) -> None:
        self.delay, self.span = loop.delay, loop.delay + horizon
        self.history = History(loop, horizon)
        self.effect = np.arange(1, horizon + 1) / (horizon * (horizon + 1) / 2)  # an older command has done more
        self.states = Ring(self.span, (4,), bound=4)
        self.state = sample(np.zeros(4), bound=4)  # the output, its rate, the input and its coming move, back then
        self.input = sample(0.0, bound=4)  # its increment since then, times INPUT_SCALE
        self.output = sample(0.0, bound=8)  # its increment since then, times RATE_SCALE

    def start(self, signals: Signals) -> None:
        self.states.fill(self.present())

    def present(self) -> Array:
        """The plant's state, as a network's input."""
        y, u = self.history.output, self.history.input
        coming = np.mean(self.history.commands[: self.delay]) - u.value if self.delay else SMOOTHING * u.rate
        scaled = [OUTPUT_SCALE * y.value, RATE_SCALE * y.rate, INPUT_SCALE * u.value, INPUT_SCALE * coming]
        return np.clip(np.stack(scaled), -4, 4)

    def observe(self, measured: Array) -> Array:
        """Complete the sample that began a span ago, and give the present state."""
        self.state = then = self.states.ago(self.span - 1)
        self.input = INPUT_SCALE * (self.effect @ self.history.commands[self.delay :]) - then[2]
        self.output = RATE_SCALE * measured - RATE_SCALE / OUTPUT_SCALE * then[0]
        self.history.output.update(measured)
        self.states.push(now := self.present())
        return now


def horizon_ticks(loop: Loop, horizon: float, least: int = 1) -> int:
    ticks = max(least, round(horizon * loop.time_scale))
    if ticks + loop.delay > LONGEST_HORIZON:
        raise InputError(
            f"controller: this law would look {ticks + loop.delay:,} ticks ahead, and the limit is "
            f"{LONGEST_HORIZON:,}; lengthen the period, or choose feedback-error"
        )
    return ticks
