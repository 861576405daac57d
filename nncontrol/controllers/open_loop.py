"""No feedback: the set point itself is the command, for experiments and identification."""

from dataclasses import dataclass

from nncontrol.blocks.loop import Loop
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array
from nncontrol.controllers.base import Controller


@dataclass
class OpenLoop(Controller):
    gain: float = 1.0  # the actuator's units for one of the set point's

    closed_loop = looks_ahead = False

    def setup(self, loop: Loop) -> None:
        self.slope = self.gain * loop.output.half_span / loop.input.half_span
        self.middle = loop.input.scaled(self.gain * loop.output.physical(0.0))

    def step(self, signals: Signals) -> Array:
        return self.slope * signals.reference + self.middle
