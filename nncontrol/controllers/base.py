"""What a control law is given, and what it must provide."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field

from nncontrol.compiler import Array, Module, flag, when

Rate = Annotated[float, Field(ge=0, le=100)]  # a setting that scales a law's learning rates
SATURATED = 0.99999  # a command beyond this is at a limit


def pace(ticks: float) -> float:
    """The gain of a lag of roughly so many ticks: a power of two, which fixed point multiplies by with a shift."""
    return 2.0 ** -round(math.log2(max(ticks, 1)))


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


@dataclass(frozen=True)
class Loop:
    """What is known before a loop runs. For a multivariable law, ranges and gains hold an array each."""

    period: float  # seconds
    time_scale: float  # ticks in which the reference moves: the reference model's time constant
    delay: int  # ticks of dead time to assume
    output: Range
    input: Range
    initial_command: Array  # scaled
    disturbances: int  # how many are measured
    rng: np.random.Generator
    gains: Callable[[], Gains]  # a call, because finding gains that were not given takes time
    load_response: LoadResponse | None
    smoothed: bool = True  # without a reference model, a rate and a curvature are bare differences of the set point
    slowed: bool = False  # whether the law's reference is slower than the scenario's
    ram: int | None = None  # the bytes that the whole controller may take


class Signals(NamedTuple):
    """One tick's view of the loop, all scaled."""

    reference: Array  # what the output should be now
    measured: Array
    ahead: Array  # the reference at the first tick that this command can affect
    rate: Array  # of `ahead`, for each time scale
    curvature: Array  # of `ahead`, for each time scale squared
    setpoint: Array  # as commanded
    disturbances: Array  # a vector, or None
    applied: Array = None  # the last command; on the first tick, the one to start from
    scored: Array = None  # the scenario's own reference, if the law has been given a slower one
    regained: Array = False  # whether a measured disturbance is back after a time-out

    @property
    def error(self) -> Array:
        return self.reference - self.measured

    def of(self, loops: int | slice) -> "Signals":
        """Those of some loops. Disturbances belong to all."""
        own = {name: signal for name, signal in self._asdict().items() if name not in ("disturbances", "regained")}
        return self._replace(**{name: signal[loops] for name, signal in own.items() if signal is not None})


class Controller(Module):
    """A control law: a dataclass whose fields are its settings, written in NumPy on signals scaled to ±1."""

    multivariable: ClassVar[bool] = False  # whether one instance takes all the loops, as vectors
    decentralised: ClassVar[bool] = False  # whether, if so, each command needs no reading but its own loop's
    closed_loop: ClassVar[bool] = True  # whether it steers the reading to the set point
    looks_ahead: ClassVar[bool] = True  # if not, delaying its reference would only make it late
    supervised: ClassVar[bool] = False  # whether it has the supervisor even when the scenario does not ask
    tracking_only: ClassVar[bool] = False  # whether the supervisor's PID drives while the reference rests
    follows_jumps: ClassVar[bool] = True  # if not, the PID drives from a jump of the reference to its next smooth move
    reads_disturbances: ClassVar[bool] = True  # whether a change in a measured disturbance gives it work
    valid: Array  # step() clears it when this tick is not worth learning from

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        controller = super().__new__(cls)
        controller.valid = flag(role="sample")
        return controller

    def setup(self, loop: Loop) -> None:
        """Declare state, samples and weights."""

    def start(self, signals: Signals) -> None:
        """Settle at rest on the first good reading, just before the first step."""

    def step(self, signals: Signals) -> Array:
        """Return the command. It may read weights, and leaves a sample for learn()."""
        raise NotImplementedError(f"{type(self).__name__} needs a method step(self, signals)")

    def ready(self) -> Array:
        """Whether it knows enough to drive. Until then the supervisor's PID does."""
        return True

    def follow(self, command: Array, change: Array) -> None:
        """The supervisor applied `command`, which is what step() just gave plus `change`. Carry on from there."""

    def learn(self) -> None:
        """Improve the weights from the sample alone."""

    def doubt(self) -> None:
        """The supervisor has put earlier weights back. Drop what confidence learn() had in the later ones."""

    def report(self) -> dict[str, Any]:
        """Figures of the law's own to show after a run. It is called as plain NumPy, on the final state."""
        return {}

    def act(self, signals: Signals) -> Array:
        """How the owner of a law calls step()."""
        self.valid = True
        return self.step(signals)

    def train(self) -> None:
        """How the owner of a law calls learn()."""
        when(self.valid, self.learn)
