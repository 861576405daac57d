"""Keeps a learning law from doing harm: a base controller runs beside it, bounds its command and can take over."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from nncontrol.blocks.back_off import FIRST_WAIT, BackOff
from nncontrol.blocks.block import tell
from nncontrol.blocks.counterfactual import Counterfactual
from nncontrol.blocks.excitation import Excitation
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.oscillation import Oscillation
from nncontrol.blocks.parameters import figures, pace
from nncontrol.blocks.performance import PerformanceMonitor
from nncontrol.blocks.rollback import Rollback
from nncontrol.blocks.signals import SATURATED, Signals
from nncontrol.blocks.status import Status
from nncontrol.compiler import Array, counter, flag, parameter, state, when
from nncontrol.controllers.base import Controller, act, train
from nncontrol.controllers.pid import Pid
from nncontrol.errors import InputError

FAR = 0.2  # an error of a tenth of the sensor's range
NEGLIGIBLE = 0.005  # a correction too small to blame for anything
MOST = 2**30 - 1  # where tallies stop
# In time scales:
ADOPTION = 8.0  # in which the base's integrator adopts the correction: slow beside a move
FADE = 3.0  # in which the rest goes once the base drives, since much of it belonged to a move

Fraction = Annotated[float, Field(ge=0, le=1)]


@dataclass
class Limits:
    """The keys of a scenario's [supervisor] table."""

    authority: Fraction = 0.5  # how far the law may take the command from the base's, of the actuator's range
    slew: PositiveFloat | list[PositiveFloat] | None = None  # of the command, in its own units a second
    error: Fraction = 0.05  # of the sensor's range: a smaller error is never a reason to fall back
    oscillation: Fraction = 0.003  # nor is a smaller amplitude
    shadow: bool = False  # the law learns and reports, but the base drives


class Supervisor(Controller):
    def __init__(self, law: Controller, limits: Limits) -> None:
        self.law, self.limits = law, limits
        self.multivariable, self.decentralised = law.multivariable, law.decentralised  # type: ignore[misc]

    def setup(self, loop: Loop) -> None:
        law, limits, self.tau = self.law, self.limits, loop.time_scale
        self.base = Pid().build(loop)
        law.setup(loop)
        self.excitation = Excitation(loop, 0 if law.tracking_only else loop.disturbances, law.follows_jumps)
        self.counterfactual = Counterfactual(loop)
        self.performance = PerformanceMonitor(loop)
        self.oscillation = Oscillation(loop, 2 * limits.oscillation)
        self.back_off = BackOff(self.tau)
        self.rollback = Rollback(law, self.tau)
        self.authority = parameter(2 * limits.authority, f"{limits.authority:g} of the range")  # the law's reach
        self.least_error = parameter(2 * limits.error, f"{limits.error:g} of the sensor's range")  # the least to blame
        self.correction = state(loop.zeros, bound=2)  # the command less the base's
        self.override = state(loop.zeros, bound=16)  # the command less the law's
        self.influence = state(0.0, bound=2)  # the largest correction of late
        self.status = counter(len(Status))
        self.fallbacks = counter(MOST + 1)
        self.driven = counter(MOST + 1)  # ticks on which the law drove
        self.fallen = flag(role="sample")  # whether the law is waiting after a fall-back
        if limits.slew:
            if np.size(limits.slew) not in (1, loop.zeros.size):
                raise InputError(f"supervisor.slew: give one number for every input, not {limits.slew}")
            slew = np.squeeze(limits.slew) * loop.period / loop.input.half_span
            self.slew = parameter(slew, f"{figures(limits.slew)} a second")  # the command's largest move in a tick
        if limits.shadow:
            self.mean_override = state(0.0, bound=2)

    def step(self, signals: Signals) -> Array:
        """The law's command while it is fit to drive, and otherwise the base's."""
        excited = self.excitation.update(signals)
        self._watch(signals)
        has_work = excited if self.law.tracking_only else self.excitation.followable
        locked_out = self.performance.update(self.counterfactual, excited)
        drives = has_work & self.law.ready() & ~self.fallen & ~locked_out & (not self.limits.shadow)

        adopted = self.correction * pace(ADOPTION * self.tau)
        self.base.integral += adopted
        backup, proposal = self.base.step(signals.as_scored()), act(self.law, signals)
        # With the base at a limit and far from its goal, no monitor can tell what a law adds, and it has little to add.
        drives &= ~np.any((abs(backup) >= SATURATED) & (abs(signals.error) > FAR))
        command = self._choose(signals, drives, backup, proposal, self.correction - adopted)

        self.law.valid &= excited & ~np.any(abs(command) >= SATURATED)
        self.valid = self.law.valid | self.fallen
        self.driven = np.minimum(self.driven + drives, MOST)
        idle = Status.SHADOW if self.limits.shadow else Status.STANDBY
        self.status = np.where(self.fallen, self.status, np.where(drives, Status.DRIVING, idle))
        return command

    def follow(self, command: Array, change: Array) -> None:
        tell(self.law, "follow", command, self.override + change)

    def learn(self) -> None:
        """Put earlier weights back after a fall-back, and let the law learn."""
        self.rollback.update(self.fallen, lambda: tell(self.law, "reset"))
        train(self.law)

    def _watch(self, signals: Signals) -> None:
        """Fall back if the loop misbehaves under the law."""
        excused = self.least_error + self.counterfactual.worst_without_law
        if signals.scored is not None:  # a slower move sets off early, before the base's error has come
            excused = np.maximum(excused, np.sum(abs(signals.ahead - signals.scored)))
        too_large = (self.counterfactual.with_law > excused) & np.any(abs(signals.error) > self.least_error)
        swinging = self.oscillation.update(signals, watching=(self.influence >= NEGLIGIBLE) & ~self.fallen)
        self.back_off.elapse(driving=self.status == Status.DRIVING)

        def fall_back() -> None:
            self.status = np.where(swinging, Status.OSCILLATION, Status.LARGE_ERROR)
            self.fallbacks += 1  # too rare to wrap
            self.back_off.begin()

        when(~self.fallen & (self.driven > 0) & (too_large | swinging), fall_back)
        self.fallen = self.back_off.remaining > 0

    def _choose(self, signals: Signals, drives: Array, backup: Array, proposal: Array, left: Array) -> Array:
        """The law's proposal within its authority or else, with what is left of the correction fading, the backup."""
        proposal = np.where(proposal == proposal, proposal, backup)  # NaN
        allowed = np.clip(proposal, backup - self.authority, backup + self.authority)
        command = np.clip(np.where(drives, allowed, backup + left - self.correction * pace(FADE * self.tau)), -1, 1)
        self.correction = command - backup
        self.influence = np.maximum(
            self.influence - pace(FADE * self.tau) * self.influence, np.max(abs(self.correction))
        )
        self.counterfactual.update(signals.as_scored().error, added=self.correction - left)
        if self.limits.slew:
            command, unlimited = np.clip(command, signals.applied - self.slew, signals.applied + self.slew), command
            self.base.integral += command - unlimited
        self.override = command - proposal
        if self.limits.shadow:
            self.mean_override += (np.max(abs(self.override)) - self.mean_override) / (FIRST_WAIT * self.tau)
        return command

    def report(self) -> dict[str, Any]:
        report = {"status": Status(self.status).words, "fallbacks": self.fallbacks}
        if self.limits.shadow:
            return report | {"would_change_command_by": self.mean_override / 2} | self.law.report()
        return report | {"ticks_driven": self.driven} | self.law.report()
