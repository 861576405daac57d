"""A run as a table, a plot and files."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nncontrol.blocks.status import Status
from nncontrol.files import Content, to_json, write_files
from nncontrol.reports import html
from nncontrol.reports.csv_text import numbers_csv
from nncontrol.reports.figures import png
from nncontrol.reports.tables import cell, duration, table
from nncontrol.simulation.outcome import Outcome
from nncontrol.simulation.trips import Trip

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

FILES = ("trace.csv", "result.json", "plot.png", "report.html")
HEADER = ("", "rmse", "iae", "max error", "effort", "saturated")
MOSTLY_SATURATED = 0.25
TRIPS_SHOWN = 3
CAUSES: dict[int, str] = {
    Status.LARGE_ERROR: "the law left far more than the PID would have",
    Status.OSCILLATION: "the error kept swinging under the law",
    Status.BAD_SENSOR: "there was no good reading at the start, or for longer than sensor.timeout",
    Status.NO_RESPONSE: "the sensor's reading was stuck, or at its rail, with the command at a limit",
}


class Result(Outcome):
    """A run's outcome, which can print, draw and save itself."""

    def plot(self) -> "Figure":
        from nncontrol.simulation.plot import draw  # matplotlib is slow to import

        return draw(self, title(self))

    def save(self, folder: str | Path) -> None:
        """Write trace.csv, result.json, plot.png and report.html."""
        picture = png(self.plot()) if self.signals else None
        files: dict[str, Content] = {"result.json": to_json(self.summary())}
        files["report.html"] = html.page(title(self), parts(self, picture))
        if picture:
            files |= {"trace.csv": numbers_csv(self.columns()), "plot.png": picture}
        write_files(Path(folder), files)

    def to_pandas(self) -> "DataFrame":
        import pandas

        return pandas.DataFrame(self.columns())

    def _repr_html_(self) -> str:
        return html.fragment(title(self), parts(self, self.plot() if self.signals else None))

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, [title(self), table(HEADER, rows(self)), "\n".join(notes(self))]))


def title(result: Result) -> str:
    settings = result.system.settings
    return f"{result.system.name}: {settings.controller.title}, {settings.cpu.arithmetic}, {result.ticks:,} ticks"


def rows(result: Result) -> list[list[object]]:
    stretches = [(f"{part.start:g} to {part.end:g} s", part.metrics) for part in result.segments]
    return [
        [name, *(metrics[key] for key in ("rmse", "iae", "max_error", "effort")), f"{metrics['saturated']:.1%}"]
        for name, metrics in [*(stretches if len(stretches) > 1 else []), ("whole run", result.metrics)]
    ]


def parts(result: Result, picture: Any) -> list["html.Part"]:
    repeat = html.Details("To repeat it", result.system.provenance())
    found: list[Any] = [
        result.system.settings.description,
        html.Table(HEADER, rows(result)),
        *notes(result),
        picture,
        repeat,
    ]
    return [part for part in found if part]


def notes(result: Result) -> list[str]:
    lines, gains = [], result.system.gains
    if gains and not result.system.settings.controller.pid:
        lines.append(f"The PID was tuned: {', '.join(f'{name} = {gain}' for name, gain in gains.table().items())}.")
    if (timing := result.timing) and timing["cpu_load"]:
        lines.append(
            f"Sampling to actuation: {duration(timing['delay_min'])} to {duration(timing['delay_max'])}; "
            f"CPU load {timing['cpu_load']:.1%}; {timing['deadline_misses']:,} deadline misses."
        )
    if "prediction_rmse" in result.metrics:
        errors = ", then ".join(cell(part.metrics["prediction_rmse"]) for part in result.segments)
        lines.append(f"The identifier predicts the next output with an RMS error of {errors}.")
    if result.controller:
        lines.append("; ".join(f"{name.replace('_', ' ')} {cell(value)}" for name, value in result.controller.items()))
    stops = [trip for trip in result.trips if trip.status >= Status.BAD_SENSOR]
    fall_backs = [trip for trip in result.trips if trip.status < Status.BAD_SENSOR]
    lines += _trip_notes(result, stops) + _trip_notes(result, fall_backs)
    if not stops and any(part.metrics["saturated"] > MOSTLY_SATURATED for part in result.segments):
        lines.append(
            "The command is at a limit for much of the time: the plant is asked for more than the actuator can give, "
            "or the loop oscillates."
        )
    if result.stride > 1:
        lines.append(f"The trace keeps one tick in {result.stride:,}; the figures cover every tick.")
    if result.divergence:
        lines.append(str(result.divergence))
    return lines


def _trip_notes(result: Result, trips: list[Trip]) -> list[str]:
    """The first few, and any that never ended."""
    shown = [trip for i, trip in enumerate(trips) if i < TRIPS_SHOWN or trip.end is None]
    lines = [_trip_note(result, trip) for trip in shown]
    return lines + [f"result.json lists {len(trips) - len(shown):,} more under trips."] * (len(trips) > len(shown))


def _trip_note(result: Result, trip: Trip) -> str:
    safe, several = result.system.safety.physical_command, result.loops > 1
    command = ", ".join(f"{value:g}" for value in (safe[trip.loop - 1 : trip.loop] if several else safe))
    until = "for the rest of the run" if trip.end is None else f"until {trip.end:g} s"
    outcome = f"The command went to its safe value, {command}," if trip.status >= Status.BAD_SENSOR else "The PID drove"
    where = f" in loop {trip.loop}" * several
    return f"At {trip.start:g} s{where}, {trip.cause} (status {trip.status}): {CAUSES[trip.status]}. {outcome} {until}."
