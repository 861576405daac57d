"""NARMA-L2: learn a model in which the command enters linearly, rise = f(state) + g(state) push, and invert it."""

from dataclasses import dataclass

import numpy as np

from nncontrol.compiler import Array, state, weights
from nncontrol.controllers.base import Controller, Loop, Rate, Signals
from nncontrol.controllers.response import (
    APPRENTICESHIP,
    WEAKEST,
    Horizon,
    Response,
    course,
    direction,
    forecast,
    horizon_ticks,
)
from nncontrol.learning.kalman import Kalman, correct_output, output_features, output_size
from nncontrol.networks import Network


@dataclass
class NarmaL2(Controller):
    hidden: tuple[int, ...] = (12,)
    horizon: Horizon = 0.33
    forgetting: Rate = 1.0  # scales how fast the model may change

    supervised = tracking_only = True
    reads_disturbances = follows_jumps = False

    def setup(self, loop: Loop) -> None:
        self.tau, self.direction = loop.time_scale, direction(loop)
        horizon = horizon_ticks(loop, self.horizon)
        self.response = Response(loop, horizon)
        self.forecast = forecast(self.tau, horizon)[-1]
        self.network = Network((4, *self.hidden, 2), loop.rng, linear_path=True, spread=1.0, quiet=True, bound=16)
        features = output_size(self.network)
        self.kalman = Kalman(2 * features, noise=0.04 * self.tau, drift=0.001 * self.forgetting / self.tau, initial=25)
        self.typical_g = weights(0.0, bound=8)  # positive if the model agrees with the PID on which way to push
        self.experience = weights(0.0, bound=1)
        self.offset = state(0.0, bound=4)  # what the model has lately missed: this is the law's integral action

    def start(self, signals: Signals) -> None:
        self.response.start(signals)

    def ready(self) -> Array:
        return (self.experience > 0.99) & (self.typical_g > WEAKEST)

    def surprise(self, f_and_g: Array) -> Array:
        return np.clip(self.response.rise - f_and_g[0] - f_and_g[1] * self.response.push, -4, 4)

    def step(self, signals: Signals) -> Array:
        now, history = self.response.observe(signals.measured), self.response.history
        self.offset += (self.surprise(self.network(self.response.state)) - self.offset) / (1 + 2 * self.tau)

        # Where g is small or of the wrong sign, an exact inverse would be violent; this one stays gentle.
        f, g = np.clip(self.network(now), -8, 8)
        typical = np.maximum(self.typical_g, WEAKEST)
        strength = np.clip(self.direction * g / typical, 0.1, 8)
        wanted = 3 * (self.forecast @ course(signals) - history.output.value)
        last = history.commands[0]
        expected = f + self.offset + self.direction * strength * typical * 2 * (last - history.input.value)
        missing = np.clip(np.clip(wanted - expected, -4, 4) / typical, -8, 8)
        return np.clip(last + 0.5 * self.direction * strength / (strength**2 + 0.3) * missing, -1, 1)

    def follow(self, command: Array, change: Array) -> None:
        self.response.history.push(command)

    def learn(self) -> None:
        forward = self.network.forward(self.response.state)
        features = output_features(self.network, forward)
        gain = self.kalman.gain(np.clip(np.append(features, self.response.push * features), -2, 2))
        correct_output(self.network, gain.reshape(2, -1), self.surprise(forward.output))
        self.typical_g += (self.direction * forward.output[1] - self.typical_g) / (30 * self.tau)
        self.experience += 1 / (APPRENTICESHIP * self.tau)

    def doubt(self) -> None:
        self.kalman.reset_covariance()
