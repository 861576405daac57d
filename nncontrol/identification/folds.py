"""A record cut into quarters, each of which can be left out of training and then simulated."""

import numpy as np

from nncontrol.identification.ensemble import Member
from nncontrol.identification.features import Lags, Scaling
from nncontrol.identification.simulation_error import FreeRuns, rms_error, simulate
from nncontrol.identification.statistics import spread
from nncontrol.logs import Record

FOLDS = 4
ORDERS = (1, 2, 3, 5, 8, 12)


class Folds:
    def __init__(self, record: Record, sensor_limits: np.ndarray) -> None:
        self.record = record
        self.sensor_limits = sensor_limits
        self.scaling = Scaling.of(record)
        room = min(len(record) / 25, np.median(record.age) / 2)
        self.orders = [order for order in ORDERS if order <= max(2, room)]
        self.scored = np.flatnonzero(record.age >= self.orders[-1])
        first, *middle, last = np.array_split(self.scored, FOLDS)
        self.held_out = [last, first, *middle]  # the ends differ most from the rest, so they judge first

    def runs(self, lags: Lags, samples: np.ndarray) -> FreeRuns:
        return FreeRuns.of(self.record, samples, lags, self.scaling, self.sensor_limits)

    def training_runs(self, lags: Lags, most: int, without: int | None = None) -> FreeRuns:
        """Up to `most` samples, leaving out one fold. Each piece first waits for its lags to fill, if that is soon."""
        age = self.record.age
        usable = age >= max(lags.outputs, min(lags.input_history - 1, age.max() // 20))
        if without is not None:
            usable[self.held_out[without]] = False
        samples = np.flatnonzero(usable)
        return self.runs(lags, samples[spread(len(samples), most)])

    def simulate(self, member: Member, samples: np.ndarray) -> np.ndarray:
        return simulate(member.network, self.runs(member.lags, samples))

    def error(self, member: Member, samples: np.ndarray) -> float:
        return rms_error(member.network, self.runs(member.lags, samples))
