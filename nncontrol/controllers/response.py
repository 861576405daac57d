"""What the laws that model the plant have in common: smoothed signals, recent commands and the reference to come."""

from typing import Annotated

import numpy as np
from pydantic import Field

from nncontrol.compiler import Array, Module, Ring, sample, state
from nncontrol.controllers.base import Loop, Signals
from nncontrol.controllers.reference_model import lag_gain
from nncontrol.errors import InputError

SMOOTHING = 0.35  # time scales
WEAKEST = 2.0**-8  # the least rise for a unit push that is worth inverting
LONGEST_HORIZON = 4096  # ticks
APPRENTICESHIP = 40  # time scales of learning before a model is trusted to drive

Horizon = Annotated[float, Field(gt=0, le=16)]  # time scales beyond the dead time


class Smoothed(Module):
    """A signal after two equal lags. Smoothing a plant's input and output alike leaves the plant between them as it is.

    As everywhere, a rate is for each time scale, and a curvature for each time scale squared.
    """

    def __init__(self, initial: Array, tau: float) -> None:
        lag = lag_gain(SMOOTHING * tau, 1)
        self.tau, self.stiffness, self.damping = tau, (lag * tau) ** 2, lag * (2 - lag) * tau
        self.value = state(initial, bound=1)
        self.rate = state(np.zeros_like(initial), bound=4)

    def curvature(self, value: Array, rate: Array, signal: Array) -> Array:
        return self.stiffness * (signal - value) - self.damping * rate

    def advanced(self, value: Array, rate: Array, curvature: Array) -> tuple[Array, Array]:
        rate = rate + curvature / self.tau
        return value + rate / self.tau, rate

    def update(self, signal: Array) -> Array:
        """Returns the curvature."""
        curvature = self.curvature(self.value, self.rate, signal)
        self.value, self.rate = self.advanced(self.value, self.rate, curvature)
        return curvature


class History(Module):
    """The last commands, newest first, with the plant's input and output smoothed."""

    def __init__(self, loop: Loop, horizon: int) -> None:
        self.delay = loop.delay
        self.commands = state(np.full(loop.delay + horizon, loop.initial_command), bound=1)
        self.input = Smoothed(loop.initial_command, loop.time_scale)
        self.output = Smoothed(0.0, loop.time_scale)

    def start(self, signals: Signals) -> None:
        self.output.value = signals.measured

    def push(self, command: Array) -> None:
        self.commands = np.append(command, self.commands[:-1])
        self.input.update(self.commands[self.delay])  # the one that the plant meets next


class Response(Module):
    """Samples of how far the output rose in the dead time plus `horizon` ticks, from a state, under a push."""

    def __init__(self, loop: Loop, horizon: int) -> None:
        self.delay, self.span = loop.delay, loop.delay + horizon
        self.history = History(loop, horizon)
        self.effect = np.arange(1, horizon + 1) / (horizon * (horizon + 1) / 2)  # an older command has done more
        self.states = Ring(self.span, (4,), bound=4)
        self.state = sample(np.zeros(4), bound=4)
        self.push = sample(0.0, bound=4)
        self.rise = sample(0.0, bound=8)

    def start(self, signals: Signals) -> None:
        self.history.start(signals)
        self.states.fill(self.present())

    def present(self) -> Array:
        y, u = self.history.output, self.history.input
        coming = np.mean(self.history.commands[: self.delay]) - u.value if self.delay else SMOOTHING * u.rate
        return np.clip(np.stack([1.5 * y.value, 3 * y.rate, 2 * u.value, 2 * coming]), -4, 4)

    def observe(self, measured: Array) -> Array:
        """Complete the sample that began `span` ticks ago, and return the present state."""
        self.state = then = self.states.ago(self.span - 1)
        self.push = 2 * (self.effect @ self.history.commands[self.delay :]) - then[2]
        self.rise = 3 * measured - 2 * then[0]
        self.history.output.update(measured)
        self.states.push(now := self.present())
        return now


def horizon_ticks(loop: Loop, horizon: float, least: int = 1) -> int:
    ticks = max(least, round(horizon * loop.time_scale))
    if ticks + loop.delay > LONGEST_HORIZON:
        raise InputError(
            f"controller: this law would look {ticks + loop.delay:,} ticks ahead, and the limit is "
            f"{LONGEST_HORIZON:,}; lengthen the period, or choose feedback-error"
        )
    return ticks


def course(signals: Signals) -> Array:
    """All that the reference model's future depends on, if the set point is held."""
    return np.stack([signals.setpoint, signals.ahead, signals.rate, np.clip(signals.curvature, -1, 1)])


def forecast(tau: float, ticks: int) -> np.ndarray:
    """A row for each tick from that of `signals.ahead` on. A row times `course(signals)` is the reference then."""
    setpoint, value, rate, curvature = np.eye(4)
    lag, rows = lag_gain(tau, 1), []
    for _ in range(ticks):
        rows.append(value)
        pull = (lag * tau) ** 3 * (setpoint - value) - lag**2 * (3 - 2 * lag) * tau**2 * rate
        curvature = (1 - lag) ** 3 * curvature + pull / tau
        rate = rate + curvature / tau
        value = value + rate / tau
    return np.array(rows)


def direction(loop: Loop) -> float:
    """1 if more command gives more output, or -1, as the PID's gains have it."""
    gains = loop.gains()
    return -1.0 if gains.kp + gains.ki * loop.period + gains.kd / loop.period < 0 else 1.0
