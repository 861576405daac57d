"""NARMA-L2: learn a model in which the input enters linearly, Δy = f(state) + g(state) Δu, and invert it."""

from dataclasses import dataclass

import numpy as np

from nncontrol.blocks.history import (
    INPUT_SCALE,
    RATE_SCALE,
    SHORT_HORIZON,
    WARM,
    WARM_UP,
    Horizon,
    Increments,
    horizon_ticks,
)
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.reference_model import course, forecast
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, state, weights
from nncontrol.controllers.base import LearningLaw, Rate
from nncontrol.learning import Kalman
from nncontrol.learning.kalman import correct_output, output_features, output_size
from nncontrol.networks import Network

WEAKEST = 2.0**-8  # the least g worth inverting
LEAST_STRENGTH = 0.1  # of g against its usual size, however small or wrong in sign the model has it
DAMPING = 0.3  # of the inverse, as in damped least squares: an exact one would be violent where g is small
# The filter's variances, for a time scale's worth of samples. Their ratio gives a memory of a few moves.
NOISE, DRIFT, PRIOR = 0.04, 0.001, 25
# In time scales:
OFFSET_LAG = 2  # of the integral action, which must be slower than the horizon
USUAL_LAG = 30  # several moves


@dataclass
class NarmaL2(LearningLaw):
    hidden: tuple[int, ...] = (12,)
    horizon: Horizon = SHORT_HORIZON
    forgetting: Rate = 1.0  # scales how fast the model may change

    tracking_only = True
    follows_jumps = False

    def setup(self, loop: Loop) -> None:
        self.tau, self.direction, horizon = loop.time_scale, loop.direction, horizon_ticks(loop, self.horizon)
        self.increments = Increments(loop, horizon)
        self.forecast = forecast(self.tau, horizon)[-1]
        self.network = Network((4, *self.hidden, 2), loop.rng, linear_path=True, spread=1.0, quiet=True, bound=16)
        noise, drift = NOISE * self.tau, DRIFT * self.forgetting / self.tau
        self.kalman = Kalman(2 * output_size(self.network), noise, drift, PRIOR, resets=True)
        self.typical_g = weights(0.0, bound=8)  # positive if the model agrees with the PID on which way to act
        self.experience = weights(0.0, bound=1)  # the share of the warm-up done; checkpoints store this name
        self.offset = state(0.0, bound=4)  # the mean residual of late: this is the law's integral action

    def ready(self) -> Array:
        return (self.experience > WARM) & (self.typical_g > WEAKEST)

    def residual(self, f_and_g: Array) -> Array:
        """How much further the output moved in the sample than the model says."""
        return np.clip(self.increments.output - f_and_g[0] - f_and_g[1] * self.increments.input, -4, 4)

    def step(self, signals: Signals) -> Array:
        """The command that the model says brings the output to the reference at the horizon."""
        now, history = self.increments.observe(signals.measured), self.increments.history
        self.offset += (self.residual(self.network(self.increments.state)) - self.offset) / (1 + OFFSET_LAG * self.tau)
        f, g = np.clip(self.network(now), -8, 8)
        typical, last = np.maximum(self.typical_g, WEAKEST), history.commands[0]
        strength = np.clip(self.direction * g / typical, LEAST_STRENGTH, 8)
        wanted = RATE_SCALE * (self.forecast @ course(signals) - history.output.value)
        expected = f + self.offset + self.direction * strength * typical * INPUT_SCALE * (last - history.input.value)
        missing = np.clip(np.clip(wanted - expected, -4, 4) / typical, -8, 8)
        return np.clip(last + self.direction / INPUT_SCALE * strength / (strength**2 + DAMPING) * missing, -1, 1)

    def learn(self) -> None:
        """A Kalman update of the output layer, in which both f and g are linear."""
        forward = self.network.forward(self.increments.state)
        features = output_features(self.network, forward)
        gain = self.kalman.gain(np.clip(np.append(features, self.increments.input * features), -2, 2))
        correct_output(self.network, gain.reshape(2, -1), self.residual(forward.output))
        self.typical_g += (self.direction * forward.output[1] - self.typical_g) / (USUAL_LAG * self.tau)
        self.experience += 1 / (WARM_UP * self.tau)
