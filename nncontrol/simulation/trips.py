"""When each loop fell back or went to its safe command."""

from typing import NamedTuple

import numpy as np

from nncontrol.blocks.status import Status
from nncontrol.simulation.metrics import Chunk

MOST_TRIPS = 1000


class Trip(NamedTuple):
    """A spell with a status of 3 or more. Loops count from 1, and `end` is None if it lasted to the end of the run."""

    loop: int
    status: int
    cause: str
    start: float
    end: float | None


class TripLog:
    """Keeps the first MOST_TRIPS that end, and those that do not."""

    def __init__(self, loops: int, period: float) -> None:
        self.period = period
        self.ended: list[Trip] = []
        self.open: list[Trip | None] = [None] * loops

    @property
    def trips(self) -> list[Trip]:
        return sorted([*self.ended, *filter(None, self.open)], key=lambda trip: trip.start)

    def add(self, chunk: Chunk) -> None:
        if not any(self.open) and chunk.status.max(initial=0) < Status.LARGE_ERROR:
            return
        for loop, column in enumerate(chunk.status.T):
            tripped = np.where((column >= Status.LARGE_ERROR) & (column <= max(Status)), column, 0).astype(int)
            trip = self.open[loop]
            for row in np.flatnonzero(np.diff(tripped, prepend=trip.status if trip else 0)).tolist():
                time, status = (chunk.first + row) * self.period, Status(tripped[row])
                if trip and len(self.ended) < MOST_TRIPS:
                    self.ended.append(trip._replace(end=time))
                trip = Trip(loop + 1, int(status), status.words, time, None) if status else None
            self.open[loop] = trip
