"""Comments, and lines of C that fit the page."""

import re
import textwrap
from collections.abc import Iterator

import numpy as np

from nncontrol.compiler.program import TraceError

WIDTH = 120
TRAILING_COMMENT = re.compile(r"(\s*)(.*;|#define .*) (/\*(?:(?!\*/).)*\*/)")
# Where a line may break, with the best first.
BREAKS = (r"(?<=,) ", r" (?=[?:] )", r" (?=(\|\||&&) )", r" (?=([<=!]=|<|>>) )", r" (?=[-+] )", r" (?=\* )|(?<= =) ")


def comment(text: str) -> str:
    """A C comment that nothing in `text` can end, nest or splice."""
    printable = re.sub(r"[^ -~]|\\", " ", text.replace("±", "+-").replace("²", "^2").replace("°", "deg "))
    return "/* " + re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable).strip() + " */"


def trailing(*notes: str | None) -> str:
    """A comment for the end of a line, if there is anything to say."""
    return " " + comment(": ".join(filter(None, notes))) if any(notes) else ""


def number(value: float) -> str:
    if isinstance(value, float):
        if not abs(value) <= np.finfo(np.float32).max:
            raise TraceError(f"the constant {value} does not fit a float")
        return f"{np.float32(value)!s}f"
    return "INT32_MIN" if value == -(2**31) else str(int(value))


def initialiser(values: np.ndarray, indent: str = "    ") -> str:
    """The braces that hold an array's values, row after row."""
    text = " ".join(number(value) + "," for value in values.ravel().tolist())
    rows = textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
    return f"{{\n{rows}\n{indent[4:]}}}"


def fitted(text: str) -> str:
    """The same C with its long lines broken."""
    lines = text.split("\n")
    pairs = zip(["", *lines], lines, strict=False)
    return "\n".join(part for above, line in pairs for part in _fitted(line, in_macro=above.endswith("\\")))


def _fitted(line: str, in_macro: bool = False) -> Iterator[str]:
    code = line.lstrip()
    indent = line.removesuffix(code)
    if len(line) <= WIDTH:
        yield line
    elif code.startswith(("/*", "* ")):
        following = indent + (" * " if code[0] == "/" else "* ")
        rows = textwrap.wrap(line.replace(" */", "\0*/"), WIDTH, subsequent_indent=following, break_long_words=False)
        yield from (row.replace("\0", " ") for row in rows)
    elif parts := TRAILING_COMMENT.fullmatch(line):
        *rows, last = _fitted(indent + parts[2])
        fits = len(last) + len(parts[3]) < WIDTH
        yield from [*rows, f"{last} {parts[3]}"] if fits else [*_fitted(indent + parts[3]), *rows, last]
    else:
        ending = " \\" if in_macro or code.startswith("#") or code.endswith("\\") else ""
        while len(line) > WIDTH and '"' not in line and (at := _best_break(line[: WIDTH - len(ending) + 1])):
            yield line[:at] + ending
            line = indent + " " * 8 + line[at + 1 :]
        yield line


def _best_break(start: str) -> int:
    """As little inside brackets as can be, then at the loosest operator, then as late as can be."""
    margin = len(start) - len(start.lstrip())
    places = [
        (at < (margin + WIDTH) // 2, start.count("(", 0, at) - start.count(")", 0, at), rank, -at)
        for rank, pattern in enumerate(BREAKS)
        for at in (found.start() for found in re.finditer(pattern, start))
        if at > margin
    ]
    return -min(places)[-1] if places else 0
