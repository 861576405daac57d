"""Keeps a learning law from doing harm: a PID runs beside it, bounds its command and takes over when it misbehaves."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from nncontrol import catalog
from nncontrol.compiler import Array, counter, flag, state, when
from nncontrol.controllers.base import Controller, Loop, Signals
from nncontrol.controllers.monitors import Excitation, Growth, Merit, Oscillation
from nncontrol.controllers.pid import Pid
from nncontrol.controllers.rollback import Rollback
from nncontrol.errors import InputError

SATURATED = 0.99999
NEGLIGIBLE = 0.005  # a share of the command too small to blame for anything
MOST = 2**30 - 1  # where tallies stop
# In time scales:
FIRST_WAIT, LONGEST_WAIT = 32.0, 2048.0  # after a fall-back; each one doubles it, and good conduct shortens it
HAND_OVER = 8.0  # in which the PID's integrator adopts the law's share of the command

Fraction = Annotated[float, Field(ge=0, le=1)]


class Status(IntEnum):
    DRIVING = 0  # the law drives
    STANDBY = 1  # the PID drives, because the law has nothing to add or has not learned enough
    SHADOW = 2
    LARGE_ERROR = 3  # fallen back to the PID
    OSCILLATION = 4  # likewise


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
        self.multivariable = law.multivariable  # type: ignore[misc]

    def setup(self, loop: Loop) -> None:
        law, limits, self.tau = self.law, self.limits, loop.time_scale
        loop = replace(loop, gains=functools.cache(loop.gains))
        self.pid = Pid()
        self.pid.setup(loop)
        law.setup(loop)
        self.excitation = Excitation(loop, loop.disturbances * law.reads_disturbances, law.follows_jumps)
        self.growth = Growth(loop, 2 * limits.error)
        self.oscillation = Oscillation(loop, 2 * limits.oscillation)
        self.merit = Merit(loop) if law.on_probation else None
        self.trust = state(1.0, bound=LONGEST_WAIT)  # the share of its authority that the law has; below 0, the wait
        self.wait = state(FIRST_WAIT, bound=LONGEST_WAIT)
        self.share = state(np.zeros_like(loop.initial_command), bound=2)  # the command less the PID's
        self.influence = state(0.0, bound=2)  # what lately kept the PID from running as it would alone
        self.status = counter(len(Status))
        self.fallbacks = counter(MOST + 1)
        self.driven = counter(MOST + 1)
        if limits.slew:
            if np.size(limits.slew) not in (1, np.size(loop.initial_command)):
                raise InputError(f"supervisor.slew: give one number for every input, not {limits.slew}")
            self.slew = np.squeeze(limits.slew) * loop.period / loop.input.half_span
            self.last_command = state(loop.initial_command, bound=1)
        if limits.shadow:
            self.proposal = state(0.0, bound=2)

        self.fallen = flag(role="sample")
        self.good = Rollback(law, self.tau)

    def start(self, signals: Signals) -> None:
        for part in (self.law, self.pid, self.excitation):
            part.start(signals)

    def step(self, signals: Signals) -> Array:
        excited = self.excitation.update(signals)
        troubled = self.watch(signals)
        self.fallen = self.trust < 0
        has_work = excited if self.law.tracking_only else self.excitation.smooth
        drives = has_work & self.law.ready() & ~self.fallen & (not self.limits.shadow)
        drives = self.merit.update(signals, excited, drives) if self.merit else drives

        # The PID adopts the law's share slowly while the law drives, and at once, without a bump, when it stops.
        self.pid.integral += np.where(drives, self.share / (HAND_OVER * self.tau), self.share)
        backup, proposal = self.pid.step(signals), self.law.act(signals)
        reach = np.where(drives, 2 * self.limits.authority * np.clip(self.trust, 0, 1), 0.0)
        proposal = np.where(proposal == proposal, proposal, backup)  # NaN
        command = np.clip(np.clip(proposal, backup - reach, backup + reach), -1, 1)
        if self.limits.slew:
            command = self.last_command = np.clip(command, self.last_command - self.slew, self.last_command + self.slew)
        self.share = command - backup
        self.law.follow(command, command - proposal)

        # After the law has had a share, or after a long spell at a limit, the error is not the PID's usual one.
        saturated = np.any(abs(command) >= SATURATED)
        fading = self.influence * (1 - 0.3 / self.tau) + np.where(saturated, 0.02 / self.tau, 0.0)
        self.influence = np.maximum(fading, np.max(abs(self.share)))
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
        under_pid = self.influence < NEGLIGIBLE
        too_large = self.growth.update(signals.error, under_pid)
        swinging = self.oscillation.update(signals, under_pid | self.fallen)

        def fall_back() -> None:
            self.status = np.where(swinging, Status.OSCILLATION, Status.LARGE_ERROR)
            self.fallbacks = np.minimum(self.fallbacks + 1, MOST)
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
        report = {"status": Status(self.status).name.lower().replace("_", " "), "fallbacks": self.fallbacks}
        if self.limits.shadow:
            return report | {"would_change_command_by": self.proposal / 2} | self.law.report()
        return report | {"ticks_driven": self.driven} | self.law.report()
