"""Single-neuron PID: one linear neuron weighs the three terms, and learns by the delta rule or by Hebb's."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nncontrol.blocks.examples import AppliedCommand
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, weights
from nncontrol.controllers.pid_tuning import AdaptivePid

HEBB_SCALE = 0.01  # about an error's size, which the plain rule's teacher lacks


@dataclass
class NeuronPid(AdaptivePid):
    rule: Literal["delta", "hebb", "supervised-hebb"] = "delta"

    def setup(self, loop: Loop) -> None:
        super().setup(loop)
        self.weights = weights(np.ones(3), bound=16)
        self.applied = AppliedCommand(loop)

    def factors(self, signals: Signals) -> Array:
        return self.weights

    def learn(self) -> None:
        command = (self.applied.value + 1) / 2  # Hebb's rules take its sign, which must not vary with the load
        teacher = {"delta": self.error, "hebb": HEBB_SCALE * command, "supervised-hebb": self.error * command}
        step = self.change(teacher[self.rule], self.weights - 1)
        self.weights = np.clip(self.weights + step, 1 / self.span, self.span)
