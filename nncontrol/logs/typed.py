"""What people add when they type a table by hand: comments, remarks, and units beside the numbers."""

import re
from typing import TYPE_CHECKING

from nncontrol.errors import InputError
from nncontrol.logs.clock import stated_unit
from nncontrol.logs.tables import BRACKETED_UNIT, COMMENT, NUMBER, QUANTITY, TIME_UNITS, Table

if TYPE_CHECKING:
    import pandas as pd

START = ("start", "begin", "beginning", "initial")
MULTIPLE = re.compile(r"[kmMGu\u00b5\u03bc]")  # "1.5 k" among bare numbers is not 1.5


def drop_comments(table: Table) -> None:
    table.cells = table.cells[~_text(table, 0).str.match(COMMENT)]


def holds_remarks(table: Table, position: int) -> bool:
    """It has words in it, and numbers in no more than half of the rows."""
    if _is_numeric(table, position):
        return False
    text = _text(table, position)
    return not text[text != ""].str.fullmatch(NUMBER).all() and text.str.fullmatch(QUANTITY).mean() <= 0.5


def strip_units(table: Table, position: int) -> None:
    """Leave bare numbers in a column of values, as long as they are all in one unit."""
    if _is_numeric(table, position):
        return
    numbers, units = _quantities(table, position)
    stated = BRACKETED_UNIT.search(table.names[position])
    for line, unit in units.dropna().items():
        usual = stated[1] if stated else units[units.first_valid_index()]
        if _plain(unit) != _plain(usual) or (not stated and MULTIPLE.match(unit) and units.isna().any()):
            raise InputError(
                f"{table.place(line)}: '{table.cells[position][line]}' may not be in the unit of the rest of column "
                f"'{table.names[position]}'; write them all in one"
            )
    table.cells[position] = numbers


def strip_time_units(table: Table, position: int) -> None:
    """Leave the times in the unit of the header, or else in seconds."""
    following = _text(table, position + 1).str.lower() if position + 1 < len(table.names) else None
    if following is not None and following.isin(TIME_UNITS).any():  # "10 min", where spaces part the columns
        table.cells[position] = _text(table, position) + " " + following.where(following.isin(TIME_UNITS), "")
    if _is_numeric(table, position):
        return
    numbers, units = _quantities(table, position)
    if str(numbers.iloc[0]).lower() in START:
        numbers.iloc[0] = "0"
    table.cells[position] = numbers
    if units.isna().all():
        return
    header, factors = stated_unit(table, position), units.str.lower().map(TIME_UNITS)
    times = table.numbers(position)
    bare_is_clear = header is not None or (factors.dropna() == 1).all()
    if (doubtful := factors.isna() & (units.notna() | ((times != 0) & (not bare_is_clear)))).any():
        raise InputError(
            f"{table.place(doubtful.idxmax())}: the unit of this time is in doubt; write s, ms, min or h after each "
            f"time, or only in the header, as in '{table.names[position]} (min)'"
        )
    table.cells[position] = times * (factors / (header or 1)).fillna(1)


def _quantities(table: Table, position: int) -> tuple["pd.Series", "pd.Series"]:
    """Each cell's number and unit. A cell that is no quantity stays as it is."""
    parts = _text(table, position).str.extract(rf"^(?:{QUANTITY.pattern})$", flags=QUANTITY.flags)
    return parts["number"].fillna(table.cells[position].astype(object)).astype(object), parts["unit"].astype(object)


def _is_numeric(table: Table, position: int) -> bool:
    return bool(table.cells[position].dtype.kind in "iuf")


def _text(table: Table, position: int) -> "pd.Series":
    return table.cells[position].astype(object).fillna("").astype(str).str.strip()


def _plain(unit: str) -> str:
    return re.sub(r"deg|[^!-~]", "", unit)
