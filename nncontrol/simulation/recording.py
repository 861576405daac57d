"""A run, a chunk of ticks at a time: set points and noise go in, and finished rows come out to the observers."""

from collections.abc import Iterator

import numpy as np

from nncontrol.blocks.reference_model import lag_gain, starts_from_reading
from nncontrol.compiler.reuse import reused
from nncontrol.simulation.machine import Record, kernel
from nncontrol.simulation.metrics import Chunk, Observer
from nncontrol.system import System
from nncontrol.system.clock import stream
from nncontrol.system.converters import Converter, Converters, per_channel
from nncontrol.system.references import RandomSteps, Setpoints

CHUNK_TICKS = 16_384  # small enough to stay in the processor's cache
MOST_SHARED_TICKS = 2**16
MAX_TRACE_NUMBERS = 25_000_000


class Trace:
    """Every tick's row or, where that would pass the limit, every `stride`-th."""

    def __init__(self, ticks: int, widths: list[int]) -> None:
        *widths, loops = widths
        self.stride = -(-ticks * sum(widths) // MAX_TRACE_NUMBERS)
        rows = -(-ticks // self.stride)
        # One block, because NumPy asks for huge pages for a large one, and page faults are most of the cost.
        blocks = np.split(np.empty(rows * sum(widths)), np.cumsum(widths)[:-1] * rows)
        self.columns = [block.reshape(rows, block.size // rows) for block in blocks]
        self.columns.append(np.empty((rows, loops), np.int8))  # the status
        self.rows = 0

    def add(self, chunk: Chunk) -> None:
        kept = [column[-chunk.first % self.stride :: self.stride] for column in chunk[1:]]
        for column, rows in zip(self.columns, kept, strict=True):
            column[self.rows : self.rows + len(rows)] = rows
        self.rows += len(kept[0])

    def signals(self) -> dict[str, np.ndarray]:
        named = zip(Chunk._fields[1:], self.columns, strict=True)
        return {name: column[: self.rows] for name, column in named if column.size}


class Feed:
    def __init__(self, system: System, converters: Converters, loop: Record) -> None:
        seed = system.settings.seed if system.signal_seed is None else system.signal_seed
        self.settings, self.converter, self.loop = system.settings, converters.setpoint, loop
        self.outputs = loop["output_count"]
        self.observers: list[Observer] = []
        self.noise = per_channel(self.settings.sensor.noise, self.outputs, "sensor.noise")
        self.noise_source = stream(seed, "noise") if self.noise.any() else None
        settings, is_random = self.settings, isinstance(system.reference, RandomSteps)
        timing = settings.period, settings.ticks, settings.reference.smoothing, system.timing.dead_time
        origin = system.plant.initial_output() if system.law.closed_loop else None
        plan = (system.reference, seed * is_random, self.converter, origin, *timing)
        if is_random or settings.ticks * self.outputs > MOST_SHARED_TICKS:
            self.course = _course(*plan)
        else:  # the same for every seed of a study
            self.course = iter(reused(plan, lambda: list(_course(*plan))))
        self.first = 0
        self.widths = [self.outputs, self.outputs, self.outputs, loop["sensor_count"], loop["input_count"]]
        self.widths += [loop["prediction_count"], loop["status_count"]]
        size = min(CHUNK_TICKS, self.settings.ticks)
        self.output, self.measured, self.command, self.predicted, self.status = (
            np.empty((size, width)) for width in self.widths[2:]
        )
        loop.set(outputs=self.output, readings=self.measured, commands=self.command, noises=np.zeros(self.output.shape))
        loop.set(predictions=self.predicted, statuses=self.status)
        self._prepare()

    def rows(self, count: int) -> Chunk:
        predicted = self.converter.from_port(self.predicted[:count]) if self.predicted.size else self.predicted
        columns = (self.setpoint, self.reference, self.output, self.measured, self.command, predicted, self.status)
        return Chunk(self.first, *(column[:count] for column in columns))

    def hand_over(self) -> None:
        """Give the rows so far to the observers, and get the next chunk ready."""
        chunk = self.rows(self.loop["row"])
        for observer in self.observers:
            observer.add(chunk)
        if len(chunk.output) == self.size and self.first + self.size < self.settings.ticks:
            self.first += self.size
            self._prepare()

    def _prepare(self) -> None:
        self.size = min(CHUNK_TICKS, self.settings.ticks - self.first)
        self.setpoint, self.reference, port = next(self.course)
        if self.noise_source:
            noises = self.noise_source.standard_normal(out=self.loop.arrays["noises"][: self.size])
            noises *= self.noise
        self.loop.set(row=0, setpoints=port)


def _course(
    setpoints: Setpoints,
    seed: int,
    converter: Converter,
    origin: np.ndarray | None,
    period: float,
    ticks: int,
    smoothing: float,
    delay: int,
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each chunk: the set points, the reference to score against, and the controller's form of the first."""
    outputs = len(converter.range.low)
    for first in range(0, ticks, CHUNK_TICKS):
        time = np.arange(first, min(first + CHUNK_TICKS, ticks), dtype=float)[:, None] * period
        setpoint = reference = np.broadcast_to(setpoints.at(time, seed, outputs), (len(time), outputs))
        if smoothing:
            if first == 0:
                level, scaled = setpoint[0], converter.range.scaled
                if origin is not None:
                    level = np.where(starts_from_reading(scaled(level), scaled(origin)), origin, level)
                lags, delayed = np.repeat(level, 3).astype(float), np.tile(level, (delay + 1, 1))
            line = np.concatenate([delayed, setpoint], dtype=float)
            job = np.array([line[delay + 1 :].ctypes.data, lags.ctypes.data, len(time), outputs, 0], np.int64)
            job.view(float)[4] = lag_gain(smoothing, period)
            kernel("replayer", "smooth").ctypes(job.ctypes.data)
            reference, delayed = line[: len(time)], line[len(time) :]
        yield setpoint, reference, np.ascontiguousarray(converter.to_port(setpoint), float)
