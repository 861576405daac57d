"""A table's time column, in seconds."""

import re
import warnings
from typing import TYPE_CHECKING

import numpy as np

from nncontrol.errors import InputError
from nncontrol.logs.tables import BRACKETED_UNIT, STAMP, TIME_NAMES, TIME_UNITS, Table

if TYPE_CHECKING:
    import pandas as pd

HOUR, DAY = 3600.0, 86400.0
TWO_FIELDS = r"\d+:\d\d"


def find_time(table: Table) -> int | None:
    """The column called time or t, with or without a unit."""
    stems = [
        "".join(word for word in _words(BRACKETED_UNIT.sub("", name)) if word not in TIME_UNITS) or name.lower()
        for name in table.names
    ]
    found = [i for wanted in TIME_NAMES for i, stem in enumerate(stems) if stem == wanted]
    return next((i for i in found if not _is_temperature(table.names[i])), None)


def seconds(table: Table, position: int) -> tuple[np.ndarray, list[str]]:
    """The time of each row, or NaN where it has none, and what had to be assumed."""
    name = table.names[position]
    sample = table.cells[position].dropna().head(20).astype(str).str.strip()
    if len(sample) and sample.str.fullmatch(STAMP).mean() > 0.5:
        return _clock_stamps(table, position), []
    if unit := stated_unit(table, position):
        return table.numbers(position) * unit, []
    times = table.numbers(position)
    if len(known := times[~np.isnan(times)]) and 36_526 < known[0] < 73_051 and np.ptp(known) < 1:
        raise InputError(
            f"{table.path}: '{name}' holds {known[0]:.11g}, which may be a spreadsheet's date; "
            f"call the column '{name} (days)' or '{name} (s)'"
        )
    return times, [f"'{name}' states no unit, so it was read as seconds"]


def stated_unit(table: Table, position: int) -> float | None:
    """The seconds in the unit that a column's name gives."""
    name = table.names[position]
    stated = BRACKETED_UNIT.search(name)
    units = [word for word in _words(stated[1] if stated else name) if word in TIME_UNITS]
    if stated and not units:
        raise InputError(f"{table.path}: '{stated[1]}' in '{name}' is not a unit of time; write s, ms, us, min or h")
    return TIME_UNITS[units[-1]] if units else None


def _clock_stamps(table: Table, position: int) -> np.ndarray:
    import pandas as pd

    text = table.cells[position].astype(str).str.strip().str.replace(r"(?<=:\d\d),(?=\d)", ".", regex=True)
    first = text[text.str.fullmatch(STAMP, na=False)].iloc[0]
    if re.fullmatch(TWO_FIELDS + r"(:\d\d)?(\.\d+)?", first):
        return _without_dates(table, position, text)

    def parse(**options: object) -> np.ndarray:
        with warnings.catch_warnings(action="ignore"):
            stamps = pd.to_datetime(text, errors="coerce", utc=True, **options)
        return (stamps - stamps.min()).dt.total_seconds().to_numpy(float)

    if re.match(r"\d{4}-\d\d-\d\d", first):
        return parse(format="ISO8601")
    if re.match(r"\d+:", first):
        return _past_midnight(parse(format="mixed"), DAY)
    # Day first or month first: the wrong order loses rows, or jumps by a month at midnight.
    readings = [parse(dayfirst=day_first) for day_first in (False, True)]
    return min(readings, key=lambda times: (np.isnan(times).sum(), np.nansum(np.abs(np.diff(times)))))


def _without_dates(table: Table, position: int, text: "pd.Series") -> np.ndarray:
    """Times of day, or hours, minutes and seconds since the start."""
    import pandas as pd

    short = text.str.fullmatch(TWO_FIELDS + r"(?:\.\d+)?", na=False)
    in_minutes = short.any() and _counts_minutes(table, position, text[short], is_mixed=text.str.count(":").max() > 1)
    whole = text.mask(short, "0:" + text if in_minutes else text + ":00").mask(text == "0", "0:00:00")
    elapsed = pd.to_timedelta(whole.where(whole.str.count(":") == 2), errors="coerce").dt.total_seconds()
    times = elapsed.to_numpy(float)
    return times if in_minutes and table.typed else _past_midnight(times, HOUR if in_minutes else DAY)


def _counts_minutes(table: Table, position: int, stamps: "pd.Series", is_mixed: bool) -> bool:
    """Whether 1:30 is a minute and a half, and not an hour and a half."""
    name = table.names[position]
    if form := re.search(r"(?<![a-z:])(?:(m+|min):(?:s+|sec)|h+:(?:m+|min))(?![a-z:])", name.lower()):
        return bool(form[1])
    if stamps.str.contains(".", regex=False).any():
        return True
    if ":" not in name and (units := [TIME_UNITS[word] for word in _words(name) if word in TIME_UNITS]):
        return units[0] < HOUR
    hours, first = stamps.str.partition(":")[0].astype(int), stamps.iloc[0]
    is_time_of_day = hours.iloc[0] > 0 and hours.max() < 24 and (len(first) == len("08:00") or not table.typed)
    if is_mixed or not is_time_of_day:
        line = stamps.index[min(1, len(stamps) - 1)]
        raise InputError(
            f"{table.place(line)}: '{stamps[line]}' may be minutes and seconds, or hours and minutes; "
            "call the column 'time (mm:ss)' or 'time (hh:mm)'"
        )
    return False


def _past_midnight(times: np.ndarray, cycle: float) -> np.ndarray:
    times, known = times.copy(), ~np.isnan(times)
    times[known] += cycle * np.cumsum(np.diff(times[known], prepend=0) < -cycle / 2)
    return times - times[known][:1].sum()


def _words(name: str) -> list[str]:
    return re.findall(r"(?:[^\W\d_]|\ufffd)+|\d+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).lower())


def _is_temperature(name: str) -> bool:
    """A capital T, or a t with a unit that is no time, is a temperature in a heater's log."""
    stated = BRACKETED_UNIT.search(name)
    timed = any(word in TIME_UNITS for word in _words(name))
    return _words(name)[0] == "t" and not timed and bool(stated)
