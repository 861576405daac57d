"""Feedback-error learning: a network that sees only the reference learns to give the command that the PID would.

command = base(error) + network(x), and the network moves toward network(x) + base(error) at an earlier x.
"""

from dataclasses import dataclass

import numpy as np

from nncontrol.blocks.features import BOUND, Features
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import lag
from nncontrol.blocks.replay_buffer import Length, replay_buffer
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, repeat, sample, state
from nncontrol.controllers.base import LearningLaw, Rate
from nncontrol.controllers.pid import Pid
from nncontrol.learning import normalised_step
from nncontrol.networks import Network

FEEDBACK_LAG = 0.35  # time scales, beyond the dead time, by which feedback trails the feed-forward that it mends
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
        self.lag = lag(1 + loop.delay + FEEDBACK_LAG * self.tau)  # from a feed-forward to its feedback
        self.x = state(np.zeros(self.inputs), BOUND)  # the network's input
        self.feed_forward = state(loop.zeros, BOUND)  # its output
        self.earlier = sample(np.zeros(self.inputs + outputs), BOUND)  # both, lagged
        self.feedback = sample(loop.zeros, BOUND)  # the rest of the command
        self.buffer = replay_buffer(self.replay, self.inputs + outputs, loop)

    def start(self, signals: Signals) -> None:
        """At rest on the first input."""
        self.x = self.features.update(signals)
        self.earlier = np.append(self.x, self.feed_forward)

    def step(self, signals: Signals) -> Array:
        """The base's command with the network's feed-forward."""
        # Bumpless: the integrator cancels what new weights did, or learning would be a second integrator.
        self.base.integral += self.feed_forward - self.predict(self.features.revised(self.x, signals))
        self.x = self.features.update(signals)
        self.feed_forward = self.predict(self.x)
        return self.base.step(signals, self.feed_forward)

    def predict(self, x: Array) -> Array:
        """The feed-forward for an input."""
        return np.clip(self.network(x), -BOUND, BOUND).reshape(np.shape(self.feed_forward))

    def follow(self, command: Array, change: Array) -> None:
        """Leave the sample."""
        self.feedback = command - self.feed_forward
        self.earlier += self.lag * (np.append(self.x, self.feed_forward) - self.earlier)

    def example(self) -> tuple[Array, Array]:
        """An input and its target."""
        return self.earlier[: self.inputs], self.earlier[self.inputs :] + self.feedback

    def learn(self) -> None:
        """One normalised step on the new example, and one on an old one."""
        new = np.clip(np.append(*self.example()), -BOUND, BOUND)
        old = self.buffer.exchange(new, residual=np.max(abs(self.feedback))) if self.buffer else new

        def update(is_old: Array) -> None:
            example, rate = np.where(is_old, old, new), self.rate * np.where(is_old, REPLAY_RATE, 1 / self.tau)
            normalised_step(self.network, example[: self.inputs], example[self.inputs :], rate, HIDDEN_RATE * rate)

        repeat(2 if self.buffer else 1, update)
