"""What the laws that retune a PID's gains have in common."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from nncontrol.blocks.loop import Loop
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, Ring, sample, state
from nncontrol.controllers.base import LearningLaw, Rate
from nncontrol.controllers.pid import Pid

Span = Annotated[float, Field(ge=1, le=16)]
PACE = 0.02  # of learning, for each time scale
LEAK = 0.1  # draws a gain back to the PID's own when nothing holds it away
QUIET = 2.0**-16  # a mean squared error too small to learn much from
LOOP_LAG = 0.3  # time scales, beyond the dead time, in which the loop answers a change of gain
POWER_LAG = 20  # time scales, or a few moves, over which the error's size is judged


@dataclass
class AdaptivePid(LearningLaw):
    """A PID whose three gains are multiplied by `factors()`, each from 1 / `span` to `span`.

    The textbook gradient takes the plant for a gain, and so raises gains until the loop oscillates. In a closed loop,
    raising one gain moves the output by that term's part of the error, somewhat later; `parts` holds this.
    """

    rate: Rate = 1.0
    span: Span = 2.0

    tracking_only = True

    def setup(self, loop: Loop) -> None:
        self.tau = loop.time_scale
        self.base = Pid().build(loop)
        terms = np.array([self.base.kp, self.base.ki, self.base.kd * self.base.alpha])
        self.mix = terms / (terms.sum() or 1)
        self.drive = state(0.0, bound=8)  # what the PID would have to be given, for its output to be the error
        self.latest = state(np.zeros(3), bound=2)  # each term's part of the error
        self.past = Ring(1 + loop.delay + round(LOOP_LAG * self.tau), (3,), bound=2)
        self.parts = sample(np.zeros(3), bound=2)  # ∂output/∂log(gain), for P, I and D
        self.error = sample(0.0, bound=2)
        self.power = state(0.0, bound=1)  # the mean squared error

    def factors(self, signals: Signals) -> Array:
        """For P, I and D."""
        raise NotImplementedError

    def step(self, signals: Signals) -> Array:
        """Split the error among the terms, and give the command at the present gains."""
        self.error = signals.error
        self.parts = self.past.ago(self.past.length - 1)
        carried = np.stack([0.0, self.latest[1], (1 - self.base.alpha) * self.latest[2] - self.mix[2] * self.drive])
        self.drive = self.error - np.sum(carried)
        self.latest = carried + self.mix * self.drive
        self.past.push(self.latest)
        return self.base.step(signals, factors=np.clip(self.factors(signals), 1 / self.span, self.span))

    def change(self, teacher: Array, departure: Array) -> Array:
        """This sample's step for each gain, whatever the size of the error. `departure` is from the PID's gains."""
        self.power += (self.error**2 - self.power) / (POWER_LAG * self.tau)
        scale = np.maximum(self.power, 0.0) + QUIET
        pull = np.clip(np.clip(teacher * self.parts, -0.25, 0.25) / scale, -8, 8)
        return PACE * self.rate / self.tau * (pull - LEAK * departure)
