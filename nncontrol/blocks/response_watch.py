"""Tells a reading that no longer follows the plant from a plant that the actuator cannot move further."""

from typing import NamedTuple

import numpy as np

from nncontrol.blocks.fail_safe import LONGEST_TIMEOUT
from nncontrol.blocks.parameters import figures, pace
from nncontrol.blocks.signals import SATURATED
from nncontrol.compiler import Array, Module, flag, parameter, state, when

RAIL = 1 - 2.0**-8  # a reading beyond this is at its converter's rail
CLEAR_MOVE = 0.25  # of the command: an eighth of its range, which a working sensor must answer
# A plant that comes to rest by itself is within two counts of its own lagged reading for 2.6 time constants before
# its last count. Half of one leaves room for a plant that is five times as quick as its model.
LIVELY_COUNTS, LAG_SHARE, REST_SHARE = 2.5, 1 / 8, 1 / 2
JUMP = 1.0  # of the command: half of its range
NOISE_BAND = 8.0  # standard deviations, which two noisy values never differ by
FLICKER_PATIENCE = 4.0  # times as long: a slow answer is harder to see in noise


class Responsiveness(NamedTuple):
    """How each output answers the actuator. Times are in ticks, and sizes scaled to ±1."""

    input: np.ndarray  # the one that moves it most
    patience: np.ndarray  # within which it answers a command at a limit
    time_constant: np.ndarray  # with which it comes to rest
    rises: np.ndarray  # whether it rises with its input
    integrates: np.ndarray  # whether it never comes to rest
    resolution: np.ndarray  # the sensor's
    noise: np.ndarray


class ResponseWatch(Module):
    """An actuator that is too weak moves the reading, which then slows to a stop. A stuck reading never answered the
    command's move to the limit, or stopped dead; and one at a rail says nothing of where the plant is."""

    def __init__(self, plant: Responsiveness, safe: np.ndarray) -> None:
        zero = np.zeros(len(plant.input))
        self.inputs = plant.input.tolist()
        self.safe = parameter(safe[plant.input])  # the safe command
        self.patience = parameter(plant.patience, f"{figures(plant.patience)} ticks")  # the wait for an answer
        self.rises, self.integrates = plant.rises, plant.integrates
        self.gain = gain = np.array([pace(LAG_SHARE * ticks) for ticks in plant.time_constant])
        rest, gap = np.minimum(REST_SHARE * plant.time_constant, LONGEST_TIMEOUT), LIVELY_COUNTS * plant.resolution
        self.rest = parameter(rest, f"{figures(rest)} ticks")  # the least time to come to rest
        self.lively_gap = parameter(gap, f"{LIVELY_COUNTS} counts")  # how far a lively reading leads its lag
        band = np.minimum(gap + NOISE_BAND * plant.noise * np.sqrt(gain / (2 - gain)), 2)
        self.band = parameter(band, f"{figures(band / plant.resolution)} counts")  # the lagged reading's noise
        self.last = state(zero, bound=1)  # the reading a tick ago
        self.lagged = state(zero, bound=1)  # the reading, after a lag
        self.lagged_command = state(zero, bound=1)  # the command, after a lag
        self.lively = state(zero, bound=LONGEST_TIMEOUT + 2)  # ticks for which a stop would still be abrupt
        self.abrupt = flag(zero > 0)  # whether the reading was lively at its last change
        self.command_at_change = state(zero, bound=1)  # the command when the reading last changed
        self.level = state(zero, bound=1)  # the lagged reading at its last move beyond the noise
        self.command_at_move = state(zero, bound=1)  # the command at that move
        self.frozen = state(zero, bound=LONGEST_TIMEOUT + 2)  # ticks at a limit with no change
        self.flickering = state(zero, bound=LONGEST_TIMEOUT + 2)  # ticks at a limit with no move, scaled down

    def settle(self, loops: Array, reading: Array, commands: Array) -> None:
        """Take some loops as having just moved."""
        self.last = np.where(loops, reading, self.last)
        self.lagged = np.where(loops, reading, self.lagged)
        self.command_at_change = np.where(loops, self._own(commands), self.command_at_change)
        self._note_move(loops, self._own(commands))

    def update(self, reading: Array, setpoint: Array, commands: Array, trusted: Array) -> Array:
        """Whether each reading has been stuck or at a rail for too long, with its command at a limit."""
        command, changed = self._own(commands), reading != self.last
        self.last = reading
        self.lagged += self.gain * (reading - self.lagged)
        self.lagged_command += self.gain * (command - self.lagged_command)
        self.command_at_change = np.where(changed, command, self.command_at_change)
        moved = abs(self.lagged - self.level) > self.band
        when(np.any(moved), lambda: self._note_move(moved, command))

        def judge() -> None:
            self._judge_stop(changed, reading - self.lagged, command)
            at_limit = (abs(command) >= SATURATED) & trusted
            # At the safe command a plant may well sit still, as a heater does that is off.
            pushing = at_limit & (abs(command - self.safe) > 1 - RAIL)
            stuck = pushing & ~changed & (self.abrupt | (abs(command - self.command_at_change) > CLEAR_MOVE))
            railed = at_limit & (abs(reading) > RAIL) & (abs(setpoint - reading) > 1 - RAIL)
            unanswered = pushing & (abs(command - self.command_at_move) > CLEAR_MOVE)
            self.frozen = np.where(stuck | railed, self.frozen + 1, 0.0)
            self.flickering = np.where(unanswered, self.flickering + 1 / FLICKER_PATIENCE, 0.0)

        def forget() -> None:
            self.frozen = self.flickering = self.lively = np.zeros(len(self.inputs))

        when(np.any(abs(command) >= 1 - CLEAR_MOVE), judge, forget)
        return np.maximum(self.frozen, self.flickering) > self.patience

    def _judge_stop(self, changed: Array, gap: Array, command: Array) -> None:
        """A weak actuator can just halt a move the other way, but not at once, and not on a plant that integrates."""
        pushed = np.where(self.integrates, abs(gap), np.where((command > 0) == self.rises, gap, -gap))
        self.lively = np.where(pushed > self.lively_gap, self.rest, self.lively - 1)
        self.abrupt = np.where(changed, (self.lively > 0) | (abs(command - self.lagged_command) > JUMP), self.abrupt)

    def _note_move(self, loops: Array, command: Array) -> None:
        self.level = np.where(loops, self.lagged, self.level)
        self.command_at_move = np.where(loops, command, self.command_at_move)

    def _own(self, commands: Array) -> Array:
        return commands if self.inputs == list(range(len(commands))) else np.stack([commands[i] for i in self.inputs])
