"""How the error moves around a scenario's first event, and how long it takes to come back down."""

import math

import numpy as np

from nncontrol.simulation.loop import Simulation
from nncontrol.simulation.metrics import Chunk

BINS = 4000
ALLOWANCE = 2.0  # of the usual error
LAST_CHANCE = 0.8  # of the time after the event; a later recovery has too little run left to prove itself


class ErrorProfile:
    """The absolute error, as a fraction of the output's range, in the usual run of things and after the event."""

    def __init__(self, simulation: Simulation) -> None:
        settings, output = simulation.system.settings, simulation.system.plant.output
        ticks = [simulation.tick_at(event.at) for event in settings.events]
        self.event = min((tick for tick in ticks if 0 < tick < settings.ticks), default=0)
        self.weights = 1 / (output.high - output.low) / len(output.low)
        self.ticks_in_a_bin = -(-(settings.ticks - self.event) // BINS)
        self.bin_seconds = self.ticks_in_a_bin * settings.period
        edges = np.append(np.arange(self.event, settings.ticks, self.ticks_in_a_bin), settings.ticks)
        self.counts, self.sums = np.diff(edges), np.zeros(len(edges) - 1)
        self.before, self.unseen = 0.0, settings.ticks
        simulation.observe(self)

    def add(self, chunk: Chunk) -> None:
        error = np.abs(chunk.reference - chunk.output) @ self.weights
        ticks = np.arange(chunk.first, chunk.first + len(error))
        self.before += error[(ticks >= self.event // 2) & (ticks < self.event)].sum()
        after = ticks >= self.event
        self.sums += np.bincount((ticks[after] - self.event) // self.ticks_in_a_bin, error[after], len(self.sums))
        self.unseen -= len(error)

    @property
    def usual_error(self) -> float:
        """The mean over the second half of the time before the event."""
        return self.before / max(self.event - self.event // 2, 1)

    def recovery_time(self, usual_error: float | None = None) -> float | None:
        """Seconds from the event until the error stays, on average over any horizon, within twice the usual.

        That is where the running sum of the excess error peaks, so it needs no window. It is infinite for never, and
        None without an event.
        """
        if not self.event:
            return None
        allowed = ALLOWANCE * (self.usual_error if usual_error is None else usual_error)
        peak = int(np.argmax(np.cumsum(np.append(0, self.sums - allowed * self.counts))))
        return math.inf if self.unseen or peak > LAST_CHANCE * len(self.sums) else peak * self.bin_seconds
