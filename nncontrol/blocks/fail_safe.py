"""The safe command, for a loop whose reading cannot be trusted, and the way back from it."""

from typing import NamedTuple

import numpy as np

from nncontrol.blocks.parameters import figures
from nncontrol.blocks.status import Status
from nncontrol.compiler import Array, Module, flag, parameter, state, when

LONGEST_TIMEOUT = 2**24 - 2  # ticks: as far as a float32 counts
UNLIMITED = 4.0  # a slew that no move can reach
GENTLE = 1 / 32  # the first move after a long outage, as a share of half the actuator's range
EASING = 1 + 1 / 16  # of each later move, so that a loop which cannot catch up is not held back for good


class Safety(NamedTuple):
    """Scaled to ±1, with an element for each input or output."""

    command: np.ndarray
    physical_command: np.ndarray  # the same in the plant's units
    timeout: int  # ticks of bad readings for which the command is held first
    lowest_setpoint: np.ndarray
    highest_setpoint: np.ndarray
    initial_output: np.ndarray  # where the scenario begins
    initial_command: np.ndarray  # which suits only that output


class FailSafe(Module):
    """Holds the command of a loop that cannot run, then gives the safe one, and ramps from either when it runs again.

    There is a loop for each input, or one for all of them. Power-up is an outage that has already timed out.
    """

    def __init__(self, safety: Safety, loops: int) -> None:
        self.safe = parameter(safety.command, figures(safety.physical_command))  # the safe command
        self.timeout = parameter(safety.timeout, f"{safety.timeout} ticks")  # how long bad readings hold the command
        self.command = state(safety.command, bound=1)  # the command that is applied
        self.outage = state(np.full(loops, safety.timeout + 1), bound=LONGEST_TIMEOUT + 2)  # ticks without a reading
        self.latched = flag(np.zeros(loops, bool))  # whether the reading has stopped answering
        self.slew = state(np.full(loops, UNLIMITED), bound=2 * UNLIMITED)  # the largest move in a tick
        self.ramping = flag(np.zeros(loops, bool))  # whether it is on its way back from a long outage
        self.calm = flag()  # every loop has been running at its full slew

    @property
    def timed_out(self) -> Array:
        return self.outage > self.timeout

    def update(self, wanted: Array, running: Array) -> None:
        """Apply the wanted command, unless a loop is stopped or on its way back."""

        def pass_on() -> None:
            self.command = wanted

        when(self.calm & np.all(running), pass_on, lambda: self._intervene(wanted, running))

    def status(self, own: Array) -> Array:
        return np.where(self.latched, Status.NO_RESPONSE, np.where(self.timed_out, Status.BAD_SENSOR, own))

    def _intervene(self, wanted: Array, running: Array) -> None:
        """Hold the command, give the safe one, or ramp toward the wanted one."""
        self.outage = np.where(running, 0.0, self.outage + 1)
        move = wanted - self.command
        limited = abs(move) > self.slew
        ramped = np.where(limited, self.command + np.where(move > 0, self.slew, -self.slew), wanted)
        self.command = np.where(running, ramped, np.where(self.timed_out | self.latched, self.safe, self.command))

        # Each bad tick halves the slew, so that one lost sample costs nothing and a long outage ends gently.
        behind = limited if len(self.slew) > 1 else np.any(limited)
        self.ramping = (self.ramping | (self.slew <= GENTLE)) & (self.slew < UNLIMITED)
        behind = behind | self.ramping  # a law's first commands after a long outage are no guide to its next
        eased = np.where(behind, np.minimum(EASING * self.slew, UNLIMITED), UNLIMITED)
        self.slew = np.where(running, eased, np.maximum(self.slew / 2, GENTLE))
        self.calm = np.all(running & ~behind)
