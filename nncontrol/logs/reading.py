"""From a log as it was saved to evenly spaced samples, with a note of everything assumed or dropped."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nncontrol.errors import InputError
from nncontrol.logs import typed
from nncontrol.logs.clock import find_time, seconds
from nncontrol.logs.record import Record, check_period
from nncontrol.logs.resampling import DISTINCT, OFFER, Columns, to_record, usual_step
from nncontrol.logs.tables import QUANTITY, Column, Table, read_table
from nncontrol.wording import counted

Signals = Column | Sequence[Column]


def read_columns(
    path: str | Path, columns: Sequence[Column] | None = None, time: Column | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The times in seconds and the values of a table, as written: nothing is resampled and no row may be missing.

    `time` defaults to the column of that name, or else the first; `columns` to all the others that hold numbers.
    """
    table = read_table(Path(path), typed=True)
    typed.drop_comments(table)
    named_clock = find_time(table) if time is None else table.find(time)
    clock = named_clock or 0
    others = [i for i in range(len(table.names)) if i != clock and table.cells[i].notna().any()]
    numeric = [i for i in others if not typed.holds_remarks(table, i)] or others
    positions = numeric if columns is None else [table.find(column) for column in columns]
    if not positions:
        raise InputError(f"{path} needs a column of times and a column of values")
    if named_clock is None and any(QUANTITY.fullmatch(table.names[i]) for i in positions):
        raise InputError(f"{path}: '{table.names[clock]}' is not a time; if its row is the header, call it 'time'")
    written = table.cells.copy()
    typed.strip_time_units(table, clock)
    for position in positions:
        typed.strip_units(table, position)
    read = _complete_rows(table, positions, clock)
    if len(lost := np.setdiff1d(table.cells.index, read.lines)):
        cells = ", ".join(f"'{cell}'" for cell in written.loc[lost[0], [clock, *positions]].dropna())
        found = f"it has {cells}" if cells else "it does not fit the columns"
        raise InputError(f"{table.place(lost[0])}: a time or a value is missing, or is not a number; {found}")
    return _ordered_times(table, read, clock, "put the rows in order"), read.values


def read_log(
    path: str | Path, inputs: Signals, outputs: Signals, *, time: Column | None = None, period: float | None = None
) -> Record:
    """Read a log. Columns are names, or numbers from 1.

    With `period` alone, the rows are that far apart, and stamps that disagree are ignored. With `time` too, the log
    is resampled to `period`.
    """
    return _read(path, inputs, outputs, time, period, None)


def read_logs(
    paths: Sequence[Path], inputs: Signals, outputs: Signals, *, time: Column | None, period: float | None
) -> list[Record]:
    """Read logs with the same columns, all at the period of the first."""
    first = _read(paths[0], inputs, outputs, time, period, None)
    return [first, *(_read(path, inputs, outputs, time, period, first.period) for path in paths[1:])]


def _read(
    path: str | Path, inputs: Signals, outputs: Signals, time: Column | None, period: float | None, match: float | None
) -> Record:
    if period is not None:
        check_period(period)
    table = read_table(Path(path))
    driving, driven = ([table.find(c) for c in ([cs] if isinstance(cs, str | int) else cs)] for cs in (inputs, outputs))
    if not driving or not driven:
        raise InputError("name at least one input and one output")
    clock = find_time(table) if time is None else table.find(time)
    signals = driving + driven
    if time is None and clock in signals:  # a temperature called T
        clock = None
    if twice := [i for i in signals if [*signals, clock].count(i) > 1]:
        raise InputError(f"{path}: column '{table.names[twice[0]]}' is chosen twice")
    if period and (clock is None or not _stamps_suit(table, clock, period, resample=time is not None)):
        read = _complete_rows(table, signals, None)
        ignored = "" if clock is None else f", ignoring '{table.names[clock]}'"
        hint = " (add --time to resample by it instead)" if ignored and time is None else ""
        read.notes.append(f"took the rows to be {period:g} s apart{ignored}{hint}")
        times = read.time * period
    elif clock is None:
        raise InputError(
            f"{path} has no column named time or t among {', '.join(table.names[:12])}; "
            "give --time, or --period in seconds"
        )
    else:
        read = _complete_rows(table, signals, clock)
        times = _ordered_times(table, read, clock, OFFER)
    return to_record(table, times - times[0], read, len(driving), period or match)


def _stamps_suit(table: Table, clock: int, period: float, resample: bool) -> bool:
    """Are they in order and, unless the user asked to `resample`, about `period` apart?"""
    try:
        times = seconds(table, clock)[0]
    except InputError:
        return False
    steps = np.diff(times[~np.isnan(times)])
    if not len(steps) or steps.min() < 0 or np.mean(steps > 0) < DISTINCT:
        return False
    return resample or 2 / 3 < usual_step(steps[steps > 0]) / period < 3 / 2


def _complete_rows(table: Table, positions: list[int], clock: int | None) -> Columns:
    """With no `clock`, a row's time is its number."""
    signals = [table.numbers(position) for position in positions]
    times, notes = (np.arange(len(table.cells)), []) if clock is None else seconds(table, clock)
    for position, values in zip(positions if clock is None else [*positions, clock], [*signals, times], strict=False):
        unread = table.cells[position][np.isnan(values)].dropna()
        if np.isnan(values).all() or len(unread) > max(5, len(values) // 10):
            what = (
                f"{table.place(unread.index[0])}: '{str(unread.iloc[0])[:40]}' is not a number, like much of"
                if len(unread)
                else f"{table.path}: there is nothing in"
            )
            raise InputError(f"{what} column '{table.names[position]}'")
    lines, complete = table.cells.index.to_numpy(), ~np.isnan([*signals, times]).any(axis=0)
    if not complete.any():
        raise InputError(f"{table.path}: no row has a number in every chosen column")
    if not complete.all():
        notes.append(f"dropped {counted((~complete).sum(), 'incomplete row')}, starting at line {lines[~complete][0]}")
    names = tuple(table.names[position] for position in positions)
    return Columns(times[complete], np.column_stack(signals)[complete], names, table.notes + notes, lines[complete])


def _ordered_times(table: Table, read: Columns, clock: int, advice: str) -> np.ndarray:
    if len(back := np.flatnonzero(np.diff(read.time) < 0)):
        at = back[0]
        raise InputError(
            f"{table.place(read.lines[at + 1])}: time runs backwards in '{table.names[clock]}', from "
            f"{read.time[at]:.10g} s to {read.time[at + 1]:.10g} s ({counted(len(back), 'such step')}); {advice}"
        )
    return read.time
