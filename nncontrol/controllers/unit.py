"""Everything that runs on the chip: converters, the reference model, the limits and the laws inside them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nncontrol.compiler import Array, Module, TraceError, flag, scratch, state, to_integer, when
from nncontrol.compiler.module import call_user_code, declare, members, trace
from nncontrol.compiler.program import Program, Role, Variable
from nncontrol.compiler.recorder import refuse
from nncontrol.controllers.base import Controller, Signals
from nncontrol.controllers.fail_safe import LONGEST_TIMEOUT, FailSafe, Safety
from nncontrol.controllers.identifier import OnlineIdentifier
from nncontrol.controllers.pid import Pid
from nncontrol.controllers.reference_model import ReferenceModel, starts_from_reading
from nncontrol.controllers.response_watch import ResponseWatch, Responsiveness
from nncontrol.controllers.status import Status
from nncontrol.controllers.supervisor import Supervisor

NEAR = 0.1  # 5% of the sensor's range: no further from where the scenario began does its first command suit


class Port(NamedTuple):
    """How signals enter or leave: as a converter's counts from 0 to `top`, or with no `top` as reals within ±1."""

    channels: int
    top: int | None

    def declare(self, role: Role) -> Array:
        if self.top is None:
            return declare(np.zeros(self.channels), 1.0, 32, role)
        return Variable(np.zeros(self.channels, np.int64), "int", role, -(2**31), 2**31 - 1)

    def is_good(self, raw: Array) -> Array:
        return abs(raw) <= 1 if self.top is None else (raw >= 0) & (raw <= self.top)

    def scaled(self, raw: Array) -> Array:
        return raw if self.top is None else np.clip(np.clip(raw, 0, self.top) * (2 / self.top) - 1, -1, 1)

    def raw(self, scaled: Array) -> Array:
        return scaled if self.top is None else np.clip(to_integer((scaled + 1) * (self.top / 2)), 0, self.top)


class ControlUnit(Module):
    """A bad set point is ignored, and a bad disturbance keeps its last value. Without its reading, a law sits out."""

    def __init__(
        self,
        laws: Sequence[Controller],
        references: Sequence[ReferenceModel],
        ports: tuple[Port, Port, Port],
        safety: Safety,
        responsiveness: Responsiveness | None,
        identifier: OnlineIdentifier | None = None,
    ) -> None:
        self.setpoint_port, self.sensor, self.actuator = ports
        self.outputs, self.safety, self.closed_loop = self.setpoint_port.channels, safety, responsiveness is not None
        self.loops = self.outputs if laws[0].decentralised else len(laws)  # that can stop apart
        self.setpoint = self.setpoint_port.declare("input")
        self.measured = self.sensor.declare("input")
        self.command = self.actuator.declare("output")
        self.status = Port(self.loops, 1).declare("output")
        self.commanded = flag(np.zeros(self.outputs, bool))  # whether there has been a good set point
        self.started = flag(np.zeros(len(laws), bool))
        self.target = state(np.zeros(self.outputs), bound=1)
        self.reading = state(np.zeros(self.sensor.channels), bound=1)  # the last good one
        self.wanted = scratch(safety.command, bound=1)
        if self.sensor.channels > self.outputs:
            self.unseen = state(safety.timeout + 1, bound=LONGEST_TIMEOUT + 2)  # ticks with a bad disturbance
        self.reference = list(references)  # the law's and, if that is slower, the scenario's
        self.fail_safe = FailSafe(safety, self.loops)
        self.watch = ResponseWatch(responsiveness, safety.command) if responsiveness else None
        self.law = list(laws)
        self.identifier = identifier
        if identifier:
            self.prediction = self.setpoint_port.declare("output")

    def step(self) -> None:
        good, fail_safe = self._read(), self.fail_safe
        running = self._each_loop(np.all, good[: self.outputs] & self.commanded) & ~fail_safe.latched
        resuming = running & fail_safe.timed_out
        self.wanted = fail_safe.command
        when(np.any(resuming), lambda: self._resume(resuming))
        signals, complete = self._signals(good, running), np.all(good) & np.all(running)
        for i, law in enumerate(self.law):
            loops = slice(None) if law.multivariable else i
            when(np.any(running[loops]), partial(self._act, i, loops, signals), partial(_leave_no_sample, law))
            if (law.decentralised and self.loops > 1) or self.sensor.channels > self.outputs:
                when(~np.all(np.hstack([running[loops], good[self.outputs :]])), partial(_leave_no_sample, law))
        fail_safe.update(self.wanted, running)
        if self.watch:
            silent = self.watch.update(
                self.reading[: self.outputs], self.target, fail_safe.command, ~fail_safe.timed_out
            )
            fail_safe.latched |= self._each_loop(np.any, silent)
        self.command = self.actuator.raw(fail_safe.command)
        self.status = fail_safe.status(
            np.stack([law.status if isinstance(law, Supervisor) else Status.DRIVING for law in self.law])
        )
        if identifier := self.identifier:
            when(
                complete,
                lambda: identifier.observe(self.reading, self.actuator.scaled(self.command)),
                identifier.lose_track,
            )
            self.prediction = self.setpoint_port.raw(identifier.prediction)

    def learn(self) -> None:
        for law in self.law:
            law.train()
        if self.identifier:
            self.identifier.train()

    @property
    def has_report(self) -> bool:
        return any(type(law).report is not Controller.report for law in self.law)

    def report(self) -> dict[str, Any]:
        reports = [(f"_{i + 1}" if self.law[1:] else "", call_user_code(law.report)) for i, law in enumerate(self.law)]
        statuses = np.reshape(self.status, (len(self.law), -1)).max(axis=1)
        for (_, report), status in zip(reports, statuses, strict=True):
            if status >= Status.BAD_SENSOR and "status" in report:
                report["status"] = Status(status).words
        return {name + loop: np.asarray(value).tolist() for loop, report in reports for name, value in report.items()}

    def traced(self) -> Program:
        program = trace(self, {"step": self.step, "learn": self.learn})
        _check_ownership(program)
        return program

    def _read(self) -> Array:
        """Take what is good from the ports. Returns which readings were."""
        good_setpoint, good = self.setpoint_port.is_good(self.setpoint), self.sensor.is_good(self.measured)
        readable = self.safety.lowest_setpoint, self.safety.highest_setpoint
        self.target = np.where(good_setpoint, np.clip(self.setpoint_port.scaled(self.setpoint), *readable), self.target)
        self.commanded |= good_setpoint
        self.reading = np.where(good, self.sensor.scaled(self.measured), self.reading)
        return good

    def _each_loop(self, combine: Callable[[Array], Array], flags: Array) -> Array:
        """From a flag for each output to one for each loop."""
        return flags if self.loops == self.outputs else np.stack([combine(flags)])

    def _resume(self, loops: Array) -> None:
        """After power-up or a time-out, the plant may be anywhere."""
        reading, safety = self.reading[: self.outputs], self.safety
        glides = self.closed_loop and self.reference[0].gain < 1 and starts_from_reading(self.target, reading)
        for model in self.reference:
            model.start(loops, np.where(glides, reading, self.target))
        near = self._each_loop(np.all, abs(reading - safety.initial_output) <= NEAR)
        self.wanted = np.where(loops & near & ~self.started, safety.initial_command, self.wanted)
        if self.watch:
            self.watch.start(loops, reading, self.wanted)

    def _signals(self, good: Array, running: Array) -> Signals:
        """For all loops. One that is stopped seems to be on target, so that it winds nothing up."""
        (now, ahead, rate, curvature), *others = (model.advance(self.target) for model in self.reference)
        scored = others[0][0] if others else None
        measured = self.reading[: self.outputs]
        if self.loops > len(self.law):
            measured = np.where(running, measured, now)
            scored = None if scored is None else np.where(running, scored, now)
        signals = Signals(now, measured, ahead, rate, curvature, self.target, None, self.wanted, scored)
        if self.sensor.channels == self.outputs:
            return signals
        seen, was_lost = np.all(good[self.outputs :]), self.unseen > self.safety.timeout
        self.unseen = np.where(seen, 0.0, self.unseen + 1)
        return signals._replace(disturbances=self.reading[self.outputs :], regained=seen & was_lost)

    def _act(self, index: int, loops: int | slice, signals: Signals) -> None:
        law, signals = self.law[index], signals.of(loops)

        def start() -> None:
            self.started |= np.arange(len(self.law)) == index
            law.start(signals)

        when(~self.started[index], start)
        command = law.act(signals)
        if command is None or np.size(command) != np.size(signals.applied):
            refuse(f"{type(self.law[0]).__name__}.step must return one command for each input that it drives")
        others = [] if law.multivariable else [self.wanted[:index], self.wanted[index + 1 :]]
        self.wanted = np.hstack([*others[:1], command, *others[1:]])


def _leave_no_sample(law: Controller) -> None:
    for each in (law, *members(law).values()):
        if isinstance(each, Controller) and type(each) is not Pid:  # which has no sample
            each.valid = False


def _check_ownership(program: Program) -> None:
    """Learning may run late, elsewhere or be interrupted, so it shares only the sample and the weights with step."""
    step_writes, learn_writes = program.accesses("step", "store"), program.accesses("learn", "store")
    for variable, line in step_writes.items():
        if variable.role == "weights":
            raise TraceError("only learn() may write weights", line)
    for variable, line in learn_writes.items():
        if variable.role == "sample":
            raise TraceError("only step() may write the sample", line)
    for variable, line in (program.accesses("learn", "load") | learn_writes).items():
        if variable.role == "state" and variable in step_writes:
            raise TraceError("learn() cannot use state that step() writes; declare it with sample()", line)
    for variable, line in program.accesses("step", "load").items():
        if variable.role == "state" and variable in learn_writes:
            raise TraceError("step() cannot read state that learn() writes; declare it with weights()", line)
