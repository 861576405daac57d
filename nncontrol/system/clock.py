"""Integer time, and the run's separate streams of random numbers."""

import zlib

import numpy as np
import simpy


class Clock:
    """Counts nanoseconds, each stretched just enough to make the period a whole number of them."""

    def __init__(self, period: float) -> None:
        self.seconds_per_tick = period
        self.period = max(1, round(period * 1e9))

    def units(self, seconds: float) -> int:
        ticks = seconds / self.seconds_per_tick
        whole = round(ticks)
        # An instant that is a tick but for floating-point error must be that tick, however long the run.
        return whole * self.period if abs(ticks - whole) <= 1e-15 * whole else round(ticks * self.period)

    def seconds(self, units: float) -> float:
        return units / (self.period / self.seconds_per_tick)


class Urgent(simpy.Event):
    """A timeout that comes before the ordinary events of its instant."""

    def __init__(self, env: simpy.Environment, delay: int) -> None:
        super().__init__(env)
        self._ok, self._value = True, None
        env.schedule(self, simpy.events.URGENT, delay)


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Each source of randomness has its own, so that two controllers given one seed meet the same noise."""
    return np.random.default_rng([zlib.crc32(purpose.encode()), seed])
