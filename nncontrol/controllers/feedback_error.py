"""Feedback-error learning: a network that sees only the reference learns to give the command that the PID would.

command = base(error) + network(x), and the network moves toward network(x) + base(error) at an earlier x.
"""

from dataclasses import dataclass

import numpy as np

from nncontrol.blocks.examples import Example
from nncontrol.blocks.features import BOUND, Features
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.replay_buffer import Length, replay_buffer
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, repeat, state
from nncontrol.controllers.base import LearningLaw, Rate
from nncontrol.controllers.pid import Pid
from nncontrol.learning import normalised_step
from nncontrol.networks import Network

REPLAY_RATE = 0.1  # old examples are scattered, so unlike a tick's neighbours each can take a large step
HIDDEN_RATE = 60  # times the output layer's: a hidden weight's gradient is small while the output's weights are


@dataclass
class FeedbackError(LearningLaw):
    hidden: tuple[int, ...] = (8,)
    replay: Length | None = None  # examples kept to learn from again
    rate: Rate = 1.0
    relax: bool = True  # slow the integrator while the error is only noise

    multivariable = decentralised = True
    follows_jumps = False
    spread = 0.4  # of the first hidden weights, which keeps the units nearly linear at first

    def setup(self, loop: Loop) -> None:
        self.base = Pid(weighted=False, relax=self.relax).build(loop)
        self.features, self.tau = Features(loop), loop.time_scale
        self.inputs, outputs = self.features.size, loop.zeros.size
        sizes = (self.inputs, *self.hidden, outputs)
        self.network = Network(
            sizes, loop.rng, linear_path=True, spread=self.spread, quiet=True, bound=4, output_bound=8
        )
        self.x = state(np.zeros(self.inputs), BOUND)  # the network's input
        self.feed_forward = state(loop.zeros, BOUND)  # its output
        self.example = Example(self.inputs, loop)
        self.buffer = replay_buffer(self.replay, self.inputs + outputs, loop)

    def start(self, signals: Signals) -> None:
        """At rest on the first input."""
        self.x = self.example.x = self.features.update(signals)

    def step(self, signals: Signals) -> Array:
        """The base's command with the network's feed-forward."""
        # Bumpless: the integrator cancels what new weights did, or learning would be a second integrator.
        self.base.integral += self.feed_forward - self.predict(self.features.revised(self.x, signals))
        self.x = self.features.update(signals)
        self.feed_forward = self.predict(self.x)
        self.example.note(self.x, self.feed_forward)
        return self.base.step(signals, self.feed_forward)

    def predict(self, x: Array) -> Array:
        """The feed-forward for an input."""
        return np.clip(self.network(x), -BOUND, BOUND).reshape(np.shape(self.feed_forward))

    def target(self) -> Array:
        """What the network should have given for the example's input."""
        return self.example.feed_forward + self.example.feedback

    def learn(self) -> None:
        """One normalised step on the new example, and one on an old one."""
        new = np.clip(np.append(self.example.x, self.target()), -BOUND, BOUND)
        old = self.buffer.exchange(new, residual=np.max(abs(self.example.feedback))) if self.buffer else new

        def update(is_old: Array) -> None:
            row, rate = np.where(is_old, old, new), self.rate * np.where(is_old, REPLAY_RATE, 1 / self.tau)
            normalised_step(self.network, row[: self.inputs], row[self.inputs :], rate, HIDDEN_RATE * rate)

        repeat(2 if self.buffer else 1, update)
