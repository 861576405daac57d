"""Predictive control: learn the plant, run it ahead under a plan, and improve the plan by one Gauss-Newton step."""

from dataclasses import dataclass

import numpy as np

from nncontrol.blocks.history import (
    INPUT_SCALE,
    OUTPUT_SCALE,
    RATE_SCALE,
    WARM,
    WARM_UP,
    History,
    Horizon,
    horizon_ticks,
)
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.reference_model import course, forecast
from nncontrol.blocks.signals import Signals
from nncontrol.blocks.smoothing import Smoothed
from nncontrol.compiler import Array, repeat, sample, scratch, state, weights
from nncontrol.controllers.base import LearningLaw, Rate
from nncontrol.learning import KalmanOutput
from nncontrol.networks import Network

SCALES = np.array([OUTPUT_SCALE, RATE_SCALE, INPUT_SCALE, 1.0])  # of the output, its rate, the command and its rate
LEVEL_PENALTY, SLOPE_PENALTY = 0.02, 0.005  # on the plan's move and slope, against the cost's typical curvature
VALUE = np.array([1.0, 0, 0])  # times a number gives it with its derivatives by level and slope, which are zero
WEAKEST = 2.0**-12  # the least curvature of the cost worth dividing by
# The filter's variances, for a time scale's worth of samples. Their ratio gives a memory of a few moves.
NOISE, DRIFT = 0.12, 0.005
# In time scales:
OFFSET_LAG = 5  # of the integral action, which must be slower than the horizon
USUAL_LAG = 10  # about one move


@dataclass
class Predictive(LearningLaw):
    hidden: tuple[int, ...] = (12,)
    horizon: Horizon = 1.5
    forgetting: Rate = 1.0  # scales how fast the model may change

    tracking_only = True
    follows_jumps = False

    def setup(self, loop: Loop) -> None:
        self.tau, self.delay, self.ticks = loop.time_scale, loop.delay, horizon_ticks(loop, self.horizon, least=3)
        self.history = History(loop, 1)
        self.reference = Smoothed(0.0, self.tau)  # as the output is, so that the two compare
        self.forecast = forecast(self.tau, self.ticks)
        self.network = Network((4, *self.hidden, 1), loop.rng, linear_path=True, spread=0.8, quiet=True, bound=16)
        self.kalman = KalmanOutput(self.network, NOISE * self.tau, DRIFT * self.forgetting / self.tau, resets=True)
        self.experience = weights(0.0, bound=1)  # the share of the warm-up done; checkpoints store this name
        self.x = sample(np.zeros(4), bound=4)  # the model's input
        self.curvature = sample(0.0, bound=16)  # of the output: what the model predicts
        self.offset = state(0.0, bound=8)  # the mean residual of late: this is the law's integral action
        self.slope = state(0.0, bound=2)  # the plan is a level, which then changes by this much over the horizon
        self.typical = state(0.0, bound=16)  # curvature of the cost
        self.path = scratch(np.zeros((4, 3)), bound=16)  # y, its rate, u, its rate; each with its derivatives
        self.goal = scratch(np.zeros(2), bound=4)
        self.moments = scratch(np.zeros((2, 3)), bound=16)  # the cost's gradient, then its Hessian

    def start(self, signals: Signals) -> None:
        self.reference.value = signals.ahead

    def ready(self) -> Array:
        return self.experience > WARM

    def step(self, signals: Signals) -> Array:
        """Run the model over the dead time and the horizon, and improve the plan."""
        y, u, commands = self.history.output, self.history.input, self.history.commands
        self.x = SCALES * np.stack([y.value, y.rate, u.value, u.rate])
        self.curvature = y.update(signals.measured)
        self.offset += (self.curvature - self.network(self.x)[0] - self.offset) / (1 + OFFSET_LAG * self.tau)
        future = np.clip(self.forecast @ course(signals), -1, 1)

        def plan(i: Array) -> None:
            ramp = i / self.ticks
            self.predict(np.stack([commands[0] + ramp * self.slope, 1.0, ramp]))
            goal, rate = self.goal
            bend = self.reference.curvature(goal, rate, future[i])
            self.goal = np.stack(self.reference.advanced(goal, rate, bend))
            miss = self.path[0] - self.goal[0] * VALUE
            self.moments += np.outer(miss[1:] / self.ticks, miss)

        self.path = np.outer(np.stack([y.value, y.rate, u.value, u.rate]), VALUE)
        self.goal = np.stack([self.reference.value, self.reference.rate])
        self.moments = 0.0
        repeat(self.delay, lambda i: self.predict(commands[self.delay - 1 - i] * VALUE))
        repeat(self.ticks, plan)
        self.reference.update(signals.ahead)

        # The Gauss-Newton step, by Cramer's rule.
        self.typical += (self.moments[0, 1] - self.typical) / (USUAL_LAG * self.tau)
        scale = np.maximum(np.maximum(self.typical, self.moments[0, 1] / 8), WEAKEST)
        (by_level, a, b), (by_slope, _, c) = np.clip(self.moments / scale, -8, 8)
        a, c, by_slope = a + LEVEL_PENALTY, c + SLOPE_PENALTY, by_slope + SLOPE_PENALTY * self.slope
        determinant = np.maximum(a * c - b * b, LEVEL_PENALTY * SLOPE_PENALTY)
        self.slope -= np.clip(a * by_slope - b * by_level, -1, 1) / determinant
        return np.clip(commands[0] - np.clip(c * by_level - b * by_slope, -1, 1) / determinant, -1, 1)

    def predict(self, command: Array) -> None:
        """Move the predicted path on by a tick."""
        (y, y_rate, u, u_rate), lags = self.path, self.history.input
        u, u_rate = lags.advanced(u, u_rate, lags.curvature(u, u_rate, command))
        x = np.clip(SCALES[:, None] * np.stack([y, y_rate, u, u_rate]), -16, 16)
        forward = self.network.forward(np.clip(x[:, 0], -4, 4))
        slopes = np.clip(self.network.input_gradient(self.network.backward(forward, np.ones(1))), -32, 32)
        curvature = np.append(forward.output + self.offset, slopes @ x[:, 1:])
        self.path = np.stack([*lags.advanced(y, y_rate, np.clip(curvature, -64, 64)), u, u_rate])

    def learn(self) -> None:
        """A Kalman update of the output layer."""
        forward = self.network.forward(self.x)
        self.kalman.update(forward, np.clip(self.curvature - forward.output, -4, 4))
        self.experience += 1 / (WARM_UP * self.tau)
