"""A PID with set-point weights, a filtered derivative and anti-windup."""

from dataclasses import dataclass

import numpy as np

from nncontrol.compiler import Array, flag, state, when
from nncontrol.controllers.base import Controller, Loop, Signals
from nncontrol.controllers.urgency import Urgency
from nncontrol.errors import InputError


@dataclass
class Pid(Controller):
    weighted: bool = True  # without the set-point weights b and c, it acts on the error alone
    relax: bool = False  # slow the integrator while the error is only noise

    looks_ahead = False

    def setup(self, loop: Loop) -> None:
        inputs, outputs = np.size(loop.input.low), np.size(loop.output.low)
        if inputs != outputs:
            raise InputError(f"controller: it pairs inputs with outputs, but there are {inputs} and {outputs}")
        gains = loop.gains()
        scale = loop.output.half_span / loop.input.half_span
        self.kp = gains.kp * scale
        self.ki = gains.ki * scale * loop.period
        self.kd = gains.kd * scale / loop.period
        self.alpha = loop.period / (loop.period + gains.filter)
        self.b, self.c, self.initial_command = gains.b, gains.c, loop.initial_command
        self.weighted = self.weighted and bool(np.any(gains.b != 1) or np.any(gains.c != 1))

        # The integrator must be able to cancel what the set-point weight holds back.
        zero, held_back = np.zeros_like(loop.initial_command), np.max(np.abs(2 * self.kp * (1 - self.b)))
        self.integral = state(loop.initial_command, bound=8 + held_back * self.weighted)
        self.started = flag()
        self.urgency = Urgency(loop) if self.relax else None
        self.derivative = state(zero, bound=4)
        self.last_error = state(zero, bound=4)
        if self.weighted:
            self.origin = state(zero, bound=1)

    def step(self, signals: Signals, feed_forward: Array = 0.0, factors: Array = (1, 1, 1)) -> Array:
        """`factors` multiply the P, I and D gains for this tick."""
        when(~self.started, lambda: self._settle(signals))
        p, i, d = factors
        if self.urgency:
            i = i * self.urgency.update(signals)
        error = d_error = signals.error
        held_back = 0
        if self.weighted:
            move = signals.reference - self.origin
            held_back, d_error = (self.b - 1) * move, error + (self.c - 1) * move
        self.derivative += self.alpha * (d_error - self.last_error - self.derivative)
        self.last_error = d_error
        direct = self.kp * (p * error + held_back) + d * self.kd * self.derivative + feed_forward

        # Anti-windup: the integrator never pushes the command further past a limit.
        so_far = np.clip(direct + self.integral, -1, 1)
        self.integral += np.clip(i * self.ki * error, -1 - so_far, 1 - so_far)
        return np.clip(direct + self.integral, -1, 1)

    def follow(self, command: Array, change: Array) -> None:
        self.integral += change

    def _settle(self, signals: Signals) -> None:
        """On its own first step, so that no owner can forget it. Nothing has moved yet."""
        self.started, self.last_error = True, signals.error
        if self.weighted:
            self.origin = signals.reference
        if signals.applied is not None:  # without integral action, the first command is a bias that must stay
            self.integral += (self.ki != 0) * (signals.applied - self.initial_command)
