"""Reading a table of columns from a text or MATLAB file, as people save them."""

import csv
import io
import re
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nncontrol.errors import InputError, suggestion
from nncontrol.logs.matlab import read_vectors

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 500_000_000
LARGEST = 1e150  # a square beyond this would overflow
SNIFFED_LINES = 200
SEPARATORS = ("\t", ";", ",", "|", " ")
NUMBER = re.compile(r"[-+\u2212]?(\d([\d.,]|[\s']\d{3})*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
DATE = r"\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{1,4}"
STAMP = re.compile(rf"(?:{DATE},?[T ]*)?\d{{1,4}}:\d\d.*|\d{{4}}-\d\d-\d\d")
COMMA_DECIMAL = r"[-+]?(?:\d+|\d{1,3}(?:\.\d{3})+),\d+(?:[eE][-+]?\d+)?"
GROUPED = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?"
POINT_GROUPED = r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+"
# A number, then perhaps a unit, then perhaps a remark. A lone letter needs a space before it, or "2O" would pass.
QUANTITY = re.compile(
    rf"(?P<number>{NUMBER.pattern})"
    r"(?:(?:\s+|(?=[%\u00b0smh]|[^\W\d]{2}))(?P<unit>(?:[%\u00b0\ufffd]|[^\W\d])[^\s#(]*))?(?:\s*#.*|\s+\(\D*\))?",
    re.IGNORECASE,
)
COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$|#+$)|%|//")  # but not a spreadsheet's error
BRACKETED_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")
TIME_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: "ns nsec nanos nanoseconds",
        1e-6: "us \u00b5s \u03bcs \ufffds usec micros microseconds",
        1e-3: "ms msec msecs millis millisec millisecond milliseconds",
        1.0: "s sec secs second seconds sek sekunden secondes segundos secondi",
        60.0: "min mins minute minutes minuten minutos minuti",
        3600.0: "h hr hrs hour hours stunde stunden heure heures hora horas",
        86400.0: "day days tage jours dias d\u00edas giorni",
    }.items()
    for spelling in spellings.split()
}

TIME_NAMES = ("time", "t", "timestamp", "datetime", "millis", "micros")  # in order of preference

Column = str | int


@dataclass
class Table:
    path: Path
    names: list[str]  # as written, with a unit in brackets if the file gives one
    cells: "pd.DataFrame"  # the columns are numbered from 0, and the index is the line in the file
    has_header: bool = True
    notes: list[str] = field(default_factory=list)
    decimal_commas: bool = False  # whether the file as a whole shows that it uses them
    typed: bool = False  # by hand, and not by a logger

    def find(self, column: Column) -> int:
        """The position of a column given by its name, with or without its unit, or by its number from 1."""
        wanted = str(column).strip()
        if isinstance(column, str):
            exact = [i for i, name in enumerate(self.names) if name == wanted]
            loose = [i for i, name in enumerate(self.names) if _folded(name) == _folded(wanted)]
            unitless = [i for i, name in enumerate(self.names) if _folded(bare(name)) == _folded(wanted)]
            if len(matches := exact or loose or unitless) > 1:
                numbers = " and ".join(str(i + 1) for i in matches)
                raise InputError(f"{self.path}: columns {numbers} are all called '{wanted}'; give the number")
            if matches:
                return matches[0]
        if wanted.isdecimal() and 1 <= int(wanted) <= len(self.names):
            return int(wanted) - 1
        if wanted.isdecimal() or not self.has_header:
            header = "" if self.has_header else " and no header"
            raise InputError(
                f"{self.path} has {len(self.names)} columns{header}; "
                f"'{wanted}' is not a number from 1 to {len(self.names)}"
            )
        raise InputError(f"{self.path} has no column '{wanted}'; {suggestion(wanted, self.names)}")

    def numbers(self, position: int) -> np.ndarray:
        """A column as numbers, with NaN where a cell holds none."""
        import pandas as pd

        cells = self.cells[position]
        if not pd.api.types.is_numeric_dtype(cells):
            text = cells.astype(str).str.strip().str.replace("\u2212", "-")
            text = text.str.replace(r"(?<=\d)[\s'](?=\d{3})", "", regex=True)  # as in 12 500 or 12'500
            cells = pd.to_numeric(self._with_decimal_points(text, position), errors="coerce")
        values = cells.to_numpy(float, na_value=np.nan)
        return np.where(np.abs(values) < LARGEST, values, np.nan)

    def _with_decimal_points(self, text: "pd.Series", position: int) -> "pd.Series":
        with_comma = text[text.str.contains(",", regex=False, na=False)]
        grouped, decimal = with_comma.str.fullmatch(GROUPED), with_comma.str.fullmatch(COMMA_DECIMAL)
        if self.decimal_commas or (decimal & ~grouped).any():
            thousands = text.str.fullmatch(f"{COMMA_DECIMAL}|{POINT_GROUPED}", na=False)
            return text.mask(thousands, text.str.replace(".", "")).str.replace(",", ".")
        if grouped.any() and not (text.str.contains(r"\.|,.*,", na=False)).any():
            line = grouped.idxmax()
            raise InputError(
                f"{self.place(line)}: in '{text[line]}' of column '{self.names[position]}', the comma may mark "
                "decimals or thousands; save the file with decimal points and no thousands separator"
            )
        return text.mask(text.str.fullmatch(GROUPED, na=False), text.str.replace(",", ""))

    def place(self, line: int) -> str:
        return f"{self.path}, {'row' if self.path.suffix.lower() == '.mat' else 'line'} {line}"


def bare(name: str) -> str:
    return BRACKETED_UNIT.sub("", name) or name


def read_table(path: Path, *, typed: bool = False) -> Table:
    if not path.exists() or path.is_dir():
        raise InputError(f"{path}: {'this is a folder' if path.exists() else 'no such file'}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES // 10**6} MB; keep only the rows and columns you need")
    return _read_matlab(path) if path.suffix.lower() == ".mat" else _read_text(path, typed)


def _read_text(path: Path, typed: bool) -> Table:
    import pandas as pd

    # Numbers are ASCII in UTF-8 and Latin-1 alike, so a stray byte can spoil only a name.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = text.split("\n", SNIFFED_LINES)[:SNIFFED_LINES]
    if "\0" in text[:200]:
        raise InputError(f"{path} is UTF-16 or not text at all; save it as CSV in UTF-8")
    separator, rows, first, width = _layout(path, lines, typed)
    names = _header(rows[:first], width, separator)
    width = max(width, len(names))
    decimal_commas = _has_decimal_commas(path, rows, first, may_doubt=typed and separator != ",")
    room = max([width + 1, *(len(row) for row in rows[first:] if row[width:] and not _is_number(row[width]))])
    try:
        with warnings.catch_warnings(action="ignore"):  # of columns with mixed types, which numbers() sorts out
            cells = pd.read_csv(
                io.BytesIO(text.split("\n", first)[-1].encode()),
                sep=r"\s+" if separator == " " else separator,
                header=None,
                names=range(room),
                usecols=range(room) if len(rows[first]) > room else None,
                dtype=str if decimal_commas else None,
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                float_precision="round_trip",
            )
    except pd.errors.ParserError as error:
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + first), str(error).rpartition("error: ")[2])
        cause = re.sub(r"Expected \d+ fields in (.*), saw.*", r"\1 has more", cause.strip())
        raise InputError(f"{path} is not a table of {width} columns: {cause}") from None
    cells.index += first + 1
    cells = cells.dropna(how="all")
    # Where two rows ran together or one was cut short, the cells that are there cannot be trusted either.
    surplus, cells = cells[width].dropna().astype(str), cells.iloc[:, :width]
    spoilt = [line for line, cell in surplus.items() if _is_number(cell)]  # anything else is a remark
    cells = cells.mask(pd.Series(cells.index.isin(spoilt), cells.index), axis=0)
    may_be_cut = not typed and not text.endswith("\n") and len(cells) > 1
    if may_be_cut and cells.iloc[-1].isna()[cells.iloc[:-1].notna().all()].any():
        cells = cells.mask(pd.Series(cells.index == cells.index[-1], cells.index), axis=0)
    titles = [f"column {i + 1}" if i >= len(names) or not names[i] else names[i] for i in range(width)]
    return Table(path, titles, cells, has_header=bool(names), decimal_commas=decimal_commas, typed=typed)


def _has_decimal_commas(path: Path, rows: list[list[str]], first: int, may_doubt: bool) -> bool:
    """Whether commas mark the decimals, so that 1.800 is 1800. With `may_doubt` it is refused if nothing tells."""
    cells = [(line, cell) for line, row in enumerate(rows[first:], first + 1) for cell in row]
    numbers = [(line, match["number"]) for line, cell in cells if (match := QUANTITY.fullmatch(cell))]
    with_point = [(line, number) for line, number in numbers if "." in number and not re.search(r"\..*,", number)]
    if not all(re.fullmatch(POINT_GROUPED, number) for _, number in with_point):
        return False
    if any(re.fullmatch(COMMA_DECIMAL, number) and not re.fullmatch(GROUPED, number) for _, number in numbers):
        return True
    if may_doubt and with_point:
        line, number = with_point[0]
        raise InputError(
            f"{path}, line {line}: in '{number}', the point may mark decimals or thousands; "
            f"write {number.replace('.', '')} or {number}0"
        )
    return False


def _layout(path: Path, lines: list[str], typed: bool) -> tuple[str, list[list[str]], int, int]:
    """The separator that yields most rows of numbers, the lines split by it, the first such row, and its width."""
    layouts, number = [], QUANTITY if typed else NUMBER
    for separator in SEPARATORS:
        rows = [_split(line, separator) for line in lines]
        data = [i for i, row in enumerate(rows) if _is_data(row, number)]
        if data:
            width, count = Counter(len(rows[i]) for i in reversed(data)).most_common(1)[0]
            first = next(i for i in data if len(rows[i]) == width)
            titled = any(len(row) == width and not _is_data(row, number) for row in rows[:first])
            layouts.append(((width > 1, round(2 * count / len(lines)) + 1, titled), (separator, rows, first, width)))
    if not layouts:
        raise InputError(f"{path} has no rows of numbers in its first {SNIFFED_LINES} lines")
    separator, rows, first, width = max(layouts, key=lambda layout: layout[0])[1]
    return separator, rows, _first_row(rows, first, width, typed), width


def _first_row(rows: list[list[str]], first: int, width: int, typed: bool) -> int:
    """Rows just above the first regular one are data too, though they have a remark, a flaw or a cell too few."""
    above = [i for i in range(first) if any(rows[i]) and not COMMENT.match(rows[i][0])]
    headers = [i for i in above if sum(map(bool, rows[i])) >= min(width, 2) and not _has_number(rows[i])]
    for i in reversed(above):
        row, has_header = rows[i], bool(headers) and headers[0] < i
        if not typed and _has_number(rows[first][len(row) :]):  # a logger's, caught halfway, so its cells are shifted
            break
        starts_as_data = len(row) > 1 and (QUANTITY.fullmatch(row[0]) or STAMP.fullmatch(row[0]))
        if not (starts_as_data or (has_header and _has_number(row) and not _names_time(row) and not _are_units(row))):
            break
        first = i
    return first


def _names_time(row: list[str]) -> bool:
    """A header such as "time,1,2" has numbers for names."""
    return bare(row[0]).lower() in TIME_NAMES


def _has_number(row: list[str]) -> bool:
    return any(QUANTITY.fullmatch(cell) or STAMP.fullmatch(cell) for cell in row)


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell.strip()) or STAMP.fullmatch(cell))


def _split(line: str, separator: str) -> list[str]:
    line = line[:100_000].replace("\t", " ").strip() if separator == " " else line[:100_000]
    return [cell.strip() for row in csv.reader([line], delimiter=separator, skipinitialspace=True) for cell in row]


def _is_data(row: list[str], number: re.Pattern[str]) -> bool:
    filled = [cell for cell in row if cell]
    numeric = sum(bool(number.fullmatch(cell) or STAMP.fullmatch(cell)) for cell in filled)
    return numeric > 0 and not COMMENT.match(row[0]) and (numeric >= 2 or numeric == len(filled))


def _header(rows: list[list[str]], width: int, separator: str) -> list[str]:
    """The names above the data, each joined to its unit if a line of units follows."""
    if separator == " ":  # "# time (s) u y" has three names
        rows = [re.findall(r"[^\s(\[]\S*(?: [(\[][^)\]]*[)\]])?|\S+", " ".join(row).lstrip("#% ")) for row in rows]
    rows = [row for row in rows if any(row)]
    units = rows.pop() if len(rows) > 1 and _are_units(rows[-1]) and len(rows[-2]) >= width else []
    titles = [row for row in rows if sum(map(bool, row)) >= min(width, 2) and sum(map(bool, row[width:])) <= 1]
    if not titles:
        return []
    names = [titles[-1][0].lstrip("#%/ "), *titles[-1][1:]]
    for i, unit in enumerate(cell.strip("()[]- ") for cell in units[: len(names)]):
        names[i] += f" ({unit})" if names[i] and unit and not BRACKETED_UNIT.search(names[i]) else ""
    return names


def _are_units(row: list[str]) -> bool:
    timed = all(part in (*TIME_UNITS, "hh", "mm", "ss") for part in row[0].lower().split(":"))
    return timed or any(BRACKETED_UNIT.fullmatch(cell) or cell in ("-", "%") for cell in row)


def _read_matlab(path: Path) -> Table:
    """Each of the file's longest vectors is a column, and so is each column of a matrix that long."""
    import pandas as pd

    vectors = read_vectors(path)
    length = max(map(len, vectors.values()))
    names = [name for name, vector in vectors.items() if len(vector) == length]
    shorter = [f"{name} ({len(vector)})" for name, vector in vectors.items() if len(vector) < length]
    notes = [f"ignored what has fewer than {length} samples: {', '.join(shorter)}"] if shorter else []
    return Table(path, names, pd.DataFrame(dict(enumerate(map(vectors.get, names))), range(1, length + 1)), notes=notes)


def _folded(name: str) -> str:
    """Without case, spacing or anything beyond ASCII, which another encoding may have spoilt."""
    return re.sub(r"[^!-~]", "", name).lower() or name
