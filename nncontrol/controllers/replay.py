"""Old examples to learn from again, so that a network does not forget one move while it learns the next."""

from nncontrol.compiler import Array, Module, Random, Ring, counter, flag, state, when
from nncontrol.controllers.base import Loop

USUAL_LENGTH, BITS = 128, 16
SHARE_OF_RAM = 1 / 3  # which leaves an Arduino Uno room for the rest of a controller with two measured disturbances


def usual_length(width: int, ram: int | None) -> int:
    """How many examples of so many numbers to keep, on a chip with so many bytes."""
    return USUAL_LENGTH if ram is None else min(USUAL_LENGTH, int(SHARE_OF_RAM * ram / (width * BITS / 8)))


class Replay(Module):
    """Keeps three examples in each time scale, and drops them all when the plant seems to have changed."""

    def __init__(self, length: int, width: int, loop: Loop) -> None:
        self.tau = loop.time_scale
        self.examples = Ring(length, (width,), bound=4, bits=BITS)
        self.random = Random(int(loop.rng.integers(Random.MODULUS)))
        self.since_kept = counter(max(1, round(self.tau / 3)))
        self.recent_surprise = state(0.0, bound=4)
        self.usual_surprise = state(0.1, bound=4)
        self.changed = flag()

    def exchange(self, example: Array, surprise: Array) -> Array:
        """Offer a new example, with the size of the network's error on it, and take one at random."""
        self.recent_surprise += (surprise - self.recent_surprise) / (3 * self.tau)
        self.usual_surprise += (surprise - self.usual_surprise) / (60 * self.tau)
        changed = self.recent_surprise > 2.5 * self.usual_surprise
        when(changed & ~self.changed, self.forget)
        self.changed = changed
        when(self.since_kept == 0, lambda: self.examples.push(example))
        self.since_kept += 1
        return self.examples.pick(self.random)

    def forget(self) -> None:
        self.examples.head = self.examples.count = self.since_kept = 0
