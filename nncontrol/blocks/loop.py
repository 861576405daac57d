"""What is known of a loop before it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nncontrol.compiler import Array
from nncontrol.errors import InputError

UNSMOOTHED_TIME_SCALE = 10.0  # ticks, when there is no reference model to take one from


class NoGainsError(InputError):
    """A law asked for the gains of a loop that has none."""


class Range(NamedTuple):
    """The span of a signal in the plant's units. A law sees it as -1 to 1."""

    low: Array
    high: Array

    @property
    def half_span(self) -> Array:
        return (self.high - self.low) / 2

    def scaled(self, physical: Array) -> Array:
        return (physical - self.low) / self.half_span - 1

    def physical(self, scaled: Array) -> Array:
        return self.low + (scaled + 1) * self.half_span


class Gains(NamedTuple):
    """A PID in the plant's units and seconds."""

    kp: Array
    ki: Array = 0.0
    kd: Array = 0.0
    filter: Array = 0.0
    b: Array = 1.0
    c: Array = 1.0

    def __call__(self) -> "Gains":
        """So that they can be given as a loop's `gains`."""
        return self

    def of(self, loops: int | slice) -> "Gains":
        return Gains(*(gain[loops].copy() for gain in self))

    def table(self) -> dict[str, Any]:
        """As a scenario's `controller.pid`."""
        return {name: np.squeeze(gain).tolist() for name, gain in self._asdict().items()}


class LoadResponse(NamedTuple):
    """A loop's error under its PID after a step of load, as taps on a chain of equal lags: a column for each loop."""

    smoothing: float  # the gain, for a tick, of a lag through which errors are compared
    gain: float  # of each lag of the chain
    taps: np.ndarray

    def of(self, loops: int | slice) -> "LoadResponse":
        return self._replace(taps=self.taps[:, loops].reshape(len(self.taps), -1))


def no_gains() -> Gains:
    raise NoGainsError("controller.pid: this law needs the gains of a PID")


SCALED = Range(-1.0, 1.0)


@dataclass(frozen=True)
class Loop:
    """For a multivariable law, ranges and gains hold an array each."""

    period: float  # seconds
    gains: Gains | Callable[[], Gains] = no_gains  # calling it has them tuned, if a scenario gives none
    time_scale: float = UNSMOOTHED_TIME_SCALE  # ticks in which the reference moves: its model's time constant
    delay: int = 0  # ticks of dead time to assume
    output: Range = SCALED
    input: Range = SCALED
    initial_command: Array = 0.0  # scaled
    disturbances: int = 0  # how many are measured
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    load_response: LoadResponse | None = None
    smoothed: bool = True  # without a reference model, a rate and a curvature are bare differences of the set point
    slowed: bool = False  # whether the law's reference is slower than the scenario's
    ram: int | None = None  # the bytes that the whole controller may take

    @property
    def direction(self) -> float:
        """1 if more command gives more output, or -1, as the PID's gains have it."""
        gains = self.gains()
        return -1.0 if gains.kp + gains.ki * self.period + gains.kd / self.period < 0 else 1.0

    @property
    def zeros(self) -> np.ndarray:
        """One for each input."""
        return np.zeros(np.shape(self.initial_command))
