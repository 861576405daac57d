"""Old examples to learn from again, so that a network does not forget one move while it learns the next."""

from typing import Annotated

from pydantic import Field

from nncontrol.blocks.block import Block
from nncontrol.blocks.features import BOUND
from nncontrol.blocks.loop import Loop
from nncontrol.blocks.parameters import lag
from nncontrol.compiler import Array, Random, Ring, counter, flag, state, when

USUAL_LENGTH, BITS = 128, 16
SHARE_OF_RAM = 1 / 3  # which leaves an Arduino Uno room for the rest of a controller with two measured disturbances
KEPT_A_TIME_SCALE = 3  # closer examples would be much the same
RECENT, USUAL = 3.0, 60.0  # time scales: part of one move, and several moves
CHANGE = 2.5  # times the usual residual, which an ordinary large move does not reach
FIRST_RESIDUAL = 0.1  # about an untrained network's, so that the first move is not taken for a change

Length = Annotated[int, Field(ge=0, le=4096)]


class ReplayBuffer(Block):
    """It drops all its examples when the plant seems to have changed."""

    def __init__(self, length: int, width: int, loop: Loop) -> None:
        self.examples = Ring(length, (width,), BOUND, bits=BITS)
        self.random = Random(int(loop.rng.integers(Random.MODULUS)))
        self.recent_lag = lag(RECENT * loop.time_scale)
        self.usual_lag = lag(USUAL * loop.time_scale)
        self.since_kept = counter(max(1, round(loop.time_scale / KEPT_A_TIME_SCALE)))  # updates since one was kept
        self.recent = state(0.0, BOUND)  # the mean residual of late
        self.usual = state(FIRST_RESIDUAL, BOUND)  # the mean residual over several moves
        self.changed = flag()  # whether the plant seems to have changed

    def exchange(self, example: Array, residual: Array) -> Array:
        """Offer a new example, with the size of the network's error on it, and take one at random."""
        self.recent += self.recent_lag * (residual - self.recent)
        self.usual += self.usual_lag * (residual - self.usual)
        changed = self.recent > CHANGE * self.usual
        when(changed & ~self.changed, self._forget)
        self.changed = changed
        when(self.since_kept == 0, lambda: self.examples.push(example))
        self.since_kept += 1
        return self.examples.pick(self.random)

    def _forget(self) -> None:
        self.examples.head = self.examples.count = self.since_kept = 0


def replay_buffer(length: int | None, width: int, loop: Loop) -> ReplayBuffer | None:
    """For examples of `width` numbers. Unless it is given, the length suits the chip's RAM."""
    if length is None:
        room = USUAL_LENGTH if loop.ram is None else int(SHARE_OF_RAM * loop.ram / (width * BITS / 8))
        length = min(USUAL_LENGTH, room)
    return ReplayBuffer(length, width, loop) if length else None
