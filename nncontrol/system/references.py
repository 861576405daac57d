"""The set points that a scenario can command."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from nncontrol import settings
from nncontrol.blocks.loop import Range
from nncontrol.catalog import Recipe
from nncontrol.errors import InputError, suggestion
from nncontrol.settings import PerLoop
from nncontrol.settings.section import Interval
from nncontrol.system.clock import stream

BLOCK = 256
ROUNDING = 1e-9
FOR_EVER = 1e18  # seconds
Frequency = Annotated[float, Field(ge=0, le=1e9)]


class Setpoints:
    def at(self, time: np.ndarray, seed: int, outputs: int) -> np.ndarray:
        """A row for each time in a column of consecutive ticks."""
        raise NotImplementedError

    def extremes(self) -> list[Any]:
        raise NotImplementedError

    def check_sampling(self, period: float) -> None:
        """Refuse what ticks of this period would lose."""


def _check_hold(hold: float, period: float) -> None:
    if hold < period * (1 - ROUNDING):
        raise InputError(f"reference.hold: must be at least the period, {period:g} s")


def _check_frequency(key: str, frequency: float, period: float, *, may_reach: bool) -> None:
    if 2 * frequency * period > (1 + ROUNDING if may_reach else 1 - ROUNDING):
        raise InputError(
            f"reference.{key}: ticks {period:g} s apart cannot show a wave of {frequency:g} Hz; "
            f"keep it under half their rate, {0.5 / period:g} Hz"
        )


def _step_number(time: np.ndarray, hold: float) -> np.ndarray:
    return (time[:, 0] * ((1 + 1e-13) / hold)).astype(np.int64)  # a step due at a tick is never one tick late


@dataclass
class Steps(Setpoints):
    values: Annotated[list[PerLoop], Field(min_length=1)]
    hold: PositiveFloat = FOR_EVER

    def check_sampling(self, period: float) -> None:
        if len(self.values) > 1 and self.hold == FOR_EVER:
            raise InputError(
                "reference.hold: give the seconds that each of the values lasts; "
                "one set point for several outputs is a list in the list, as in [[1, 2]]"
            )
        _check_hold(self.hold, period)

    def at(self, time: np.ndarray, seed: int, outputs: int) -> np.ndarray:
        levels = np.array([np.broadcast_to(value, outputs) for value in self.values])
        return levels.take(_step_number(time, self.hold) % len(levels), axis=0)

    def extremes(self) -> list[Any]:
        return self.values


@dataclass
class RandomSteps(Setpoints):
    low: PerLoop
    high: PerLoop
    hold: PositiveFloat
    first: PerLoop | None = None

    def check_sampling(self, period: float) -> None:
        _check_hold(self.hold, period)

    def at(self, time: np.ndarray, seed: int, outputs: int) -> np.ndarray:
        steps = _step_number(time, self.hold)
        rng = stream(seed, "reference")
        rng.bit_generator.advance(int(steps[0]) * outputs)  # type: ignore[attr-defined]
        count = int(steps[-1] - steps[0]) + 1
        levels = self.low + rng.random((count, outputs)) * np.subtract(self.high, self.low)
        if self.first is not None and steps[0] == 0:
            levels[0] = self.first
        return levels.take(steps - steps[0], axis=0)

    def extremes(self) -> list[Any]:
        return [self.low, self.high, self.low if self.first is None else self.first]


@dataclass(kw_only=True)
class Wave(Setpoints):
    amplitude: PerLoop
    offset: PerLoop = 0.0

    def extremes(self) -> list[Any]:
        return [np.add(self.offset, self.amplitude), np.subtract(self.offset, self.amplitude)]


@dataclass(kw_only=True)
class Sine(Wave):
    period: Interval | None = None
    frequency: Annotated[Frequency, Field(gt=0)] | None = None
    phase: PerLoop = 0.0

    def __post_init__(self) -> None:
        if (self.period is None) == (self.frequency is None):
            raise InputError("reference: give either period (s) or frequency (Hz)")

    @property
    def hertz(self) -> float:
        return self.frequency or 1 / (self.period or 1)

    def check_sampling(self, period: float) -> None:
        key = "frequency" if self.frequency else "period"
        _check_frequency(key, self.hertz, period, may_reach=isinstance(self, Square))

    def angle(self, time: np.ndarray) -> np.ndarray:
        return time * (2 * np.pi * self.hertz) + self.phase

    def at(self, time: np.ndarray, seed: int, outputs: int) -> np.ndarray:
        # sin(a + b) from a few hundred sines: one for every tick would take a tenth of a fast loop's time.
        coarse, fine = self.angle(time[::BLOCK])[:, None], self.angle(time[:BLOCK]) - self.angle(time[:1])
        wave = self.amplitude * np.sin(coarse) * np.cos(fine) + self.amplitude * np.cos(coarse) * np.sin(fine)
        return wave.reshape(-1, wave.shape[-1])[: len(time)] + self.offset


class Square(Sine):
    def at(self, time: np.ndarray, seed: int, outputs: int) -> np.ndarray:
        half_cycles = np.floor(self.angle(time) * ((1 + 1e-13) / np.pi))
        return (1 - 2 * (half_cycles % 2)) * self.amplitude + self.offset


@dataclass(kw_only=True)
class Chirp(Wave):
    start_frequency: Frequency
    end_frequency: Frequency
    sweep_time: Interval

    def check_sampling(self, period: float) -> None:
        for key in ("start_frequency", "end_frequency"):
            _check_frequency(key, getattr(self, key), period, may_reach=True)

    def at(self, time: np.ndarray, seed: int, outputs: int) -> np.ndarray:
        sweeps, within = np.divmod(time / self.sweep_time, 1)
        start, rise = self.start_frequency, self.end_frequency - self.start_frequency
        cycles = self.sweep_time * (sweeps * (start + rise / 2) + within * (start + rise * within / 2))
        return np.sin(2 * np.pi * cycles) * self.amplitude + self.offset


@dataclass
class File(Setpoints):
    """A table of times and set points, which starts with the run; its last row then holds."""

    path: Path
    columns: str | int | list[str | int] | None = None
    time: str | int | None = None
    interpolate: bool = False

    def __post_init__(self) -> None:
        from nncontrol.logs import read_columns

        columns = [self.columns] if isinstance(self.columns, str | int) else self.columns
        times, self.values = read_columns(self.path, columns, self.time)
        self.times = times - times[0]

    def at(self, time: np.ndarray, seed: int, outputs: int) -> np.ndarray:
        if self.values.shape[1] != outputs:
            raise InputError(f"reference.columns: choose {outputs} of the {self.values.shape[1]} in {self.path.name}")
        if self.interpolate:
            return np.column_stack([np.interp(time[:, 0], self.times, column) for column in self.values.T])
        return self.values[np.searchsorted(self.times, time[:, 0] * (1 + 1e-13), side="right") - 1]

    def extremes(self) -> list[Any]:
        return [self.values.min(axis=0), self.values.max(axis=0)]


KINDS = {"steps": Steps, "random-steps": RandomSteps, "sine": Sine, "square": Square, "chirp": Chirp, "file": File}


def find(kind: Any) -> type:
    if str(kind).lower() not in KINDS:
        raise InputError(f"reference.kind: there is no '{kind}'; {suggestion(str(kind), KINDS)}")
    return KINDS[kind.lower()]


def build(choice: settings.Reference, folder: Path, output: Range, period: float) -> Setpoints:
    parameters = choice.parameters
    if isinstance(parameters.get("path"), str | Path):
        parameters["path"] = folder / parameters["path"]
    setpoints = Recipe(find(choice.kind), parameters, "reference", siblings=tuple(type(choice).model_fields)).make()
    setpoints.check_sampling(period)
    with _one_an_output(len(output.low), "reference"):
        np.broadcast_to(setpoints.at(np.zeros((1, 1)), 0, len(output.low)), (1, len(output.low)))
        checked(setpoints.extremes(), output, "reference")
    return setpoints


@contextmanager
def _one_an_output(outputs: int, key: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, IndexError):
        raise InputError(f"{key}: give each set point as one number or a list of {outputs}, one an output") from None


def checked(levels: list[Any], output: Range, key: str) -> np.ndarray:
    """A row for each of some set points, which must suit the outputs and lie within the sensors' ranges."""
    with _one_an_output(len(output.low), key):
        rows = np.array([np.broadcast_to(level, output.low.shape) for level in levels])
    for low, high, values in zip(output.low, output.high, rows.T, strict=True):
        if outside := values[(values < low) | (values > high)].tolist():
            raise InputError(f"{key}: the set point {outside[0]:g} is outside the sensor's range, {low:g} to {high:g}")
    return rows


def check_readable(rows: np.ndarray, output: Range, readable: Range, key: str) -> None:
    """Refuse a set point that the loop would chase without seeing. `readable` is scaled."""
    scaled, lowest, highest = output.scaled(rows), readable.low - 1e-12, readable.high + 1e-12
    for row, i in np.argwhere((scaled < lowest) | (scaled > highest))[:1]:
        raise InputError(
            f"{key}: the sensor cannot read past the set point {rows[row, i]:g}, so an overshoot would "
            f"look like being on target; keep it from {output.physical(lowest)[i]:g} to "
            f"{output.physical(highest)[i]:g}, or widen plant.output_range"
        )
