"""Model-reference control: the error from the reference model is backpropagated through a learned plant model."""

from dataclasses import dataclass

import numpy as np

from nncontrol.blocks.examples import AppliedCommand, feedback_lag
from nncontrol.blocks.history import SHORT_HORIZON, Increments, horizon_ticks
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, sample
from nncontrol.controllers.feedback_error import FeedbackError
from nncontrol.learning import normalised_step
from nncontrol.networks import Network

HIDDEN_RATE = 10  # times the identifier's output layer's, whose weights scale a hidden weight's gradient
STEEPEST = 2  # of the plant's Jacobian, so that a young identifier cannot make the steps violent


@dataclass
class ModelReference(FeedbackError):
    """It drives as feedback-error learning does, beside the PID and without bumps, but has another teacher: the
    target is the command that was applied, plus the error that it left, backpropagated through an identifier."""

    multivariable = False

    def setup(self, loop: Loop) -> None:
        super().setup(loop)
        self.direction = loop.direction
        self.increments = Increments(loop, horizon_ticks(loop, SHORT_HORIZON))
        self.identifier = Network((5, *self.hidden, 1), loop.rng, linear_path=True, spread=0.4, quiet=True, bound=8)
        self.applied = AppliedCommand(loop, feedback_lag(loop))  # as the network's input is
        self.error = sample(0.0, bound=2)  # from the reference

    def step(self, signals: Signals) -> Array:
        self.increments.observe(signals.measured)
        self.error = signals.error
        return super().step(signals)

    def target(self) -> Array:
        """Train the identifier, then give the command that would have left no error."""
        situation, rate = np.append(self.increments.state, self.increments.input), self.rate / self.tau
        normalised_step(self.identifier, situation, self.increments.output, rate, HIDDEN_RATE * rate)

        # The plant's Jacobian. The PID's gains fix its sign, whatever a young identifier says.
        gradients = self.identifier.backward(self.identifier.forward(situation), np.ones(1))
        slope = self.identifier.input_gradient(gradients)[-1]
        jacobian = self.direction * np.clip(self.direction * slope, 0, STEEPEST)
        return self.applied.value + jacobian * self.error
