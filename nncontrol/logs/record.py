"""Evenly spaced samples of logged inputs and outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from nncontrol.errors import InputError
from nncontrol.rows import as_rows

MAX_SAMPLES = 5_000_000


@dataclass(frozen=True, eq=False)
class Record:
    """`u` and `y` have a row for each sample and a column for each signal."""

    u: np.ndarray
    y: np.ndarray
    period: float
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    breaks: tuple[int, ...] = ()  # samples that follow a gap, or begin another log
    notes: tuple[str, ...] = ()  # what was assumed or dropped
    logged: np.ndarray | None = None  # for each complete row of the log, its place among the samples

    @classmethod
    def from_arrays(cls, u: ArrayLike, y: ArrayLike, period: float = 1.0) -> "Record":
        inputs, outputs = as_rows(u, "u"), as_rows(y, "y")
        if len(inputs) != len(outputs):
            raise InputError(f"u has {len(inputs)} samples but y has {len(outputs)}")
        check_period(period)
        return cls(inputs, outputs, float(period), _numbered("u", inputs), _numbered("y", outputs))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def rows(self) -> int:
        """The complete rows that were read, before resampling."""
        return len(self) if self.logged is None else len(self.logged)

    @cached_property
    def age(self) -> np.ndarray:
        """For each sample, how many come before it in its piece: the stretch with no break in it."""
        return np.concatenate([np.arange(length) for length in np.diff([0, *self.breaks, len(self)])])

    @property
    def changes(self) -> np.ndarray:
        """How far the outputs move from each sample to the next, within a piece."""
        return np.diff(self.y, axis=0)[self.age[1:] > 0]


def check_period(period: float, place: str = "") -> None:
    if not 1e-12 <= period <= 1e12:
        raise InputError(f"{place}the period must be a positive number of seconds, from 1e-12 to 1e12, not {period}")


def join(records: Sequence[Record]) -> Record:
    """Several records as one, with a break between each and the next."""
    if not records:
        raise InputError("give at least one record")
    first = records[0]
    for other in records[1:]:
        check_alike(first, other)
    offsets = np.cumsum([0, *map(len, records)])
    breaks = [int(at + start) for record, at in zip(records, offsets, strict=False) for start in (0, *record.breaks)]
    u, y = np.vstack([record.u for record in records]), np.vstack([record.y for record in records])
    return Record(u, y, first.period, first.inputs, first.outputs, tuple(breaks[1:]))


def check_alike(first: Record, other: Record) -> None:
    if (len(first.inputs), len(first.outputs)) != (len(other.inputs), len(other.outputs)):
        raise InputError("every record needs the same number of inputs, and of outputs")
    if not np.isclose(first.period, other.period, rtol=1e-3, atol=0):
        raise InputError(f"the records have different periods, {first.period:g} s and {other.period:g} s")


def _numbered(letter: str, signals: np.ndarray) -> tuple[str, ...]:
    return (letter,) if signals.shape[1] == 1 else tuple(f"{letter}{i + 1}" for i in range(signals.shape[1]))
