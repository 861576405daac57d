"""Feedback-error learning: a network that sees only the reference learns to give the command that the PID would."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from nncontrol.compiler import Array, repeat, sample, state
from nncontrol.controllers.base import Controller, Loop, Rate, Signals
from nncontrol.controllers.pid import Pid
from nncontrol.controllers.replay import Replay, usual_length
from nncontrol.controllers.response import Smoothed
from nncontrol.learning import normalised_step
from nncontrol.networks import Network


@dataclass
class FeedbackError(Controller):
    hidden: tuple[int, ...] = (8,)
    replay: Annotated[int, Field(ge=0, le=4096)] | None = None  # samples kept to learn from again
    rate: Rate = 1.0
    relax: bool = True  # slow the integrator while the error is only noise

    multivariable = decentralised = supervised = True
    follows_jumps = False
    spread = 0.4  # of the first hidden weights

    def setup(self, loop: Loop) -> None:
        self.pid = Pid(weighted=False, relax=self.relax)
        self.pid.setup(loop)
        self.tau, self.lag = loop.time_scale, 1 + loop.delay + 0.35 * loop.time_scale
        self.steadied = None if loop.smoothed else Smoothed(np.zeros_like(loop.initial_command), self.tau)
        outputs = np.size(loop.initial_command)
        self.inputs = 3 * outputs + loop.disturbances
        sizes = (self.inputs, *self.hidden, outputs)
        self.network = Network(
            sizes, loop.rng, linear_path=True, spread=self.spread, quiet=True, bound=4, output_bound=8
        )
        self.x = state(np.zeros(self.inputs), bound=4)
        self.feed_forward = state(np.zeros_like(loop.initial_command), bound=4)
        self.earlier = sample(np.zeros(self.inputs + outputs), bound=4)  # x and the feed-forward, lagged
        self.feedback = sample(np.zeros_like(loop.initial_command), bound=4)  # the PID's share of the command
        length = usual_length(self.inputs + outputs, loop.ram) if self.replay is None else self.replay
        self.memory = Replay(length, self.inputs + outputs, loop) if length else None

    def features(self, signals: Signals) -> Array:
        rate, curvature = signals.rate, signals.curvature
        if self.steadied:  # differences of a quantised set point are mostly noise
            self.steadied.update(np.clip(rate, -1, 1))
            rate, curvature = self.steadied.value, self.steadied.rate
        measured = [] if signals.disturbances is None else [2 * signals.disturbances]
        return np.hstack([1.8 * signals.ahead, 3.5 * rate, 4.5 * curvature, *measured])

    def start(self, signals: Signals) -> None:
        self.x = self.features(signals)
        self.earlier = np.append(self.x, self.feed_forward)

    def step(self, signals: Signals) -> Array:
        if signals.disturbances is not None:  # the integrator has already taken up what one did while it was unseen
            seen = np.append(self.x[: -len(signals.disturbances)], 2 * signals.disturbances)
            self.x = np.where(signals.regained, seen, self.x)
        latest = self.features(signals)

        def evaluate(is_latest: Array) -> None:
            self.x = np.where(is_latest, latest, self.x)
            feed_forward = np.clip(self.network(self.x), -4, 4).reshape(self.feed_forward.shape)
            self.pid.integral += np.where(is_latest, 0.0, self.feed_forward - feed_forward)
            self.feed_forward = feed_forward

        # Bumpless: first on the last input, so that the integrator cancels what new weights did to the command.
        # Otherwise learning would be a second integrator.
        repeat(2, evaluate)
        return self.pid.step(signals, self.feed_forward)

    def follow(self, command: Array, change: Array) -> None:
        self.pid.follow(command, change)
        self.feedback = command - self.feed_forward
        self.earlier += (np.append(self.x, self.feed_forward) - self.earlier) / self.lag

    def example(self) -> tuple[Array, Array]:
        """An input and its target. Feedback comes late, so it corrects the feed-forward of a little earlier."""
        return self.earlier[: self.inputs], self.earlier[self.inputs :] + self.feedback

    def learn(self) -> None:
        fresh = np.clip(np.append(*self.example()), -4, 4)
        old = self.memory.exchange(fresh, surprise=np.max(abs(self.feedback))) if self.memory else fresh

        def train(replaying: Array) -> None:
            row, rate = np.where(replaying, old, fresh), self.rate * np.where(replaying, 0.1, 1 / self.tau)
            normalised_step(self.network, row[: self.inputs], row[self.inputs :], rate, 60 * rate)

        repeat(2 if self.memory else 1, train)
