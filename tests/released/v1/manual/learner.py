# file: learner.py
from dataclasses import dataclass

import numpy as np

import nncontrol as nn


@dataclass
class Learner(nn.Controller):
    """A PID, and a network that learns to give its command in advance."""

    hidden: tuple[int, ...] = (8,)
    rate: float = 0.05

    def setup(self, loop):
        self.pid = nn.Pid()
        self.pid.setup(loop)
        self.network = nn.Network((3, *self.hidden, 1), loop.rng, linear_path=True, quiet=True, bound=4)
        self.feed_forward = nn.state(0.0, bound=4)
        self.x = nn.sample(np.zeros(3), bound=4)
        self.command = nn.sample(0.0, bound=1)

    def step(self, signals):
        self.pid.integral += self.feed_forward - self.network(self.x)[0]  # new weights must not move the command
        self.x = [signals.ahead, 3 * signals.rate, 4 * signals.curvature]
        self.feed_forward = self.network(self.x)[0]
        self.command = self.pid.step(signals, self.feed_forward)
        self.valid = abs(signals.rate) > 0.002  # a resting reference teaches nothing
        return self.command

    def learn(self):
        nn.normalised_step(self.network, self.x, self.command, self.rate, 20 * self.rate)
