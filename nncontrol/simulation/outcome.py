"""The figures and signals that a run leaves."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import numpy as np

from nncontrol.simulation.trips import Trip
from nncontrol.system import System
from nncontrol.system.converters import Converters

FORMAT_VERSION = 1


class Divergence(NamedTuple):
    time: float
    signal: str
    cause: str

    def __str__(self) -> str:
        return f"Diverged at {self.time:g} s: {self.cause}."


class Segment(NamedTuple):
    """The stretch between two events."""

    start: float
    end: float
    metrics: dict[str, float]


class TaskTiming(TypedDict):
    name: str
    response_max: float | None
    deadline_misses: int


class CpuTiming(TypedDict):
    """Times are in seconds, and None for never."""

    delay_min: float | None
    delay_median: float | None
    delay_max: float | None
    cpu_load: float
    deadline_misses: int
    update_latency: float | None
    samples_learned: float
    tasks: list[TaskTiming]


class Signal:
    """An attribute that gives the signal of its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, outcome: "Outcome", owner: type | None = None) -> np.ndarray:
        if outcome is None:  # asked of the class, as by help()
            return self
        if self.name not in outcome.signals:
            raise ValueError(f"this run kept no trace of {self.name}")
        values = outcome.signals[self.name]
        values = values.astype(int) if self.name == "status" else values
        return values[:, 0] if values.shape[1] == 1 else values


@dataclass(repr=False)
class Outcome:
    """A signal is a vector or, with several channels, has a column for each. Metrics always cover every tick."""

    system: System
    converters: Converters
    ticks: int
    metrics: dict[str, float]
    divergence: Divergence | None
    segments: list[Segment] = field(default_factory=list)
    trips: list[Trip] = field(default_factory=list)
    loops: int = 1  # that have a status each
    timing: CpuTiming | None = None
    controller: dict[str, str | float | list[float]] = field(default_factory=dict)  # what the law reports of itself
    signals: dict[str, np.ndarray] = field(default_factory=dict)
    stride: int = 1  # ticks from one row to the next
    decode_weights: Callable[[], dict[str, np.ndarray]] = dict
    weight_time: np.ndarray = field(default_factory=lambda: np.empty(0))

    @cached_property
    def weights(self) -> dict[str, np.ndarray]:
        """Each array of weights by name, with a row for each `weight_time`."""
        return self.decode_weights()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"weights": self.weights, "decode_weights": dict}  # machine code cannot be pickled

    @property
    def time(self) -> np.ndarray:
        return np.arange(len(self.output)) * self.stride * self.system.settings.period

    setpoint = Signal()
    reference = Signal()
    output = Signal()
    measured = Signal()
    command = Signal()
    predicted = Signal()
    status = Signal()

    def counts(self) -> dict[str, np.ndarray]:
        """What the C takes and gives: `setpoint`, `measured` and `command`, a row for each tick."""
        converters = zip(("setpoint", "measured", "command"), vars(self.converters).values(), strict=True)
        return {name: converter.to_counts(self.signals[name]) for name, converter in converters}

    def columns(self) -> dict[str, np.ndarray]:
        """The columns of trace.csv."""
        signals = {name: values for name, values in self.signals.items() if name != "status"}
        if self.converters.sensor.counts:
            signals |= {f"{name}_counts": counts for name, counts in self.counts().items()}
        signals["status"] = self.signals["status"].astype(int)
        outputs, disturbances = self.signals["output"].shape[1], self.system.settings.sensor.disturbances
        columns = {"time": self.time}
        for name, values in signals.items():
            own = outputs if name.startswith("measured") else values.shape[1]
            names = [name] if own == 1 else [f"{name}_{i + 1}" for i in range(own)]
            names += [f"{name}_{disturbance}" for disturbance in disturbances]
            columns.update(zip(names, values.T, strict=False))
        return columns

    def summary(self) -> dict[str, Any]:
        """What result.json holds: the figures, and all that is needed to repeat them."""
        return {
            "version": FORMAT_VERSION,
            "name": self.system.name,
            "ticks": self.ticks,
            "metrics": self.metrics,
            "segments": [segment._asdict() for segment in self.segments],
            **({"timing": self.timing} if self.timing else {}),
            "controller": self.controller,
            "trips": [trip._asdict() for trip in self.trips],
            "derived": self.system.summary(),
            "diverged": self.divergence and self.divergence._asdict(),
            "trace_stride": self.stride,
            **self.system.provenance(),
        }
