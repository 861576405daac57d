"""Tells a reading that no longer follows the plant from a plant that the actuator cannot move further."""

from typing import NamedTuple

import numpy as np

from nncontrol.compiler import Array, Module, flag, state, when
from nncontrol.controllers.base import SATURATED, pace
from nncontrol.controllers.fail_safe import LONGEST_TIMEOUT

RAIL = 1 - 2.0**-8  # a reading beyond this is at its converter's rail
CLEAR_MOVE = 0.25  # of the command: an eighth of its range, which a working sensor must answer
# A plant that comes to rest by itself is within two counts of its own lagged reading for 2.6 time constants before
# its last count. Half of one leaves room for a plant that is five times as quick as its model.
LIVELY_COUNTS, LAG_SHARE, REST_SHARE = 2.5, 1 / 8, 1 / 2


class Responsiveness(NamedTuple):
    """How each output answers the actuator. Times are in ticks, and sizes scaled to ±1."""

    input: np.ndarray  # the one that moves it most
    patience: np.ndarray  # within which it answers a command at a limit
    answer: np.ndarray  # a move that is more than noise
    time_constant: np.ndarray  # with which it comes to rest
    resolution: np.ndarray  # the sensor's


class ResponseWatch(Module):
    """An actuator that is too weak moves the reading, which then slows to a stop. A stuck reading never answered the
    command's move to the limit, or stopped dead; and one at a rail says nothing of where the plant is."""

    def __init__(self, plant: Responsiveness, safe: np.ndarray) -> None:
        zero = np.zeros(len(plant.input))
        self.inputs, self.safe = plant.input.tolist(), safe[plant.input]
        self.patience, self.answer, self.lively_gap = plant.patience, plant.answer, LIVELY_COUNTS * plant.resolution
        self.gain = np.array([pace(LAG_SHARE * ticks) for ticks in plant.time_constant])
        self.rest = np.minimum(REST_SHARE * plant.time_constant, LONGEST_TIMEOUT)
        self.answered_reading = state(zero, bound=1)  # at the reading's last clear move
        self.answered_command = state(self.safe, bound=1)
        self.last = state(zero, bound=1)
        self.lagged = state(zero, bound=1)
        self.lively = state(zero, bound=LONGEST_TIMEOUT + 2)  # ticks for which a stop would still be abrupt
        self.abrupt = flag(zero > 0)  # whether the reading's last change came within them
        self.silence = state(zero, bound=LONGEST_TIMEOUT + 2)  # ticks

    def start(self, loops: Array, reading: Array, commands: Array) -> None:
        self._note_answer(loops, reading, self._own(commands))
        self.lagged = np.where(loops, reading, self.lagged)

    def update(self, reading: Array, setpoint: Array, commands: Array, running: Array) -> Array:
        """Whether each reading has been stuck or at a rail for too long, with its command at a limit."""
        command, changed = self._own(commands), reading != self.last
        answered = abs(reading - self.answered_reading) > self.answer
        when(np.any(answered), lambda: self._note_answer(answered, reading, command))
        self.last = reading
        self.lagged += self.gain * (reading - self.lagged)
        self.lively = np.where(abs(reading - self.lagged) > self.lively_gap, self.rest, self.lively - 1)
        self.abrupt = np.where(changed, self.lively > 0, self.abrupt)
        at_limit = abs(command) >= SATURATED

        def count() -> None:
            # At the safe command a plant may well sit still, as a heater does that is off.
            unanswered = abs(command - self.answered_command) > CLEAR_MOVE
            stuck = ~changed & (self.abrupt | unanswered) & (abs(command - self.safe) > CLEAR_MOVE)
            railed = (abs(reading) > RAIL) & (abs(setpoint - reading) > 1 - RAIL)
            self.silence = np.where(at_limit & (stuck | railed), self.silence + running, 0.0)

        def forget() -> None:
            self.silence = np.zeros(len(self.inputs))

        when(np.any(at_limit), count, forget)
        return self.silence > self.patience

    def _note_answer(self, loops: Array, reading: Array, command: Array) -> None:
        self.answered_reading = np.where(loops, reading, self.answered_reading)
        self.answered_command = np.where(loops, command, self.answered_command)

    def _own(self, commands: Array) -> Array:
        return commands if self.inputs == list(range(len(commands))) else np.stack([commands[i] for i in self.inputs])
