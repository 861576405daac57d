"""A run, a chunk of ticks at a time: set points and noise go in, and finished rows come out to the observers."""

import numpy as np

from nncontrol.compiler.reuse import reused
from nncontrol.simulation.chip import Chip
from nncontrol.simulation.course import CHUNK_TICKS, Course, Leg
from nncontrol.simulation.metrics import Chunk, Observer
from nncontrol.simulation.records import Rows, address
from nncontrol.simulation.rig import Rig
from nncontrol.system import System
from nncontrol.system.clock import stream
from nncontrol.system.converters import Converter, per_channel
from nncontrol.system.references import RandomSteps

MOST_SHARED_TICKS = 2**16
MAX_TRACE_NUMBERS = 25_000_000
# Copies of the weights, for the plot: as many as cost about what the trace does, within these limits.
FEWEST_SNAPSHOTS, MOST_SNAPSHOTS, SNAPSHOT_BYTES_A_TICK = 40, 500, 16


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
    """`first` is the chunk's first tick, and `size` its number of rows."""

    def __init__(self, system: System, converter: Converter, rig: Rig, chip: Chip) -> None:
        settings, is_random = system.settings, isinstance(system.reference, RandomSteps)
        seed = settings.seed if system.signal_seed is None else system.signal_seed
        self.observers: list[Observer] = []
        self._noise = per_channel(settings.sensor.noise, rig.outputs, "sensor.noise")
        self._noise_source = stream(seed, "noise") if self._noise.any() else None
        timing = settings.period, settings.ticks, settings.reference.smoothing, system.timing.dead_time
        plant = system.plant  # which the seeds of a study share; it is kept so that its id stays its own
        origin = reused((id(plant),), lambda: (plant, plant.initial_output()))[1] if system.law.closed_loop else None
        self._course = course = Course(system.reference, seed * is_random, converter, origin, *timing)
        if is_random or settings.ticks * rig.outputs > MOST_SHARED_TICKS:
            self._legs = course.legs()
        else:  # the same for every seed of a study
            self._legs = iter(reused(tuple(course), lambda: list(course.legs())))
        self._held: np.ndarray | None = None  # a set point that replaces the scenario's
        self._before: Leg | None = None
        self._is_off_course = False
        self.first, size = 0, min(CHUNK_TICKS, settings.ticks)
        self.widths = [rig.outputs, rig.outputs, rig.outputs, rig.sensors, rig.inputs, chip.predictions, chip.statuses]
        self._noises, self._columns = np.zeros((size, rig.outputs)), [np.empty((size, n)) for n in self.widths[2:]]
        outputs, readings, commands, predictions, statuses = map(address, self._columns)
        self._rows = Rows(
            noises=address(self._noises),
            outputs=outputs,
            readings=readings,
            commands=commands,
            predictions=predictions,
            statuses=statuses,
        )
        self.address = address(self._rows)
        self._prepare()

    @property
    def count(self) -> int:
        """The chunk's rows so far."""
        return self._rows.count

    def rows(self) -> Chunk:
        *signals, predicted, status = (column[: self.count] for column in self._columns)
        predicted = self._course.converter.from_port(predicted) if predicted.size else predicted
        setpoint, reference = self._leg.setpoint[: self.count], self._leg.reference[: self.count]
        return Chunk._make([self.first, setpoint, reference, *signals, predicted, status])

    def flush(self) -> None:
        """Give the rows so far to the observers, and get the next chunk ready."""
        chunk = self.rows()
        for observer in self.observers:
            observer.add(chunk)
        if self.count == self.size and self.first + self.size < self._course.ticks:
            self.first, self._before = self.first + self.size, self._leg
            self._prepare()

    def hold_setpoint(self, value: np.ndarray | None) -> None:
        """From the next row on. None goes back to the scenario's."""
        self._held, self._is_off_course = value, True
        setpoint = self._leg.setpoint.astype(float)
        setpoint[self.count :] = self._planned.setpoint[self.count :] if value is None else value
        self._follow(self._course.leg(setpoint, self._before))

    def keep_snapshots(self, size: int) -> tuple[np.ndarray, int]:
        """Rows that the run will fill with copies of the weights, and the ticks from one to the next."""
        ticks = self._course.ticks
        affordable = min(ticks, 2**21) * SNAPSHOT_BYTES_A_TICK // max(size, 1)
        every = -(-ticks // min(max(affordable, FEWEST_SNAPSHOTS), MOST_SNAPSHOTS))
        self._snapshots = np.zeros((-(-ticks // every), size), np.uint8)
        self._rows.snapshots, self._rows.snapshot_every, self._rows.snapshot_due = address(self._snapshots), every, 1
        return self._snapshots, every

    def _prepare(self) -> None:
        self._planned = next(self._legs)
        self.size, self._rows.count = len(self._planned.setpoint), 0
        self._follow(self._planned)
        if self._is_off_course:  # even back on the scenario's set points, the lags remember
            self.hold_setpoint(self._held)
        if self._noise_source:
            noises = self._noise_source.standard_normal(out=self._noises[: self.size])
            noises *= self._noise

    def _follow(self, leg: Leg) -> None:
        self._leg, self._rows.setpoints = leg, address(leg.port)
