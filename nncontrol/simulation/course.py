"""A run's set points, a chunk at a time, and the reference that it is scored against."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nncontrol.blocks.reference_model import lag_gain, starts_from_reading
from nncontrol.simulation.records import Smoothing, address, kernel
from nncontrol.system.converters import Converter
from nncontrol.system.references import Setpoints

CHUNK_TICKS = 16_384  # small enough to stay in the processor's cache


class Leg(NamedTuple):
    """One chunk of a course. Runs may share it, so it never changes."""

    setpoint: np.ndarray
    port: np.ndarray  # the set points as the controller is given them
    reference: np.ndarray
    carried: tuple[np.ndarray, ...] = ()  # into the next: the state of the lags, and what is inside the delay


class Course(NamedTuple):
    setpoints: Setpoints
    seed: int
    converter: Converter
    origin: np.ndarray | None  # the first output of a closed loop
    period: float
    ticks: int
    smoothing: float
    delay: int

    def legs(self) -> Iterator[Leg]:
        """As the scenario has them."""
        outputs, leg = len(self.converter.range.low), None
        for first in range(0, self.ticks, CHUNK_TICKS):
            time = np.arange(first, min(first + CHUNK_TICKS, self.ticks), dtype=float)[:, None] * self.period
            leg = self.leg(np.broadcast_to(self.setpoints.at(time, self.seed, outputs), (len(time), outputs)), leg)
            yield leg

    def leg(self, setpoint: np.ndarray, before: Leg | None) -> Leg:
        port = np.ascontiguousarray(self.converter.to_port(setpoint), float)
        if not self.smoothing:
            return Leg(setpoint, port, setpoint)
        lags, delayed = before.carried if before else self._at_rest(setpoint[0])
        lags, line, (rows, outputs) = lags.copy(), np.concatenate([delayed, setpoint], dtype=float), setpoint.shape
        gain = lag_gain(self.smoothing, self.period)
        job = Smoothing(values=address(line[len(delayed) :]), rows=rows, outputs=outputs, lags=address(lags), gain=gain)
        kernel("replayer", "smooth").ctypes(address(job))
        return Leg(setpoint, port, line[:rows], (lags, line[rows:]))

    def _at_rest(self, level: np.ndarray) -> tuple[np.ndarray, ...]:
        if self.origin is not None:
            scaled = self.converter.range.scaled
            level = np.where(starts_from_reading(scaled(level), scaled(self.origin)), self.origin, level)
        return np.repeat(level, 3).astype(float), np.tile(level, (self.delay + 1, 1))
