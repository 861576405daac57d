"""The control loop as a citizen of a SimPy environment."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import simpy

from nncontrol.compiler.module import variables
from nncontrol.compiler.native import Native, in_arithmetic
from nncontrol.compiler.program import Arithmetic, Program
from nncontrol.compiler.reuse import reused, reusing_programs
from nncontrol.controllers.unit import ControlUnit
from nncontrol.simulation import assembly, costing
from nncontrol.simulation.codes import Status
from nncontrol.simulation.conditions import Change, Conditions
from nncontrol.simulation.cpu import Process
from nncontrol.simulation.machine import Machine
from nncontrol.simulation.metrics import Observer, Window
from nncontrol.simulation.outcome import Divergence, Segment
from nncontrol.simulation.plant_model import first_plant_model
from nncontrol.simulation.recording import CHUNK_TICKS, Feed, Trace
from nncontrol.simulation.result import Result
from nncontrol.simulation.schedule import schedule_for
from nncontrol.simulation.trips import TripLog
from nncontrol.system import Resolvable
from nncontrol.system.clock import Clock, Urgent
from nncontrol.system.events import timeline

# Copies of the weights, for the plot: as many as cost about what the trace does, within these limits.
FEWEST_SNAPSHOTS, MOST_SNAPSHOTS, SNAPSHOT_BYTES_A_TICK = 40, 500, 16
LONGEST_CALL = 0.1  # seconds in compiled code, where Ctrl-C is not heard
CAUSES = {
    Status.STALLED: ("state", "the solver cannot advance the plant's state"),
    Status.BAD_STATE: ("state", "the plant's state is not finite"),
    Status.BAD_OUTPUT: ("output", "the plant's output is not finite"),
    Status.BAD_COMMAND: ("command", "the controller's command is not finite"),
}


class Simulation:
    """One run of a system, or of a scenario's. Add processes to `env`, then call `run`.

    The compiled loop lags behind `env` and catches up whenever a process reads or changes something.
    """

    def __init__(self, scenario: Resolvable, env: simpy.Environment | None = None, *, trace: bool = True) -> None:
        with reusing_programs():  # a scenario that is not resolved yet needs the plant too
            self.system = system = scenario.resolve()
            settings, plant = system.settings, first_plant_model(system.plant, system.settings.solver)
        self.env = simpy.Environment() if env is None else env
        self.clock = Clock(settings.period)
        self.converters = system.converters
        self.unit = assembly.control_unit(system, self.converters)
        self.traced, self.controller = _compiled(self.unit, settings.cpu.arithmetic)
        self.divergence: Divergence | None = None

        self._machine = Machine(self.clock, self.converters.sensor, self.converters.actuator, plant)
        self._machine.add_controller(self.controller)
        self._conditions = Conditions(system, self._machine)
        self._origin, self._end = self.env.now, settings.ticks * self.clock.period
        self.workload = costing.workload(system, self.traced, self.clock)
        self._schedule, tape = schedule_for(self.workload, self._end, settings.seed)
        self._machine.load(tape)
        if self.workload.learner.queue:
            self._machine.add_learner(self.controller, self.workload.learner)
        self._feed = Feed(system, self.converters, self._machine.loop)
        self._stride = 256
        self._progress: Callable[[float], None] | None = None
        self._overall = self.window(0, settings.duration + settings.period)
        edges = sorted({self.tick_at(edge) for edge in self._event_edges()} | {0, settings.ticks})
        spans = [(first * settings.period, end * settings.period) for first, end in itertools.pairwise(edges)]
        self._segments = [self.window(*span) for span in spans] if len(spans) > 1 else [self._overall]
        self._trips = TripLog(self.unit.loops, settings.period)
        self.observe(self._trips)
        self._trace = Trace(settings.ticks, self._feed.widths) if trace else None
        if self._trace:
            self.observe(self._trace)
            self._keep_snapshots()
        self.env.process(self._events())
        if settings.learning.freeze_at is not None:
            self.env.process(self._freeze(settings.learning.freeze_at))
        self.finished = self.env.process(self._keep_up())

    def run(self, progress: Callable[[float], None] | None = None) -> Result:
        """Run `env` to the end of the scenario. `progress` is told the fraction done."""
        self._progress = progress
        self.env.run(self.finished)
        return self._result()

    @property
    def now(self) -> float:
        """Seconds since the run began. `env.now` counts nanoseconds."""
        return self.clock.seconds(self._now)

    def timeout(self, seconds: float) -> simpy.Timeout:
        return self.env.timeout(self.clock.units(seconds))

    def read(self, signal: str) -> Any:
        """The `setpoint`, `reference`, `output`, `measured`, `command` or `status` at the latest tick, even now."""
        self._catch_up(self._now + 1)
        column = getattr(self._feed.rows(self._machine.loop["row"]), signal)
        row = column[-1] if len(column) else np.full(column.shape[1], np.nan)
        return float(row[0]) if len(row) == 1 else row.copy()

    setpoint = property(lambda self: self.read("setpoint"))
    reference = property(lambda self: self.read("reference"))
    output = property(lambda self: self.read("output"))
    measured = property(lambda self: self.read("measured"))
    command = property(lambda self: self.read("command"))
    status = property(lambda self: self.read("status"))

    def variable(self, name: str) -> np.ndarray:
        """Any state or weights of the controller as they are now, by dotted name, such as `law.pid.integral`."""
        self._catch_up(self._now + 1)
        return self.controller.real(name)

    def change(self, **parameters: Any) -> None:
        """Change the plant's parameters from this instant on."""
        self._conditions.check(parameters)
        self._put(None, {"plant": parameters})

    def fault(self, *, sensor: dict[str, Any] | None = None, actuator: dict[str, Any] | None = None) -> None:
        """Set or clear faults from this instant on, with the keys of a scenario's events."""
        self._put(None, {"sensor": sensor or {}, "actuator": actuator or {}})

    def observe(self, observer: Observer) -> None:
        """Have every chunk of finished rows given to `observer.add`."""
        self._feed.observers.append(observer)

    def window(self, start: float, end: float) -> Window:
        """Exact metrics from `start` to `end` seconds, to ask for after the run."""
        window = Window(self.tick_at(start), self.tick_at(end), self.clock.seconds_per_tick, self.system.plant.input)
        self.observe(window)
        return window

    def tick_at(self, seconds: float) -> int:
        """The first tick at or after an instant."""
        return min(-(-self.clock.units(seconds) // self.clock.period), self.system.settings.ticks)

    @property
    def _now(self) -> int:
        return round(self.env.now - self._origin)

    def _event_edges(self) -> list[float]:
        once = [event for event in self.system.settings.events if not event.every]
        starts = [event.at for event in self.system.settings.events]
        return starts + [event.at + event.duration for event in once if event.duration]

    def _events(self) -> Process:
        events = self.system.settings.events
        changes = [event.change for event in events]
        for instant, begins, index in timeline(events, self.clock, self._end):
            if instant > self._now:
                yield Urgent(self.env, instant - self._now)
            if begins:
                self._put(index if events[index].duration else None, changes[index])
            else:
                self._reach_now()
                self._conditions.lift(index)

    def _freeze(self, seconds: float) -> Process:
        yield Urgent(self.env, self.clock.units(seconds))
        self._catch_up(self._now)
        self._machine.loop.set(learn=0)

    def _put(self, owner: int | None, change: Change) -> None:
        self._reach_now()
        self._conditions.put(owner, change)

    def _reach_now(self) -> None:
        self._catch_up(self._now)
        if not self.divergence and self._now < self._end:
            self._check(self._machine.advance_plant(self._now))

    def _keep_up(self) -> Process:
        while self._now < self._end and not self.divergence:
            yield self.env.timeout(min(CHUNK_TICKS * self.clock.period, self._end - self._now))
            self._catch_up(self._now)
        self._feed.hand_over()

    def _catch_up(self, until: int) -> None:
        """Carry out everything that is due before `until`."""
        loop, feed = self._machine.loop, self._feed
        until = min(until, self._end)
        ticks_due = -(-until // self.clock.period)
        while not self.divergence:
            row_limit = min(loop["row"] + self._stride, feed.size)
            loop.set(until=until, row_limit=row_limit)
            started = time.perf_counter()
            status = self._machine.replay()
            if status == Status.NEEDS_TAPE:
                self._machine.load(self._schedule.next_tape())
            elif not self._check(status) or feed.first + loop["row"] >= ticks_due:
                return
            elif row_limit == feed.size:
                feed.hand_over()
            self._stride = min(
                int(self._stride * LONGEST_CALL / (time.perf_counter() - started + 1e-6)) + 1, CHUNK_TICKS
            )
            if self._progress:
                self._progress((feed.first + loop["row"]) / self.system.settings.ticks)

    def _check(self, status: int) -> bool:
        loop = self._machine.loop
        if status != Status.FINE:
            self.divergence = Divergence(self.clock.seconds(loop["plant_time"]), *CAUSES[status])
            loop.set(row=loop["row"] - (status == Status.BAD_COMMAND))
        return status == Status.FINE

    def _keep_snapshots(self) -> None:
        weights, ticks = self.controller.region("weights"), self.system.settings.ticks
        affordable = min(ticks, 2**21) * SNAPSHOT_BYTES_A_TICK // max(weights.size, 1)
        every = -(-ticks // min(max(affordable, FEWEST_SNAPSHOTS), MOST_SNAPSHOTS))
        snapshots = np.zeros((-(-ticks // every), weights.size), np.uint8)
        self._machine.loop.set(snapshots=snapshots, snapshot_every=every, snapshot_due=1)

    def _result(self) -> Result:
        loop, period = self._machine.loop, self.clock.seconds_per_tick
        result = Result(self.system, self.converters, self._overall.ticks, self._overall.metrics(), self.divergence)
        result.segments = [
            Segment(
                window.first * period,
                (window.first + window.ticks) * period,
                dict(result.metrics) if window is self._overall else window.metrics(),
            )
            for window in self._segments
            if window.ticks
        ]
        result.trips, result.loops = self._trips.trips, self.unit.loops
        if self.unit.has_report:
            for name, variable in variables(self.unit).items():
                variable.value[...] = self.controller.real(name)
            result.controller = self.unit.report()
        if "cpu" in self.system.settings.model_fields_set or self.workload.learner.queue:
            result.timing = self._schedule.timing(self.clock)
        if self._trace:
            result.stride, result.signals = self._trace.stride, self._trace.signals()
            snapshots = loop.arrays["snapshots"][: max(1, -(-result.ticks // loop["snapshot_every"]))]
            result.decode_weights = partial(self.controller.decode, "weights", snapshots)
            result.weight_time = np.arange(len(snapshots)) * loop["snapshot_every"] * period
        return result


def _compiled(unit: ControlUnit, arithmetic: Arithmetic) -> tuple[Program, Native]:
    declared = variables(unit)

    def build() -> tuple[Program, Native]:
        traced = unit.traced()
        return traced, Native(in_arithmetic(traced, arithmetic))

    def fork(built: tuple[Program, Native]) -> tuple[Program, Native]:
        native = built[1].fork()
        for name, variable in declared.items():
            native.set_real(name, variable.value)
        return built[0], native

    return reused((unit, arithmetic), build, fork, data=declared.values())
