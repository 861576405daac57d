"""From rows with uneven stamps to evenly spaced samples."""

from dataclasses import dataclass

import numpy as np

from nncontrol.errors import InputError
from nncontrol.logs.record import MAX_SAMPLES, Record, check_period
from nncontrol.logs.tables import Table
from nncontrol.wording import counted

LONGEST_BRIDGE = 5.5  # usual steps; a longer gap splits the record
ON_TIME = 0.01  # of a period: the jitter that is only the rounding of printed stamps
DISTINCT = 0.8  # the least share of rows with a stamp of their own
OFFER = "give --period to take the rows as evenly spaced instead"


@dataclass(frozen=True, eq=False)
class Columns:
    time: np.ndarray  # seconds, or the rows' numbers if they have no stamps
    values: np.ndarray  # a row for each complete row of the file
    names: tuple[str, ...]
    notes: list[str]
    lines: np.ndarray


def to_record(table: Table, times: np.ndarray, read: Columns, inputs: int, period: float | None) -> Record:
    """The rows on an even grid, split at long gaps. `times` start at zero, and the first `inputs` columns drive."""
    notes = read.notes
    last = np.append(np.diff(times) > 0, True)  # of the rows that share a stamp
    if last.sum() < 2 or last.mean() < DISTINCT:
        raise InputError(
            f"{table.path}: {counted(len(times), 'row')} with {counted(last.sum(), 'different stamp')} "
            f"cannot give a period; {OFFER}"
        )
    if not last.all():
        notes.append(f"dropped {counted((~last).sum(), 'row')} with the same stamp as the next")
    stamps, values = times[last], read.values[last]
    steps = np.diff(stamps)
    own = usual_step(steps)
    held = _logs_changes_only(steps / own, values)
    if held:
        notes.append("rows seem to be written only when a value changes, so each value was held until the next row")
    period = period or own
    check_period(period, f"{table.path}: ")
    gaps = np.flatnonzero(steps > LONGEST_BRIDGE * max(own, period)) + 1 if not held else np.array([], int)
    if len(gaps):
        notes.append(
            f"split at {counted(len(gaps), 'gap')} of up to {steps.max():.4g} s, "
            f"starting at line {read.lines[last][gaps[0]]}"
        )
    pieces = [(piece - piece[0]) / period for piece in np.split(stamps, gaps)]  # in samples, each from its own start
    counts = [int(piece[-1] + 0.5) + 1 for piece in pieces]
    if sum(counts) > MAX_SAMPLES:
        raise InputError(
            f"{table.path}: at {period:g} s, that is {sum(counts):,} samples and the limit is {MAX_SAMPLES:,}; "
            "give --time and a longer --period"
        )
    offsets = np.cumsum([0, *counts])
    places = np.concatenate([offset + piece for offset, piece in zip(offsets, pieces, strict=False)])
    grid = np.arange(offsets[-1])
    if len(grid) == len(places) and np.abs(places - grid).max() <= ON_TIME:
        samples, places = values, grid
    else:
        within = np.delete(steps, gaps - 1)
        notes.append(f"resampled steps of {within.min():.4g} to {within.max():.4g} s to {period:.6g} s")
        parts = zip(pieces, np.split(values, gaps), counts, strict=True)
        samples = np.vstack([_on_grid(*part, inputs, held) for part in parts])
    if not held and (share := _interpolated_share(values[:, inputs:])) > 0.6:
        notes.append(
            f"{share:.0%} of the outputs repeat or lie on a line between their neighbours: "
            "the sensor is coarse or slower than the log, or the log was resampled"
        )
    logged = np.minimum(np.interp(times, stamps, places), len(grid) - 1)
    return Record(
        samples[:, :inputs],
        samples[:, inputs:],
        period,
        read.names[:inputs],
        read.names[inputs:],
        tuple(map(int, offsets[1:-1])),
        tuple(f"{table.path.name}: {note}" for note in notes),
        logged,
    )


def _on_grid(places: np.ndarray, values: np.ndarray, count: int, inputs: int, held: bool) -> np.ndarray:
    """Outputs are interpolated. An input is held until the next row, so it gives its mean over each period."""
    grid = np.arange(count, dtype=float)
    if held:
        return values[np.searchsorted(places, grid + 0.5) - 1]
    edges = np.append(places, max(places[-1], count) + 1)
    u = []
    for column in values[:, :inputs].T:
        area = np.append(0.0, np.cumsum((column - column[0]) * np.diff(edges)))
        u.append(column[0] + np.diff(np.interp(np.arange(count + 1), edges, area)))
    return np.column_stack([*u, *(np.interp(grid, places, y) for y in values[:, inputs:].T)])


def usual_step(steps: np.ndarray) -> float:
    """The period that the logger aimed for: the roundest number that the stamps do not contradict."""
    shortest = np.quantile(steps, 0.1, method="lower")
    multiples = steps / shortest
    skips_ticks = np.mean(np.abs(multiples - np.rint(multiples)) < 0.02) > 0.9 and np.mean(multiples > 2.5) > 0.05
    typical = shortest if skips_ticks else np.quantile(steps, 0.5, method="lower")
    usual = steps[np.abs(steps / typical - 1) < 0.6]
    mean = float(usual.mean())
    jitters = usual.std() > ON_TIME * mean / 10
    doubt = max(min(0.005 * mean, 0.5 * usual.std()) if jitters else np.ptp(usual) / len(usual), 1e-9 * mean)
    return next(rounded for digits in range(1, 18) if abs((rounded := float(f"{mean:.{digits}g}")) - mean) <= doubt)


def _logs_changes_only(steps: np.ndarray, values: np.ndarray) -> bool:
    """Many stamps are missing, and no row repeats the one before."""
    if np.mean(steps > 1.9) <= 0.15 or np.diff(values, axis=0).any(axis=1).mean() <= 0.98:
        return False
    # A signal that never holds still would be logged at every tick, so its missing rows are lost ones.
    sizes_of_change = [len(np.unique(np.round(np.abs(np.diff(column)), 9))) for column in values.T]
    return bool(np.mean(sizes_of_change) < 0.3 * len(values))


def _interpolated_share(outputs: np.ndarray) -> float:
    if len(outputs) < 3:
        return 0.0
    bends = np.abs(np.diff(outputs, 2, axis=0)) <= 1e-9 * np.ptp(outputs, axis=0)
    return float((bends | (np.diff(outputs[1:], axis=0) == 0)).mean(axis=0).max())
