"""Everything that runs on the chip: converters, the reference model, the limits and the laws inside them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from nncontrol.blocks.block import tell
from nncontrol.blocks.converter import Port
from nncontrol.blocks.fail_safe import LONGEST_TIMEOUT, FailSafe, Safety
from nncontrol.blocks.reference_model import ReferenceModel, starts_from_reading
from nncontrol.blocks.response_watch import ResponseWatch, Responsiveness
from nncontrol.blocks.signals import Signals
from nncontrol.blocks.status import Status
from nncontrol.compiler import Array, Module, flag, parameter, scratch, state, when
from nncontrol.compiler.module import call_user_code, members, trace
from nncontrol.compiler.program import Program
from nncontrol.compiler.recorder import refuse
from nncontrol.controllers.base import Controller, act, train
from nncontrol.controllers.identifier import OnlineIdentifier
from nncontrol.controllers.ownership import check_ownership
from nncontrol.controllers.supervisor import Supervisor

NEAR = 0.1  # 5% of the sensor's range: no further from where the scenario began does its first command suit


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
        self.started = flag(np.zeros(len(laws), bool))  # whether each law has run
        self.target = state(np.zeros(self.outputs), bound=1)  # the last good set point
        self.reading = state(np.zeros(self.sensor.channels), bound=1)  # the last good reading
        self.wanted = scratch(safety.command, bound=1)  # the command before the fail-safe
        self.lowest_setpoint = parameter(safety.lowest_setpoint)  # the lowest that can be chased
        self.highest_setpoint = parameter(safety.highest_setpoint)  # the highest that can be chased
        self.initial_output = parameter(safety.initial_output)  # the output at the scenario's start
        self.initial_command = parameter(safety.initial_command)  # the command that suits it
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
        """One tick: read, run each law that has its readings, and pass the command through the fail-safe."""
        good, fail_safe = self._read(), self.fail_safe
        running = self._each_loop(np.all, good[: self.outputs] & self.commanded) & ~fail_safe.latched
        resuming = running & fail_safe.timed_out
        self.wanted = fail_safe.command
        when(np.any(resuming), lambda: self._resume(resuming))
        signals = self._signals(good, running)
        acting = [np.any(running[self._loops_of(i)]) for i in range(len(self.law))]
        for i, law in enumerate(self.law):
            when(acting[i], partial(self._act, i, signals), partial(_leave_no_sample, law))
        fail_safe.update(self.wanted, running)
        for i, law in enumerate(self.law):
            loops = self._loops_of(i)
            when(acting[i], partial(tell, law, "follow", fail_safe.command[loops], 0))
            if (law.decentralised and self.loops > 1) or self.sensor.channels > self.outputs:
                when(~np.all(np.hstack([running[loops], good[self.outputs :]])), partial(_leave_no_sample, law))
        if self.watch:
            reading, trusted = self.reading[: self.outputs], ~fail_safe.timed_out
            silent = self.watch.update(reading, self.target, fail_safe.command, trusted)
            fail_safe.latched |= self._each_loop(np.any, silent)
        self.command = self.actuator.raw(fail_safe.command)
        own = [law.status if isinstance(law, Supervisor) else Status.DRIVING for law in self.law]
        self.status = fail_safe.status(np.stack(own))
        if self.identifier:
            self._identify(self.identifier, np.all(good) & np.all(running))

    def learn(self) -> None:
        """Learn from the sample that a step left, if it is worth it."""
        for law in self.law:
            train(law)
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
        is_built_in = all(type(each).__module__.startswith("nncontrol.") for each in members(self).values())
        program = trace(self, {"step": self.step, "learn": self.learn}, is_repeatable=is_built_in)
        check_ownership(program)
        return program

    def _read(self) -> Array:
        """Take what is good from the ports. Returns which readings were."""
        good_setpoint, good = self.setpoint_port.is_good(self.setpoint), self.sensor.is_good(self.measured)
        readable = self.lowest_setpoint, self.highest_setpoint
        self.target = np.where(good_setpoint, np.clip(self.setpoint_port.scaled(self.setpoint), *readable), self.target)
        self.commanded |= good_setpoint
        self.reading = np.where(good, self.sensor.scaled(self.measured), self.reading)
        return good

    def _each_loop(self, combine: Callable[[Array], Array], flags: Array) -> Array:
        """From a flag for each output to one for each loop."""
        return flags if self.loops == self.outputs else np.stack([combine(flags)])

    def _resume(self, loops: Array) -> None:
        """After power-up or a time-out, the plant may be anywhere."""
        reading = self.reading[: self.outputs]
        glides = self.closed_loop and self.reference[0].smooths and starts_from_reading(self.target, reading)
        for model in self.reference:
            model.settle(loops, np.where(glides, reading, self.target))
        near = self._each_loop(np.all, abs(reading - self.initial_output) <= NEAR)
        self.wanted = np.where(loops & near & ~self.started, self.initial_command, self.wanted)
        if self.watch:
            self.watch.settle(loops, reading, self.wanted)

    def _signals(self, good: Array, running: Array) -> Signals:
        """Advance the reference. A loop that is stopped seems to be on target, and so winds nothing up."""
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
        return replace(signals, disturbances=self.reading[self.outputs :], regained=seen & was_lost)

    def _act(self, index: int, signals: Signals) -> None:
        """Step one law, and start it first if it has never run."""
        law = self.law[index]
        signals = signals.of(self._loops_of(index))

        def start() -> None:
            self.started |= np.arange(len(self.law)) == index
            tell(law, "start", signals)

        when(~self.started[index], start)
        command = act(law, signals)
        if command is None or np.size(command) != np.size(signals.applied):
            refuse(f"{type(law).__name__}.step must return one command for each input that it drives")
        others = [] if law.multivariable else [self.wanted[:index], self.wanted[index + 1 :]]
        self.wanted = np.hstack([*others[:1], command, *others[1:]])

    def _loops_of(self, index: int) -> int | slice:
        return slice(None) if self.law[index].multivariable else index

    def _identify(self, identifier: OnlineIdentifier, complete: Array) -> None:
        """Predict this reading from the past, unless one is missing."""
        when(
            complete,
            lambda: identifier.observe(self.reading, self.actuator.scaled(self.command)),
            identifier.lose_track,
        )
        self.prediction = self.setpoint_port.raw(identifier.prediction)


def _leave_no_sample(law: Controller) -> None:
    law.valid = False
