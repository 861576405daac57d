"""The control loop as a citizen of a SimPy environment."""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import simpy
from numpy.typing import ArrayLike, NDArray

from nncontrol.blocks.loop import Range
from nncontrol.compiler.module import variables
from nncontrol.compiler.native import Native, in_arithmetic
from nncontrol.compiler.program import Arithmetic, Program, Variable
from nncontrol.compiler.reuse import reused, reusing_programs
from nncontrol.controllers.unit import ControlUnit
from nncontrol.settings import PerLoop
from nncontrol.settings.reading import validate
from nncontrol.settings.section import Section
from nncontrol.settings.timing import Job
from nncontrol.simulation import assembly, costing
from nncontrol.simulation.chip import Chip
from nncontrol.simulation.codes import Status
from nncontrol.simulation.conditions import Change, Conditions
from nncontrol.simulation.course import CHUNK_TICKS
from nncontrol.simulation.cpu import Process
from nncontrol.simulation.machine import Machine
from nncontrol.simulation.metrics import Observer, Window
from nncontrol.simulation.outcome import Divergence, Segment
from nncontrol.simulation.plant_model import first_plant_model
from nncontrol.simulation.recording import Feed, Trace
from nncontrol.simulation.result import Result
from nncontrol.simulation.rig import Rig
from nncontrol.simulation.schedule import Schedule, schedule_for
from nncontrol.simulation.trips import TripLog
from nncontrol.system import Resolvable, references
from nncontrol.system.clock import Clock, Urgent
from nncontrol.system.events import timeline

Reading = float | NDArray[np.float64]  # a number or, with several channels, one for each
LONGEST_CALL = 0.1  # seconds in compiled code, where Ctrl-C is not heard
CAUSES = {
    Status.STALLED: ("state", "the solver cannot advance the plant's state"),
    Status.BAD_STATE: ("state", "the plant's state is not finite"),
    Status.BAD_OUTPUT: ("output", "the plant's output is not finite"),
    Status.BAD_COMMAND: ("command", "the controller's command is not finite"),
}


class Commanded(Section):
    setpoint: PerLoop


class Signal:
    """An attribute that reads the signal of its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, simulation: "Simulation", owner: type | None = None) -> Reading:
        return self if simulation is None else simulation.read(self.name)  # the first for help()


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
        self._variables = variables(self.unit)
        self.program, self.controller = _compiled(self.unit, self._variables, settings.cpu.arithmetic)
        self.divergence: Divergence | None = None

        self._origin, self._end = self.env.now, settings.ticks * self.clock.period
        self.workload = costing.workload(system, self.program, self.clock)
        self._rig = Rig(self.clock, self.converters.sensor, self.converters.actuator, plant)
        self._chip = Chip(self.controller, self.workload.learner)
        self._conditions = Conditions(system, self._rig)
        self._feed = Feed(system, self.converters.setpoint, self._rig, self._chip)
        self._machine = Machine(self._rig, self._chip.address, self._feed.address)
        self._schedule, tape = schedule_for(self.workload, self._end, settings.seed)
        self._machine.load(tape)
        self._replayed = 0  # the instant before which all is done
        self._is_in_step = False  # whether the schedule waits for `env`, rather than running ahead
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
            self._snapshots = self._feed.keep_snapshots(self._chip.weight_size)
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

    def execute(self, seconds: float, *, priority: int, name: str = "process") -> simpy.Process:
        """Give the processor a job now, as one of `cpu.tasks` does. Yield it to wait until it is done."""
        job = validate(Job, {"seconds": seconds, "priority": priority, "name": name})
        if not self._is_in_step:  # what ran ahead knew nothing of this job, so the schedule is worked out again
            self._schedule, self._is_in_step = Schedule(self.workload, self._end, self.system.settings.seed), True
            self._schedule.skip(self._replayed)
            self._machine.load(self._schedule.next_tape())
        self._schedule.reach(self._now)
        submitted = self._schedule.cpu.submit(job.name, job.priority, self.clock.units(job.seconds))
        return self.env.process(self._wait_for(submitted))

    def read(self, signal: str) -> Reading:
        """The `setpoint`, `reference`, `output`, `measured`, `command` or `status` at the latest tick, even now."""
        self._catch_up(self._now + 1)
        column = getattr(self._feed.rows(), signal)
        row = column[-1] if len(column) else np.full(column.shape[1], np.nan)
        return float(row[0]) if len(row) == 1 else row.copy()

    reference, output, measured, command, status = Signal(), Signal(), Signal(), Signal(), Signal()

    @property
    def setpoint(self) -> Reading:
        """Assign to it to replace the scenario's from this instant on, and assign None to go back to that."""
        return self.read("setpoint")

    @setpoint.setter
    def setpoint(self, value: ArrayLike | None) -> None:
        if value is not None:
            output, safety = self.system.plant.output, self.system.safety
            level = validate(Commanded, {"setpoint": np.asarray(value, object).tolist()}).setpoint
            value = references.checked([level], output, "setpoint")
            references.check_readable(value, output, Range(safety.lowest_setpoint, safety.highest_setpoint), "setpoint")
        self._catch_up(self._now)
        self._feed.hold_setpoint(value)

    def variable(self, name: str) -> np.ndarray:
        """Any state or weights of the controller as they are now, by dotted name, such as `law.base.integral`."""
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
        self._chip.freeze()

    def _wait_for(self, job: list[Any]) -> Process:
        while True:
            self._schedule.reach(self._now)
            if not (wait := self._schedule.cpu.least_wait(job)):
                return
            yield self.env.timeout(wait)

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
        self._feed.flush()

    def _catch_up(self, until: int) -> None:
        """Carry out everything that is due before `until`."""
        feed, schedule, until = self._feed, self._schedule, min(until, self._end)
        ticks_due, self._replayed = -(-until // self.clock.period), max(self._replayed, until)
        if self._is_in_step:
            schedule.allow(self._now)
        while not self.divergence:
            row_limit, started = min(feed.count + self._stride, feed.size), time.perf_counter()
            status = self._machine.replay(until, row_limit)
            if status == Status.NEEDS_TAPE and schedule.has_tape:
                self._machine.load(schedule.next_tape())
            elif not self._check(status) or feed.first + feed.count >= ticks_due:
                return
            elif row_limit == feed.size:
                feed.flush()
            self._stride = min(
                int(self._stride * LONGEST_CALL / (time.perf_counter() - started + 1e-6)) + 1, CHUNK_TICKS
            )
            if self._progress:
                self._progress((feed.first + feed.count) / self.system.settings.ticks)

    def _check(self, status: int) -> bool:
        if status in CAUSES:
            self.divergence = Divergence(self._rig.seconds, *CAUSES[status])
        return not self.divergence

    def _result(self) -> Result:
        period = self.clock.seconds_per_tick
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
            for name, variable in self._variables.items():
                variable.value[...] = self.controller.real(name)
            result.controller = self.unit.report()
        if "cpu" in self.system.settings.model_fields_set or self.workload.learner.queue or self._is_in_step:
            result.timing = self._schedule.timing(self.clock)
        if self._trace:
            result.stride, result.signals = self._trace.stride, self._trace.signals()
            snapshots, every = self._snapshots
            snapshots = snapshots[: max(1, -(-result.ticks // every))]
            result.decode_weights = partial(self.controller.decode, "weights", snapshots)
            result.weight_time = np.arange(len(snapshots)) * every * period
        return result


def _compiled(unit: ControlUnit, declared: dict[str, Variable], arithmetic: Arithmetic) -> tuple[Program, Native]:
    values = {name: variable.value.tobytes() for name, variable in declared.items()}

    def build() -> tuple[Program, Native, dict[str, bytes]]:
        program = unit.traced()
        return program, Native(in_arithmetic(program, arithmetic)), values

    def fork(built: tuple[Program, Native, dict[str, bytes]]) -> tuple[Program, Native, dict[str, bytes]]:
        native = built[1].fork()
        for name, _ in values.items() - built[2].items():  # few differ between the runs of a study
            native.set_real(name, declared[name].value)
        return built[0], native, values

    return reused((unit, arithmetic), build, fork, data=declared.values())[:2]
