"""Single-neuron PID: one linear neuron weighs the three terms, and learns by the delta rule or by Hebb's."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nncontrol.blocks.loop import Loop
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, sample, weights
from nncontrol.controllers.adaptive_pid import AdaptivePid

HEBB_SCALE = 0.01  # about an error's size, which the plain rule's teacher lacks


@dataclass
class NeuronPid(AdaptivePid):
    rule: Literal["delta", "hebb", "supervised-hebb"] = "delta"

    def setup(self, loop: Loop) -> None:
        super().setup(loop)
        self.weights = weights(np.ones(3), bound=16)
        self.command = sample(0.0, bound=1)

    def factors(self, signals: Signals) -> Array:
        return self.weights

    def follow(self, command: Array, change: Array) -> None:
        self.command = (command + 1) / 2  # Hebb's rules take its sign, which should not depend on the operating point

    def learn(self) -> None:
        teacher = {"delta": self.error, "hebb": HEBB_SCALE * self.command, "supervised-hebb": self.error * self.command}
        step = self.change(teacher[self.rule], self.weights - 1)
        self.weights = np.clip(self.weights + step, 1 / self.span, self.span)
