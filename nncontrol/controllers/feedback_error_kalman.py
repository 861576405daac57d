"""Feedback-error learning by recursive least squares: fixed hidden units, and a Kalman filter on the output layer."""

from dataclasses import dataclass, field

import numpy as np

from nncontrol.blocks.loop import Loop
from nncontrol.controllers.feedback_error import FeedbackError
from nncontrol.learning import KalmanOutput

DRIFT = 0.03  # of a weight's variance in a time scale, against a noise of 1: a memory of a few moves


@dataclass
class FeedbackErrorKalman(FeedbackError):
    hidden: tuple[int, ...] = (12,)
    replay: int = field(default=0, init=False)  # the covariance is its memory

    spread = 1.0  # units that never learn must differ from the start

    def setup(self, loop: Loop) -> None:
        super().setup(loop)
        self.kalman = KalmanOutput(self.network, noise=self.tau, drift=DRIFT * self.rate / self.tau)

    def learn(self) -> None:
        """A Kalman update of the output layer."""
        forward = self.network.forward(self.example.x)
        self.kalman.update(forward, min(self.rate, 1) * np.clip(self.target() - forward.output, -4, 4))
