"""What identification found, and how far to trust it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nncontrol.errors import InputError
from nncontrol.files import Content, write_files
from nncontrol.identification.model import Model
from nncontrol.identification.model_file import to_text
from nncontrol.identification.score import Score
from nncontrol.reports import html
from nncontrol.reports.csv_text import signals_csv
from nncontrol.reports.figures import png
from nncontrol.reports.tables import table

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
        from nncontrol.identification.plot import plot_free_run  # matplotlib is slow to import

        where = "the test log" if self.test else "stretches held out of training"
        return plot_free_run(self.test or self.validation, f"Free run on {where}{'' if self.usable else ': no good'}")

    def save(self, path: str | Path) -> list[Path]:
        """Write MODEL.json, MODEL.png and, with a test log, MODEL.test.csv. Returns their paths."""
        folder, names = Path(path).parent, file_names(Path(path), bool(self.test))
        contents: list[Content] = [to_text(self.model), png(self.plot())]
        contents += [signals_csv(self.test.columns())] if self.test else []
        write_files(folder, dict(zip(names, contents, strict=True)))
        return [folder / name for name in names]

    def __repr__(self) -> str:
        return "\n".join([*self._opening(), "", table(*self._errors()), "", *self._closing()])

    def _repr_html_(self) -> str:
        return html.fragment("An identified model", [*self._opening(), self._errors(), *self._closing(), self.plot()])

    def _opening(self) -> list[str]:
        model = self.model
        windows = [f"{name} at lags {w[0]} to {w[-1]}" for name, w in zip(model.inputs, model.lags.inputs, strict=True)]
        size = f"{model.network.sizes[1]} tanh units" if model.network.hidden else "linear"
        return [
            *(f"note: {note}" for note in self.notes),
            f"{self.rows:,} rows, period {model.period:g} s",
            f"Model: {size}; outputs at lags 1 to {model.lags.outputs}; {'; '.join(windows)}",
        ]

    def _errors(self) -> html.Table:
        rows = [
            [f"{name}, {data}", score.rmse[i], score.arx_rmse[i], score.constant_rmse[i]]
            for data, score in (("held out", self.validation), ("test log", self.test))
            if score
            for i, name in enumerate(self.model.outputs)
        ]
        return html.Table(["free-run RMSE", "model", "linear ARX", "constant"], rows)

    def _closing(self) -> list[str]:
        return [*(f"warning: {warning}" for warning in self.warnings), self.verdict]


def file_names(model: Path, tested: bool) -> list[str]:
    if model.suffix.lower() != ".json":
        raise InputError(f"the name of a model's file ends in .json, unlike '{model}'")
    return [model.name, f"{model.stem}.png", *([f"{model.stem}.test.csv"] if tested else [])]
