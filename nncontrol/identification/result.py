"""What identification found, and how far to trust it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nncontrol.identification.model import Model
from nncontrol.logs import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FORMAT_VERSION = 1

USEFUL = 0.7  # of a constant's error: the model must explain half of the variance
USEFUL_HELD_OUT = 0.6  # stricter, since these runs are short and also chose the model
ADVICE = (
    "Record a longer log, with steps of many sizes and lengths (`nncontrol excite` writes them), and name every input "
    "that moves the output. If the plant is unstable or drifts, log it under a controller that holds it, and take "
    "the set point as the input or the output's rate as the output."
)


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

    def summary(self) -> dict[str, Any]:
        figures = {"rmse": self.rmse, "arx_rmse": self.arx_rmse, "constant_rmse": self.constant_rmse}
        return figures | {"samples": int(self.scored.sum())}

    def columns(self) -> dict[str, np.ndarray]:
        """The time, and each output as measured and as simulated, at each complete row of the log."""
        grid = np.arange(len(self.record))
        places = grid if self.record.logged is None else self.record.logged
        values = [np.interp(places, grid, y) for y in (*self.record.y.T, *self.simulated.T)]
        names = [f"{kind}_{name}" for kind in ("measured", "simulated") for name in self.record.outputs]
        return {"time": places * self.record.period} | dict(zip(names, values, strict=True))

    def to_csv(self) -> str:
        from nncontrol.reports.csv_text import signals_csv

        return b"".join(signals_csv(self.columns())).decode()

    def _rmse(self, simulated: np.ndarray) -> list[float]:
        return np.sqrt(np.mean((simulated - self.record.y)[self.scored] ** 2, axis=0)).tolist()


@dataclass(frozen=True, eq=False, repr=False)
class Identification:
    model: Model
    rows: int
    validation: Score  # each quarter of the training logs, simulated by a model fitted to the other three
    test: Score | None
    notes: list[str]
    warnings: list[str]

    @property
    def failures(self) -> list[str]:
        """The outputs that the model does not explain."""
        score, useful = (self.test, USEFUL) if self.test else (self.validation, USEFUL_HELD_OUT)
        figures = zip(self.model.outputs, score.rmse, score.constant_rmse, strict=True)
        return [name for name, error, constant in figures if not error <= useful * constant]

    @property
    def usable(self) -> bool:
        return not self.failures

    @property
    def verdict(self) -> str:
        if self.usable:
            return "The model holds up in free run on data that it was not fitted to."
        names = ", ".join(f"'{name}'" for name in self.failures)
        return f"The model is no good: in free run it is not clearly better than a constant for {names}. {ADVICE}"

    def summary(self) -> dict[str, Any]:
        model = self.model
        return {
            "version": FORMAT_VERSION,
            "rows": self.rows,
            "period": model.period,
            "inputs": model.inputs,
            "outputs": model.outputs,
            "model": {
                "output_lags": model.lags.outputs,
                "input_lags": [[window[0], window[-1]] for window in model.lags.inputs],
                "hidden": model.network.sizes[1:-1],
            },
            "validation": self.validation.summary(),
            "test": (self.test or self.validation).summary() | {"source": "test log" if self.test else "held out"},
            "usable": self.usable,
            "verdict": self.verdict,
            "notes": self.notes,
            "warnings": self.warnings,
        }

    def to_pandas(self) -> "DataFrame":
        """The free run on the test log or, with none, on the stretches held out of training."""
        import pandas

        return pandas.DataFrame((self.test or self.validation).columns())

    def plot(self) -> "Figure":
        from nncontrol.reports.identification import plot

        return plot(self)

    def save(self, path: str | Path) -> list[Path]:
        """Write MODEL.json, MODEL.png and, with a test log, MODEL.test.csv. Returns their paths."""
        from nncontrol.reports.identification import save

        return save(self, Path(path))

    def __repr__(self) -> str:
        from nncontrol.reports.identification import text

        return text(self)

    def _repr_html_(self) -> str:
        from nncontrol.reports import html, identification

        return html.fragment("An identified model", identification.parts(self, self.plot()))
