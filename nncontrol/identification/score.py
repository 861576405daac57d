"""How a model's free run compares with the measured outputs, and with a linear ARX model's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nncontrol.logs import Record


@dataclass(frozen=True, eq=False)
class Score:
    """Free runs on data that took no part in their fit. Each error is a list with a figure for each output."""

    record: Record
    simulated: np.ndarray
    arx: np.ndarray
    scored: np.ndarray  # for each sample; the others start the models
    restarts: np.ndarray  # samples where a run begins afresh

    @cached_property
    def rmse(self) -> list[float]:
        return self._rmse(self.simulated)

    @cached_property
    def arx_rmse(self) -> list[float]:
        return self._rmse(self.arx)

    @cached_property
    def constant_rmse(self) -> list[float]:
        """Of the best constant, which is the mean of these very samples."""
        return self.record.y[self.scored].std(axis=0).tolist()

    def summary(self) -> dict[str, list[float] | int]:
        figures = {"rmse": self.rmse, "arx_rmse": self.arx_rmse, "constant_rmse": self.constant_rmse}
        return {**figures, "samples": int(self.scored.sum())}

    def columns(self) -> dict[str, np.ndarray]:
        """The time, and each output as measured and as simulated, at each complete row of the log."""
        grid = np.arange(len(self.record))
        places = grid if self.record.logged is None else self.record.logged
        values = [np.interp(places, grid, y) for y in (*self.record.y.T, *self.simulated.T)]
        names = [f"{kind}_{name}" for kind in ("measured", "simulated") for name in self.record.outputs]
        return {"time": places * self.record.period} | dict(zip(names, values, strict=True))

    def _rmse(self, simulated: np.ndarray) -> list[float]:
        return np.sqrt(np.mean((simulated - self.record.y)[self.scored] ** 2, axis=0)).tolist()
