"""A PID with set-point weights, a filtered derivative and anti-windup."""

from dataclasses import dataclass

import numpy as np

from nncontrol.blocks.integral_schedule import IntegralSchedule
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import figures, gain
from nncontrol.blocks.signals import Signals
from nncontrol.compiler import Array, flag, parameter, state, when
from nncontrol.controllers.base import Controller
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
        kp, ki, kd, filter, b, c = loop.gains()
        scale, period = loop.output.half_span / loop.input.half_span, loop.period
        self.kp = gain(kp * scale, f"kp = {figures(kp)}")  # the proportional gain
        self.ki = gain(ki * scale * period, f"ki = {figures(ki)} a second")  # the integral gain, for a tick
        self.kd = gain(kd * scale / period, f"kd = {figures(kd)} seconds")  # the derivative gain, for a tick
        self.alpha = gain(period / (period + filter), f"filter = {figures(filter)} s")  # the derivative filter's gain
        physical = figures(loop.input.physical(loop.initial_command))
        self.initial_command = parameter(loop.initial_command, physical)  # the command at the scenario's start

        # The integrator must be able to cancel what the set-point weight holds back.
        bound = 8 + np.max(np.abs(2 * kp * scale * (1 - b)))
        self.integral = state(loop.initial_command, bound)  # the integral term
        self.derivative = state(loop.zeros, bound=4)  # the filtered change of the error in a tick
        self.last_error = state(loop.zeros, bound=4)  # the derivative's last input
        self.started = flag()  # whether it has stepped
        self.schedule = IntegralSchedule(loop) if self.relax else None
        self.weighted = self.weighted and bool(np.any(b != 1) or np.any(c != 1))
        if self.weighted:
            self.b_less_one = gain(b - 1, f"b = {figures(b)}")  # the proportional term's set-point weight
            self.c_less_one = gain(c - 1, f"c = {figures(c)}")  # the derivative term's set-point weight
            self.origin = state(loop.zeros, bound=1)  # the first reference, from which weighted moves count

    def step(self, signals: Signals, feed_forward: Array = 0.0, factors: Array = (1, 1, 1)) -> Array:
        """The command for this error, with any feed-forward, and any factors on the P, I and D gains."""
        (p, i, d), error = factors, signals.error

        def settle() -> None:  # here and not in start(), since its owner may give it signals of its own making
            self.started, self.last_error = True, error
            if self.weighted:
                self.origin = signals.reference
            if signals.applied is not None:  # without integral action, the first command is a bias that must stay
                self.integral += np.where(self.ki != 0, signals.applied - self.initial_command, 0.0)

        when(~self.started, settle)
        if self.schedule:
            i = i * self.schedule.update(signals)
        p_error, d_error = p * error, error
        if self.weighted:
            move = signals.reference - self.origin
            p_error, d_error = p_error + self.b_less_one * move, d_error + self.c_less_one * move
        direct = self.kp * p_error + d * self.kd * self._differentiate(d_error) + feed_forward
        return self._integrate(i * error, direct)

    def follow(self, command: Array, change: Array) -> None:
        """The integrator takes up the change, so that the next command carries on from this one."""
        self.integral += change

    def _differentiate(self, error: Array) -> Array:
        """The error's change in a tick, through a first-order lag."""
        self.derivative += self.alpha * (error - self.last_error - self.derivative)
        self.last_error = error
        return self.derivative

    def _integrate(self, error: Array, direct: Array) -> Array:
        """Add the integral term, which never pushes the command further past a limit."""
        so_far = np.clip(direct + self.integral, -1, 1)
        self.integral += np.clip(self.ki * error, -1 - so_far, 1 - so_far)
        return np.clip(direct + self.integral, -1, 1)
