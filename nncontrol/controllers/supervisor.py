"""Keeps a learning law from doing harm: a PID runs beside it, bounds its command and takes over when it misbehaves."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from nncontrol import catalog
from nncontrol.compiler import Array, counter, flag, state, when
from nncontrol.controllers.base import SATURATED, Controller, Loop, Signals, pace
from nncontrol.controllers.counterfactual import Counterfactual, PerformanceMonitor
from nncontrol.controllers.excitation import Excitation
from nncontrol.controllers.oscillation import Oscillation
from nncontrol.controllers.pid import Pid
from nncontrol.controllers.rollback import Rollback
from nncontrol.controllers.status import Status
from nncontrol.errors import InputError

FAR = 0.2  # an error of a tenth of the sensor's range
NEGLIGIBLE = 0.005  # a share of the command too small to blame for anything
MOST = 2**30 - 1  # where tallies stop
# In time scales:
FIRST_WAIT, LONGEST_WAIT = 32.0, 2048.0  # after a fall-back; each one doubles it, and good conduct shortens it
HAND_OVER = 8.0  # in which the PID's integrator adopts the law's share of the command
FADE = 3.0  # in which the rest goes, once the PID drives

Fraction = Annotated[float, Field(ge=0, le=1)]


@dataclass
class Limits:
    """The keys of a scenario's [supervisor] table."""

    authority: Fraction = 0.5  # how far the law may take the command from the PID's, of the actuator's range
    slew: PositiveFloat | list[PositiveFloat] | None = None  # of the command, in its own units a second
    error: Fraction = 0.05  # of the sensor's range: a smaller error is never a reason to fall back
    oscillation: Fraction = 0.003  # nor is a smaller amplitude
    shadow: bool = False  # the law learns and reports, but the PID drives


def supervised(law: Controller, settings: Mapping[str, Any] | None) -> Controller:
    if settings is None and not law.supervised:
        return law
    return Supervisor(law, catalog.build(Limits, settings or {}, "supervisor"))


class Supervisor(Controller):
    def __init__(self, law: Controller, limits: Limits) -> None:
        self.law, self.limits = law, limits
        self.multivariable, self.decentralised = law.multivariable, law.decentralised  # type: ignore[misc]

    def setup(self, loop: Loop) -> None:
        law, limits, self.tau = self.law, self.limits, loop.time_scale
        loop = replace(loop, gains=functools.cache(loop.gains))
        self.pid = Pid()
        self.pid.setup(loop)
        law.setup(loop)
        self.excitation = Excitation(loop, loop.disturbances * law.reads_disturbances, law.follows_jumps)
        self.errors = Counterfactual(loop)
        self.performance = PerformanceMonitor(loop)
        self.oscillation = Oscillation(loop, 2 * limits.oscillation)
        self.trust = state(1.0, bound=LONGEST_WAIT)  # the share of its authority that the law has; below 0, the wait
        self.wait = state(FIRST_WAIT, bound=LONGEST_WAIT)
        self.share = state(np.zeros_like(loop.initial_command), bound=2)  # the command less the PID's
        self.influence = state(0.0, bound=2)  # the largest share of late
        self.status = counter(len(Status))
        self.fallbacks = counter(MOST + 1)
        self.driven = counter(MOST + 1)
        if limits.slew:
            if np.size(limits.slew) not in (1, np.size(loop.initial_command)):
                raise InputError(f"supervisor.slew: give one number for every input, not {limits.slew}")
            self.slew = np.squeeze(limits.slew) * loop.period / loop.input.half_span
        if limits.shadow:
            self.proposal = state(0.0, bound=2)

        self.fallen = flag(role="sample")
        self.good = Rollback(law, self.tau)

    def start(self, signals: Signals) -> None:
        self.law.start(signals)
        self.excitation.start(signals)

    def step(self, signals: Signals) -> Array:
        excited = self.excitation.update(signals)
        scored = signals if signals.scored is None else signals._replace(reference=signals.scored)
        troubled = self.watch(signals)
        self.fallen = self.trust < 0
        has_work = excited if self.law.tracking_only else self.excitation.smooth
        locked_out = self.performance.update(self.errors, excited)
        drives = has_work & self.law.ready() & ~self.fallen & ~locked_out & (not self.limits.shadow)

        # The PID adopts the law's share slowly. When the law stops, the rest fades: much of it belonged to a move.
        adopted = self.share * pace(HAND_OVER * self.tau)
        self.pid.integral += adopted
        backup, proposal = self.pid.step(scored), self.law.act(signals)
        # With the PID at a limit and far from its goal, no monitor can tell what a law adds, and it has little to add.
        drives &= ~np.any((abs(backup) >= SATURATED) & (abs(signals.error) > FAR))
        reach = 2 * self.limits.authority * np.clip(self.trust, 0, 1)
        proposal = np.where(proposal == proposal, proposal, backup)  # NaN
        fading = self.share - adopted - self.share * pace(FADE * self.tau)
        command = np.clip(np.where(drives, np.clip(proposal, backup - reach, backup + reach), backup + fading), -1, 1)
        self.errors.update(scored.error, added=command - backup - (self.share - adopted))
        self.share = command - backup
        if self.limits.slew:
            command, unlimited = np.clip(command, signals.applied - self.slew, signals.applied + self.slew), command
            self.pid.follow(command, command - unlimited)
        self.law.follow(command, command - proposal)

        saturated = np.any(abs(command) >= SATURATED)
        self.influence = np.maximum(self.influence - pace(3 * self.tau) * self.influence, np.max(abs(self.share)))
        self.law.valid &= excited & ~troubled & ~saturated
        self.valid = self.law.valid | self.fallen
        self.driven = np.minimum(self.driven + drives, MOST)
        idle = Status.SHADOW if self.limits.shadow else Status.STANDBY
        self.status = np.where(self.fallen, self.status, np.where(drives, Status.DRIVING, idle))
        if self.limits.shadow:
            self.proposal += (np.max(abs(proposal - command)) - self.proposal) / (FIRST_WAIT * self.tau)
        return command

    def watch(self, signals: Signals) -> Array:
        """Fall back if the loop misbehaves while the law has a part in it. Returns whether the error is too large."""
        excused = 2 * self.limits.error + self.errors.worst_without_law
        if signals.scored is not None:  # a slower move sets off early, before the PID's error has come
            excused = np.maximum(excused, np.sum(abs(signals.ahead - signals.scored)))
        too_large = (self.errors.with_law > excused) & (np.max(abs(signals.error)) > 2 * self.limits.error)
        swinging = self.oscillation.update(signals, (self.influence < NEGLIGIBLE) | self.fallen)

        def fall_back() -> None:
            self.status = np.where(swinging, Status.OSCILLATION, Status.LARGE_ERROR)
            self.fallbacks += 1  # too rare to wrap
            self.trust = -self.wait
            self.wait *= 2

        def carry_on() -> None:
            self.trust = np.minimum(self.trust + 1 / self.tau, 1.0)
            earned = np.where(self.status == Status.DRIVING, 0.25 / self.tau, 0.0)
            self.wait = np.maximum(self.wait - earned, FIRST_WAIT)

        when(~self.fallen & (self.driven > 0) & (too_large | swinging), fall_back, carry_on)
        return too_large

    def learn(self) -> None:
        self.good.update(self.fallen, self.law.doubt)
        self.law.train()

    def report(self) -> dict[str, Any]:
        report = {"status": Status(self.status).words, "fallbacks": self.fallbacks}
        if self.limits.shadow:
            return report | {"would_change_command_by": self.proposal / 2} | self.law.report()
        return report | {"ticks_driven": self.driven} | self.law.report()
