"""BP-PID: a backpropagation network sets the PID's three gains from where the reference is and how it moves."""

import math
from dataclasses import dataclass

import numpy as np

from nncontrol.blocks.history import OUTPUT_SCALE, RATE_SCALE
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, sample
from nncontrol.controllers.pid_tuning import AdaptivePid
from nncontrol.learning import GradientDescent
from nncontrol.networks import Network

LEAST_SLOPE = 0.1  # of tanh, so that a gain at its limit can come back


@dataclass
class BpPid(AdaptivePid):
    hidden: tuple[int, ...] = (5,)

    def setup(self, loop: Loop) -> None:
        super().setup(loop)
        self.network = Network((2, *self.hidden, 3), loop.rng, spread=0.7, quiet=True, bound=4)
        self.descent = GradientDescent(self.network, rate=1)
        self.x = sample(np.zeros(2), bound=2)

    def factors(self, signals: Signals) -> Array:
        # The error is no input: its noise would reach the command twice, through the gains and through the terms.
        self.x = np.stack([OUTPUT_SCALE * signals.ahead, RATE_SCALE * abs(signals.rate)])
        return np.exp(math.log(self.span) * np.tanh(self.network(self.x)))

    def learn(self) -> None:
        forward = self.network.forward(self.x)
        level = np.tanh(forward.output)
        self.descent.update(forward, self.change(self.error, level) * (1 - (1 - LEAST_SLOPE) * level**2))
